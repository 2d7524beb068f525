package graph

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/brink-rl/brink/internal/pipeline/bus"
	"github.com/brink-rl/brink/internal/pipeline/journal"
	"github.com/brink-rl/brink/internal/pipeline/stage"
	"github.com/brink-rl/brink/internal/platform/instrument"
	"github.com/brink-rl/brink/internal/platform/telemetry"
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

	// upkeepEvery is how often a busy writer checks that its stream and journal are as it left them.
	upkeepEvery = time.Second

	maxTraces = 256 // in one commit
)

// A writer owns one model's graph for as long as its lease lasts. Only its rebuild runs beside it.
type writer struct {
	*Service
	id, name string
	log      *slog.Logger
	stream   bus.Log
	journal  *stage.Writer

	generation
	reached atomic.Uint64 // generation.Reached's position, for the rebuild to catch up with
	queue   []bus.Message // read, and not merged yet
	loading bool          // the last batch merged was a file's, to be learned
	spans   []trace.Span  // of the batches since the last commit

	rebuilder
	unfinishedTrim uint64 // the position of a trim whose checkpoint has yet to be stored, or 0
	upkeptAt       time.Time
	upkeepDue      bool // something has happened since then, or is left to do
}

func (s *Service) write(ctx context.Context, m *bus.Model, lease journal.Lease) error {
	w := &writer{Service: s, id: m.ID, name: m.Name, log: s.log.With("model", m.Name), stream: s.bus.Log(m.ID)}
	w.journal = stage.NewWriter(s.bus, s.store, lease)
	defer w.stopRebuild()
	// Prometheus sees no increase in a series that first appears at 1.
	s.repairs.Add(ctx, 0, instrument.Model(m.Name))
	s.rebuilds.Add(ctx, 0, instrument.Model(m.Name, attribute.String("outcome", "failed")))

	err := w.open(ctx)
	for err == nil && ctx.Err() == nil {
		work, started, before := m.Work.Next(), time.Now(), w.Reached
		var due time.Duration
		err = stage.Persevere(ctx, s.bus, m.ID, "graph", func() (err error) {
			due, err = w.step(ctx)
			return err
		})
		switch {
		case errors.Is(err, bus.ErrRewound), errors.Is(err, bus.ErrTrimmed):
			w.log.Warn("the journal does not match the stream; building the model from the stream", "error", err)
			err = w.restore(ctx)
		case err != nil:
		case w.Reached != before:
			bus.Await(ctx, nil, commitGap-time.Since(started))
		case due > 0:
			bus.Await(ctx, work, due)
		case w.upkeepDue:
			bus.Await(ctx, work, upkeepEvery)
		case w.journal.Idle(ctx, work):
			w.upkeptAt = time.Time{}
		}
	}
	return err
}

// step does the next piece of work. It returns the time after which a rebuild needs another step, or 0.
func (w *writer) step(ctx context.Context) (due time.Duration, err error) {
	m := w.bus.ByID(w.id)
	if m == nil {
		return 0, bus.ErrNoStream
	}
	before := w.Reached
	err = w.merge(ctx, m)
	if w.Reached != before {
		w.mergedAt = time.Now()
		err = errors.Join(err, w.commit(ctx, false))
	}
	if err != nil {
		return 0, err
	}
	if err := w.upkeep(ctx, m); err != nil {
		return 0, err
	}
	return w.tendRebuild(ctx, m)
}

// upkeep does what needs doing at most once a second.
func (w *writer) upkeep(ctx context.Context, m *bus.Model) error {
	w.upkeepDue = true
	var err error
	if w.graph.LastMonitored() > 0 && !m.Monitored {
		record := m.Record
		record.Monitored = true
		err = w.bus.Update(ctx, record)
	}
	unfinished := err != nil
	err = w.reportLackOfRoom(ctx, "starting the monitor", err)
	if err != nil || time.Since(w.upkeptAt) < upkeepEvery {
		return err
	}
	w.upkeptAt = time.Now()
	if err := w.repair(ctx, w.journal.Verify(ctx)); err != nil {
		return err
	}
	if err := w.stream.Verify(ctx, w.Reached); err != nil {
		return err
	}
	again, err := w.trim(ctx, m)
	w.upkeepDue = unfinished || again || err != nil
	return w.reportLackOfRoom(ctx, "trimming", err)
}

// reportLackOfRoom turns a lack of room in NATS into a stall of the named work, since
// merging needs none and must go on. It returns any other error.
func (w *writer) reportLackOfRoom(ctx context.Context, work string, err error) error {
	if err != nil && !bus.LacksRoom(err) {
		return err
	}
	w.bus.Report(ctx, w.id, work, err)
	return nil
}

// patience returns how long something may be put off.
func (w *writer) patience(usual time.Duration) time.Duration {
	if w.loading {
		return loadPatience * usual
	}
	return usual
}

// merge takes messages from the stream until it has no more or a commit is due.
func (w *writer) merge(ctx context.Context, m *bus.Model) error {
	defer w.graph.Gather()()
	started, read := time.Now(), false
	for time.Since(started) < w.patience(commitAfter) && ctx.Err() == nil {
		if len(w.queue) == 0 {
			if read && !w.readsOn(ctx, m) {
				return nil
			}
			var err error
			w.queue, err = w.stream.After(ctx, w.Reached)
			if len(w.queue) == 0 {
				return err
			}
			read = true
		}
		position := w.queue[0].Position
		if err := w.take(m.Record, w.queue[0], func(batch bus.Traced, err error) { w.note(ctx, position, batch, err) }); err != nil {
			return err
		}
		w.queue = w.queue[1:]
		w.reached.Store(position)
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

// note logs, traces and counts a batch that has been merged, or left out for the given reason.
func (w *writer) note(ctx context.Context, position uint64, batch bus.Traced, skipped error) {
	if skipped != nil {
		w.log.Error("skipping a batch", "position", position, "error", skipped)
		return
	}
	if batch.Traceparent != "" && len(w.Traces) < maxTraces {
		ctx, span := otel.Tracer("brink").Start(telemetry.WithTraceparent(ctx, batch.Traceparent), "graph", stage.Span(w.name, position)...)
		w.spans, w.Traces = append(w.spans, span), append(w.Traces, telemetry.Traceparent(ctx))
	}
	w.loading = batch.Mode == episode.Learn && strings.HasPrefix(batch.Producer, episode.LoadPrefix)
	w.transitions.Add(ctx, int64(batch.Steps()), instrument.Model(w.name))
}
