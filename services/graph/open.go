package graph

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/brink-rl/brink/internal/engine"
	"github.com/brink-rl/brink/internal/pipeline/bus"
	"github.com/brink-rl/brink/internal/pipeline/envelope"
	"github.com/brink-rl/brink/internal/pipeline/journal"
	"github.com/brink-rl/brink/internal/pipeline/stage"
	"github.com/brink-rl/brink/internal/platform/instrument"
)

// open takes the model over from its journal, or failing that from its stream.
func (w *writer) open(ctx context.Context) (err error) {
	if w.outbox, err = w.bus.Alerts(w.id).Publisher(ctx); err != nil {
		return err
	}
	var loaded generation
	err = w.journal.Load(ctx, func(record journal.Record) (err error) {
		loaded.model, loaded.Graph, err = envelope.Follow(loaded.model, record)
		if err != nil && !errors.Is(err, engine.ErrNewerFormat) {
			return fmt.Errorf("%w: %w", journal.ErrCorrupt, err)
		}
		return err
	})
	if err == nil && loaded.model != nil {
		err = w.stream.Verify(ctx, loaded.Reached)
	}
	switch {
	case stage.Damaged(err), errors.Is(err, bus.ErrRewound):
		w.log.Warn("the journal is of no use; building the model from the stream", "error", err)
		return w.restore(ctx)
	case err != nil:
		return err
	case loaded.model == nil:
		return w.restore(ctx)
	}
	w.alerts = loaded.Alerts
	w.adopt(loaded)
	return nil
}

func (w *writer) adopt(g generation) {
	g.Alerts, g.Traces, g.Compacts = nil, nil, false
	w.generation, w.adoptedAt = g, time.Now()
	w.reached.Store(g.Reached.Position)
}

// restore makes the model from NATS alone, and starts its journal anew. It
// stops short of the first batch whose alerts may not all have been published,
// so that merging raises those, and no others again.
func (w *writer) restore(ctx context.Context) error {
	w.stopRebuild()
	w.queue, w.alerts, w.holding = nil, nil, false
	if err := w.bus.Refresh(ctx); err != nil {
		return err
	}
	m := w.bus.ByID(w.id)
	if m == nil {
		return bus.ErrNoStream
	}
	restored, err := w.fromStream(ctx, m)
	if errors.Is(err, bus.ErrTrimmed) && m.Failure == "" {
		record := m.Record
		record.Failure = whyFailed(err)
		err = errors.Join(err, w.bus.Update(ctx, record))
	}
	if err != nil {
		return err
	}
	if w.adopt(restored); restored.Reached.Position > 0 {
		w.log.Info("built the model from its stream", "position", restored.Reached.Position)
		w.repairs.Add(ctx, 1, instrument.Model(w.name))
	}
	return w.commit(ctx, journal.Reset)
}

func (w *writer) fromStream(ctx context.Context, m *bus.Model) (g generation, err error) {
	state, err := w.stream.State(ctx)
	if err != nil {
		return g, err
	}
	start := bus.Anchor{Position: min(m.From, state.Last.Position+1) - 1}
	if state.First > m.From {
		checkpoint, err := w.stream.Checkpoint(ctx)
		if err != nil {
			return g, err
		}
		if g.model, g.Graph, err = envelope.Follow(nil, journal.Record{Snapshot: true, Data: checkpoint}); err != nil {
			return g, err
		}
		if start = g.Reached; state.First > start.Position+1 {
			return g, bus.ErrTrimmed
		}
	}
	end, err := w.lastAlerted(ctx, start, state.Last.Position)
	switch {
	case err != nil:
		return g, err
	case g.model != nil:
		return g, g.replay(ctx, w.stream, end.Position)
	}
	// Only scoring the log again tells which excursions are under way, and each agent's threshold.
	return build(ctx, w.stream, m.Record, end, end.Position >= m.From)
}

// lastAlerted returns the end of the run of messages after start that have no alert left to raise.
func (w *writer) lastAlerted(ctx context.Context, start bus.Anchor, through uint64) (bus.Anchor, error) {
	err := w.stream.Scan(ctx, start.Position+1, through, func(message bus.Message) error {
		if !w.outbox.Done(message.Anchor) {
			if batches, _ := message.Batches(); slices.ContainsFunc(batches, monitored) {
				return errEnough
			}
		}
		start = message.Anchor
		return nil
	})
	if errors.Is(err, errEnough) {
		err = nil
	}
	return start, err
}

func monitored(batch bus.Traced) bool { return batch.Mode.Monitors() }
