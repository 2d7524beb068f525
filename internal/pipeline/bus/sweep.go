package bus

import (
	"context"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/brink-rl/brink/internal/retry"
)

// SweepEvery is the longest that a lost notice goes unnoticed.
const SweepEvery = 10 * time.Second

// sweep asks about all the models' streams in one request, so that no model
// needs a timer of its own. Notices are lost while the connection is down, so it
// also asks after each new connection.
func (b *Bus) sweep(ctx context.Context) {
	for {
		reconnected := b.reconnected.Next()
		_ = retry.Store.Do(ctx, func() error { return b.sweepStreams(ctx) }) // followRegistry logs an outage
		if !Await(ctx, reconnected, SweepEvery) {
			return
		}
	}
}

func (b *Bus) sweepStreams(ctx context.Context) error {
	unlisted := map[string]uint64{} // each model's last position before the request
	for _, m := range b.Models() {
		unlisted[m.ID] = m.Position(Ingest)
	}
	err := b.call(ctx, func(ctx context.Context) error {
		streams := b.js.ListStreams(ctx, jetstream.WithStreamListSubject(b.Log("*").subject))
		for info := range streams.Info() {
			id := strings.TrimPrefix(info.Config.Name, b.Log("").stream)
			before, known := unlisted[id]
			if m := b.ByID(id); m != nil && known && hasLeader(info) {
				m.observeStream(stateOf(info), before)
				delete(unlisted, id)
			}
		}
		return streams.Err()
	})
	if err != nil {
		return err
	}
	// A cluster leaves out the streams that are slow to answer, so only the stream's own answer says that it is lost.
	for id := range unlisted {
		_, _ = b.Log(id).State(ctx)
	}
	return nil
}

// Stream returns the state of the model's stream as it was last seen, by the
// sweep or by Log.State, and whether NATS has since said that it has no such stream.
func (p *Progress) Stream() (state State, lost bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.stream, p.streamLost
}

// observeStream takes in the answer to a request that was made when the last
// acknowledged position was the given one, and wakes the model's workers if it is news.
func (p *Progress) observeStream(state State, before uint64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	last := state.Last.Position
	if p.at[Ingest] != before { // a notice has overtaken the answer
		last = max(last, p.at[Ingest])
	}
	if last != p.at[Ingest] || state.Last != p.stream.Last || p.streamLost {
		p.Work.Notify()
	}
	p.stream, p.streamLost, p.at[Ingest] = state, false, last
	p.assumeCaughtUp(last)
}

func (p *Progress) loseStream() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.streamLost {
		p.Work.Notify()
	}
	p.streamLost = true
}
