package graph

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/trace"

	"github.com/brink-rl/brink/internal/engine"
	"github.com/brink-rl/brink/internal/pipeline/bus"
	"github.com/brink-rl/brink/internal/pipeline/envelope"
	"github.com/brink-rl/brink/internal/pipeline/journal"
	"github.com/brink-rl/brink/internal/pipeline/stage"
	"github.com/brink-rl/brink/internal/platform/instrument"
	"github.com/brink-rl/brink/internal/platform/telemetry"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/episode"
)

const (
	// A commit comes no sooner than commitGap after the last, so that small
	// batches share one, and no later than commitAfter into a backlog.
	commitGap   = 15 * time.Millisecond
	commitAfter = 250 * time.Millisecond

	// A file's batches come back to back, and nobody waits for any but the last.
	// While they do, whatever can be put off is put off loadPatience times as long.
	loadPatience = 8
	// loadGap is the pause after which a load is taken to have ended.
	loadGap = 40 * time.Millisecond

	// upkeepEvery is how often a writer checks that its stream and journal are as it left them.
	upkeepEvery = time.Second

	maxTraces = 256 // in one commit
)

// A writer owns one model for as long as its lease lasts. Only its rebuild runs beside it.
type writer struct {
	*Service
	id, name string
	log      *slog.Logger
	stream   bus.Log
	journal  *stage.Writer
	outbox   *bus.Publisher

	generation
	reached atomic.Uint64 // generation.Reached's position, for the rebuild to catch up with
	queue   []bus.Message // read, and not merged yet
	loading bool          // the last batch merged was a file's, to be learned

	// What has happened since the last commit, and since the last mark in the alert stream.
	alerts   []api.Alert
	spans    []trace.Span
	traces   []string
	unmarked bool

	rebuilder
	upkeptAt time.Time
}

// A generation is a model with its place in the stream.
type generation struct {
	model *engine.Model
	envelope.Graph
}

func (s *Service) write(ctx context.Context, lease journal.Lease) error {
	m := s.bus.ByID(envelope.ModelID(lease.Journal))
	if m == nil { // deleted; the pool is about to hear of it
		<-ctx.Done()
		return nil
	}
	w := &writer{Service: s, id: m.ID, name: m.Name, log: s.log.With("model", m.Name), stream: s.bus.Log(m.ID), unmarked: true}
	w.journal = stage.NewWriter(s.store, lease, w.log)
	defer w.stopRebuild()
	s.startCounters(ctx, m.Name)
	if err := w.open(ctx); err != nil {
		return w.unlessDeleted(ctx, err)
	}
	for failing := false; ctx.Err() == nil; {
		err := w.step(ctx)
		switch {
		case errors.Is(err, bus.ErrRewound), errors.Is(err, bus.ErrTrimmed):
			w.log.Warn("the journal does not match the stream; building the model from the stream", "error", err)
			if err := w.restore(ctx); err != nil {
				return w.unlessDeleted(ctx, err)
			}
		case errors.Is(err, bus.ErrUnavailable), errors.Is(err, bus.ErrFull), errors.Is(err, bus.ErrRaced):
			// The model in memory is as committed, so it need not be loaded again.
			if !failing && w.unlessDeleted(ctx, err) != nil {
				w.log.Warn("waiting for NATS", "error", err)
			}
			bus.Await(ctx, nil, 250*time.Millisecond)
		case err != nil:
			return w.unlessDeleted(ctx, err)
		}
		failing = err != nil
	}
	return nil
}

// unlessDeleted drops the errors of a writer whose work has ended anyway.
func (w *writer) unlessDeleted(ctx context.Context, err error) error {
	if ctx.Err() != nil || w.bus.Refresh(ctx) == nil && w.bus.ByID(w.id) == nil {
		return nil //nolint:nilerr // that is its purpose
	}
	return err
}

// step does the next piece of work, or waits for some.
func (w *writer) step(ctx context.Context) error {
	m := w.bus.ByID(w.id)
	if m == nil {
		<-ctx.Done()
		return nil
	}
	work := m.Work.Next()
	if err := w.publish(ctx); err != nil {
		return err
	}
	started, before := time.Now(), w.Reached
	err := w.merge(ctx, m)
	if w.Reached != before {
		w.mergedAt = time.Now()
		if err := w.commit(ctx, journal.Change); err != nil {
			return err
		}
	}
	if err != nil {
		return err
	}
	if err := w.publish(ctx); err != nil {
		return err
	}
	if err := w.upkeep(ctx, m); err != nil {
		return err
	}
	soon, err := w.tendRebuild(ctx, m)
	switch {
	case err != nil:
	case w.Reached != before:
		bus.Await(ctx, nil, commitGap-time.Since(started))
	case soon:
		bus.Await(ctx, work, commitGap)
	default:
		bus.Await(ctx, work, upkeepEvery)
	}
	return err
}

// patience returns how long something may be put off.
func (w *writer) patience(usual time.Duration) time.Duration {
	if w.loading && len(w.alerts) == 0 {
		return loadPatience * usual
	}
	return usual
}

// merge takes messages from the stream until it has no more or a commit is due.
func (w *writer) merge(ctx context.Context, m *bus.Model) error {
	defer w.model.Gather()()
	for started, read := time.Now(), false; time.Since(started) < w.patience(commitAfter) && ctx.Err() == nil; w.queue = w.queue[1:] {
		if len(w.queue) == 0 {
			if read && !w.readsOn(ctx, m) {
				return nil
			}
			var err error
			if w.queue, err = w.stream.After(ctx, w.Reached); len(w.queue) == 0 {
				return err
			}
			read = true
		}
		message := w.queue[0]
		batches, err := message.Batches()
		if errors.Is(err, bus.ErrNewerFormat) {
			return err
		}
		if w.holding = w.mustHold(batches); w.holding {
			return nil
		}
		if err != nil {
			w.log.Error("skipping a message", "error", err)
			w.model.Reject(message.Position, err)
		}
		for _, batch := range batches {
			w.mergeBatch(ctx, message.Anchor, batch)
		}
		w.advance(message.Anchor)
		w.reached.Store(message.Position)
	}
	return nil
}

// readsOn reports whether there is a backlog, or more of a load. To read on under steady traffic would put the commit off.
func (w *writer) readsOn(ctx context.Context, m *bus.Model) bool {
	work := m.Work.Next()
	acknowledged, _, _ := m.Positions()
	if !w.loading {
		return acknowledged > w.Reached.Position+stage.Backlog
	}
	if acknowledged <= w.Reached.Position {
		bus.Await(ctx, work, loadGap)
		acknowledged, _, _ = m.Positions()
	}
	return acknowledged > w.Reached.Position
}

func (g *generation) advance(to bus.Anchor) {
	if g.Reached = to; !g.model.Outgrown() {
		g.Learned = to.Position
	}
}

func (w *writer) mergeBatch(ctx context.Context, at bus.Anchor, batch bus.Traced) {
	if batch.Traceparent != "" && len(w.traces) < maxTraces {
		ctx, span := otel.Tracer("brink").Start(telemetry.WithTraceparent(ctx, batch.Traceparent), "graph", stage.Span(w.name, at.Position)...)
		w.spans, w.traces = append(w.spans, span), append(w.traces, telemetry.Traceparent(ctx))
	}
	alerts, err := w.model.Merge(at.Position, batch.Batch)
	if err != nil {
		w.log.Error("skipping a batch", "position", at.Position, "error", err)
		return
	}
	for _, alert := range alerts {
		alert.Model, alert.Time = w.name, at.Time()
		w.alerts = append(w.alerts, alert)
	}
	w.loading = batch.Mode == episode.Learn && strings.HasPrefix(batch.Producer, episode.LoadPrefix)
	w.unmarked = w.unmarked || batch.Mode.Monitors()
	w.transitions.Add(ctx, int64(batch.Steps()), instrument.Model(w.name))
}
