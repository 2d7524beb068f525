package bus

import (
	"context"
	"encoding/json"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/brink-rl/brink/internal/wire"
	"github.com/brink-rl/brink/pkg/api"
)

// A Stage is a step that a batch passes through.
type Stage uint8

const (
	Ingest Stage = iota
	Graph
	Risk
	stages
)

// The notices that report no stage's position.
const (
	noticeAlert = stages + iota
	noticeRegistry
	noticeStoreDown
	noticeEnd
	noticeStall
	noticeKeepBytes
)

const (
	noticeSubject = "brink.notices"
	noticeFormat  = 1

	// noticeExpiry is how long a notice holds that is repeated while it is true.
	noticeExpiry = 5 * time.Second
)

// Progress is what this process has heard of how far each stage has come with one model.
type Progress struct {
	// Work is notified when the stream or the model's record changes. The sweep
	// makes up for lost notices, so whoever waits for it needs no timer.
	Work Signal
	// Alerted is notified when an alert has been published.
	Alerted Signal

	mu    sync.Mutex
	at    [stages]uint64
	heard [stages]bool

	stream     State
	streamLost bool
	stalls     []heardStall

	keepAsked   uint64 // see Model.KeepBytes
	keepAskedAt time.Time

	// exists is cancelled when the model is deleted.
	exists context.Context
	delete context.CancelFunc
}

func newProgress() *Progress {
	p := &Progress{}
	p.exists, p.delete = context.WithCancel(context.Background())
	return p
}

// Context returns a context that ends with its parent, or when the model is deleted.
func (p *Progress) Context(parent context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(parent)
	stop := context.AfterFunc(p.exists, cancel)
	context.AfterFunc(ctx, func() { stop() })
	return ctx, cancel
}

func (p *Progress) acknowledged() uint64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.at[Ingest]
}

// Positions returns the last position that each stage has passed. None is ahead of the stage before it.
func (p *Progress) Positions() (ingest, graph, risk uint64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	ingest = max(p.at[Ingest], p.at[Graph])
	return ingest, p.at[Graph], min(p.at[Risk], p.at[Graph])
}

// Observe records where a stage is. Positions fall when a store loses data.
func (p *Progress) Observe(stage Stage, position uint64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.at[stage], p.heard[stage] = position, true
}

// grow records an acknowledged position. Replicas' notices may come out of order.
func (p *Progress) grow(position uint64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.at[Ingest] = max(p.at[Ingest], position)
	p.assumeCaughtUp(position - 1)
	p.Work.Notify()
}

// assumeCaughtUp places the stages that have not been heard from, so that they are
// charged only with what has come since this process started. The caller holds mu.
func (p *Progress) assumeCaughtUp(position uint64) {
	for stage := Graph; stage < stages; stage++ {
		if !p.heard[stage] {
			p.at[stage], p.heard[stage] = position, true
		}
	}
}

func (p *Progress) askToKeep(bytes uint64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.keepAsked, p.keepAskedAt = bytes, time.Now()
	p.Work.Notify()
}

// shrink records that the stream ends no later than the position.
func (p *Progress) shrink(position uint64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.at[Ingest] = min(p.at[Ingest], position)
}

// Announce tells every process where a stage is with a model.
func (b *Bus) Announce(stage Stage, id string, position uint64) { b.announce(stage, id, position) }

// AnnounceEnd tells every process where a model's stream ends. Without it, one
// that was restored from a backup would seem to have a backlog for good.
func (b *Bus) AnnounceEnd(id string, position uint64) { b.announce(noticeEnd, id, position) }

// AnnounceStoreDown tells every process that the journals cannot be reached.
func (b *Bus) AnnounceStoreDown() { b.announce(noticeStoreDown, "", 0) }

// StoreDown reports whether some process has said so in the last few seconds.
func (b *Bus) StoreDown() bool { return time.Since(time.Unix(0, b.storeDownAt.Load())) < noticeExpiry }

// announce publishes a notice. What the detail holds depends on its kind.
func (b *Bus) announce(kind Stage, id string, position uint64, detail ...byte) {
	w := wire.Writer{noticeFormat, uint8(kind)}
	w.Text(id)
	w.U64(position)
	w.Bytes(detail)
	if b.conn.IsConnected() {
		_ = b.conn.Publish(noticeSubject, w) // the sweep makes up for a lost one
	}
}

func (b *Bus) hear(notice *nats.Msg) {
	r := wire.NewReader(notice.Data)
	format, kind, id, position := r.U8(), Stage(r.U8()), r.Text(), r.U64()
	if r.Err() != nil || format != noticeFormat {
		return
	}
	switch m := b.ByID(id); {
	case kind == noticeRegistry:
		b.outdated.Notify()
	case kind == noticeStoreDown:
		b.storeDownAt.Store(time.Now().UnixNano())
	case m == nil:
	case kind == noticeStall:
		var stall api.Stall
		if json.Unmarshal(r.Bytes(), &stall) == nil {
			m.noteStall(stall)
		}
	case kind == noticeKeepBytes:
		m.askToKeep(position)
	case kind == noticeAlert:
		m.Alerted.Notify()
	case kind == noticeEnd:
		m.shrink(position)
	case kind == Ingest:
		m.grow(position)
	case kind < stages:
		m.Observe(kind, position)
	}
}
