package bus

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// A Stage is a step that a batch passes through.
type Stage uint8

const (
	Ingest Stage = iota
	Graph
	Risk
	stages
)

// Progress is what this process has heard of how far each stage has come with one model.
type Progress struct {
	// Work is notified when the stream or the model's record changes. The sweep
	// makes up for lost notices, so whoever waits for it needs no timer.
	Work Signal
	// Alerted is notified when an alert has been published.
	Alerted Signal
	// Fitting is notified when someone has a request for the fitter.
	Fitting Signal

	mu    sync.Mutex
	at    [stages]uint64
	heard [stages]bool

	stream     State
	streamLost bool
	stalls     []heardStall

	keepAsked   uint64 // see Model.KeepBytes
	keepAskedAt time.Time

	wanted  uint64 // see TakeWanted
	asked   bool
	sampled atomic.Uint64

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

// Position returns the last position that was heard of for a stage.
func (p *Progress) Position(stage Stage) uint64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.at[stage]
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
	p.Fitting.Notify()
}

func (p *Progress) want(position uint64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.wanted, p.asked = max(p.wanted, position), true
	p.Fitting.Notify()
}

// TakeWanted returns the highest position that Bus.WantForecast has been given
// since the last call, and whether it has been called at all.
func (p *Progress) TakeWanted() (position uint64, asked bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	position, asked = p.wanted, p.asked
	p.wanted, p.asked = 0, false
	return position, asked
}

// Sampled returns how far the fitter has said that it has read the stream.
func (p *Progress) Sampled() uint64 { return p.sampled.Load() }
