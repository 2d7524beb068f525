package bus

import (
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/brink-rl/brink/internal/wire"
	"github.com/brink-rl/brink/pkg/api"
)

const (
	noticeSubject = "brink.notices"
	noticeFormat  = 1

	// noticeExpiry is how long a notice holds that is repeated while it is true.
	noticeExpiry = 5 * time.Second
)

// The notices that report no single position of a stage. Their numbers are part of the format.
const (
	noticeAlert = stages + iota
	noticeRegistry
	noticeStoreDown
	_ // the first release announced a stream's end
	noticeStall
	noticeKeepBytes
	noticeWantForecast
	noticeSampled
	noticePositions
)

// Announce tells every process where a stage is with a model.
func (b *Bus) Announce(stage Stage, id string, position uint64) { b.announce(stage, id, position) }

// AnnounceAll is like Announce for many models, by id, in few notices.
func (b *Bus) AnnounceAll(stage Stage, positions map[string]uint64) {
	const perNotice = 500
	for ids := range slices.Chunk(slices.Collect(maps.Keys(positions)), perNotice) {
		var w wire.Writer
		w.Len(len(ids))
		for _, id := range ids {
			w.Text(id)
			w.U64(positions[id])
		}
		b.announce(noticePositions, "", uint64(stage), w...)
	}
}

// AnnounceStoreDown tells every process that the journals cannot be reached.
func (b *Bus) AnnounceStoreDown() { b.announce(noticeStoreDown, "", 0) }

// StoreDown reports whether some process has said so in the last few seconds.
func (b *Bus) StoreDown() bool { return time.Since(time.Unix(0, b.storeDownAt.Load())) < noticeExpiry }

// WantForecast asks a model's fitter for a forecast that has learned the log through
// a position. The notice can be lost, so whoever waits for the forecast repeats it.
func (b *Bus) WantForecast(id string, position uint64) { b.announce(noticeWantForecast, id, position) }

// AnnounceSampled tells every process how far a model's fitter has read its stream.
func (b *Bus) AnnounceSampled(id string, position uint64) { b.announce(noticeSampled, id, position) }

// announce publishes a notice. What the number and the detail hold depends on its kind.
func (b *Bus) announce(kind Stage, id string, number uint64, detail ...byte) {
	w := wire.Writer{noticeFormat, uint8(kind)}
	w.Text(id)
	w.U64(number)
	w.Bytes(detail)
	if b.conn.IsConnected() {
		_ = b.conn.Publish(noticeSubject, w) // a sweep or a repeat makes up for a lost one
	}
}

func (b *Bus) hear(notice *nats.Msg) {
	r := wire.NewReader(notice.Data)
	format, kind, id, number := r.U8(), Stage(r.U8()), r.Text(), r.U64()
	if r.Err() != nil || format != noticeFormat {
		return
	}
	switch m := b.ByID(id); {
	case kind == noticeRegistry:
		b.outdated.Notify()
	case kind == noticeStoreDown:
		b.storeDownAt.Store(time.Now().UnixNano())
	case kind == noticePositions && number < uint64(stages):
		b.hearPositions(Stage(number), r.Bytes())
	case m == nil:
	case kind == noticeStall:
		var stall api.Stall
		if json.Unmarshal(r.Bytes(), &stall) == nil {
			m.noteStall(stall)
		}
	case kind == noticeKeepBytes:
		m.askToKeep(number)
	case kind == noticeWantForecast:
		m.want(number)
	case kind == noticeSampled:
		m.sampled.Store(number)
	case kind == noticeAlert:
		m.Alerted.Notify()
	case kind == Ingest:
		m.grow(number)
	case kind < stages:
		m.Observe(kind, number)
	}
}

func (b *Bus) hearPositions(stage Stage, detail []byte) {
	r := wire.NewReader(detail)
	for count := r.Len(); count > 0 && r.Err() == nil; count-- {
		id, position := r.Text(), r.U64()
		if m := b.ByID(id); m != nil && r.Err() == nil {
			m.Observe(stage, position)
		}
	}
}
