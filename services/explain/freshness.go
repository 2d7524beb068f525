package explain

import (
	"context"
	"errors"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/metric"

	"github.com/brink-rl/brink/internal/pipeline/bus"
	"github.com/brink-rl/brink/internal/pipeline/envelope"
	"github.com/brink-rl/brink/internal/platform/instrument"
	"github.com/brink-rl/brink/pkg/api"
)

const (
	// staleAfter is how far behind its stream a model is before it is called stale.
	staleAfter = 5 * time.Second
	// pollEvery makes up for lost notices, and for stages that are not there to send any.
	pollEvery = 2 * time.Second
)

// freshness is what a follower knows of how far behind it is.
type freshness struct {
	stream     atomic.Pointer[bus.State] // as last seen, or nil
	streamLost atomic.Bool

	// awaited is a position that was acknowledged by awaitedAt and is not shown yet.
	awaiting  sync.Mutex
	awaited   uint64
	awaitedAt time.Time
}

// behindSince returns a time by which a batch that is not shown had been acknowledged, or zero if all are shown.
func (f *follower) behindSince() time.Time {
	shown := f.position()
	acknowledged, _, _ := f.progress.Positions()
	f.awaiting.Lock()
	defer f.awaiting.Unlock()
	if shown >= acknowledged {
		f.awaited, f.awaitedAt = 0, time.Time{}
	} else if shown >= f.awaited {
		f.awaited, f.awaitedAt = acknowledged, time.Now()
	}
	return f.awaitedAt
}

func (f *follower) position() uint64 {
	if shown := f.shown.Load(); shown != nil {
		return shown.Reached.Position
	}
	return 0
}

func (f *follower) staleness() api.Staleness {
	since, reason := f.behindSince(), ""
	if downAt := f.service.storeDownAt.Load(); downAt != nil {
		if reason = "the journals cannot be reached, so answers come from memory"; since.IsZero() || downAt.Before(since) {
			since = *downAt
		}
	}
	var behind time.Duration
	if !since.IsZero() {
		behind = time.Since(since)
	}
	switch {
	case reason != "":
	case f.service.bus.Ready() != nil:
		reason = "NATS cannot be reached, so later batches may exist"
	case f.streamLost.Load():
		reason = bus.ErrNoStream.Error()
	case f.shown.Load() == nil:
		reason = "the model has not been loaded from graph and risk yet"
	case behind > staleAfter:
		reason = "a stage is behind"
	}
	return api.Staleness{Stale: reason != "", StaleSeconds: math.Round(behind.Seconds()*1e3) / 1e3, StaleReason: reason}
}

func (f *follower) lag() api.Lag {
	acknowledged, merged, labelled := f.progress.Positions()
	// The journals can be ahead of the notices.
	shown := f.position()
	acknowledged, merged, labelled = max(acknowledged, shown), max(merged, shown), max(labelled, shown)
	return api.Lag{Graph: acknowledged - merged, Risk: merged - labelled, Explain: labelled - shown}
}

func (f *follower) poll(ctx context.Context) {
	if err := f.service.bus.Log(f.id).ApplyLimit(ctx); err != nil && ctx.Err() == nil {
		f.log.Warn("could not apply the stream's size limit", "error", err)
	}
	for {
		if f.askStream(ctx) {
			f.service.bus.AnnounceEnd(f.id, f.stream.Load().Last.Position)
		}
		for stage, name := range map[bus.Stage]string{bus.Graph: envelope.GraphJournal(f.id), bus.Risk: envelope.RiskJournal(f.id)} {
			call, cancel := context.WithTimeout(ctx, pollEvery)
			if head, err := f.service.store.Head(call, name); err == nil {
				f.progress.Observe(stage, head.Cursor.Offset)
			}
			cancel()
		}
		f.behindSince()
		if !bus.Await(ctx, nil, pollEvery) {
			return
		}
	}
}

// askStream learns where the stream ends. If NATS does not say soon, what was known stands.
func (f *follower) askStream(ctx context.Context) (answered bool) {
	ctx, cancel := context.WithTimeout(ctx, pollEvery)
	defer cancel()
	state, err := f.service.bus.Log(f.id).State(ctx)
	f.streamLost.Store(errors.Is(err, bus.ErrNoStream))
	if err == nil {
		f.stream.Store(&state)
		f.progress.Observe(bus.Ingest, state.Last.Position)
	}
	return err == nil
}

func (s *Service) reportGauges(ctx context.Context) {
	gauge := func(name, description string, value func(api.Status) float64) {
		instrument.Gauge(ctx, name, description, func(see func(float64, metric.MeasurementOption)) {
			for _, m := range s.bus.Models() {
				see(value(s.status(m)), instrument.Model(m.Name))
			}
		})
	}
	flag := map[bool]float64{true: 1}
	gauge("brink.nodes", "Nodes in the graph", func(s api.Status) float64 { return float64(s.Nodes) })
	gauge("brink.edges", "Edges in the graph", func(s api.Status) float64 { return float64(s.Edges) })
	gauge("brink.stream.bytes", "The size of the model's stream", func(s api.Status) float64 { return float64(s.StreamBytes) })
	gauge("brink.stale.seconds", "How far answers may be behind", func(s api.Status) float64 { return s.StaleSeconds })
	gauge("brink.rejected.batches", "Acknowledged batches that the graph has left out", func(s api.Status) float64 { return float64(s.Rejected) })
	gauge("brink.unmerged.transitions", "Transitions that await a rebuild or a larger node budget", func(s api.Status) float64 { return float64(s.Unmerged) })
	gauge("brink.rebuilding", "1 while a rebuild is due or under way", func(s api.Status) float64 { return flag[s.Rebuilding] })
}

// Lag returns how many positions this replica is behind risk with a model.
func (s *Service) Lag(m *bus.Model) uint64 { return s.follower(m).lag().Explain }
