package graph

import (
	"context"
	"errors"
	"time"

	"github.com/brink-rl/brink/internal/engine"
	"github.com/brink-rl/brink/internal/pipeline/bus"
	"github.com/brink-rl/brink/internal/pipeline/envelope"
	"github.com/brink-rl/brink/internal/pipeline/journal"
	"github.com/brink-rl/brink/internal/pipeline/stage"
	"github.com/brink-rl/brink/internal/platform/instrument"
)

// open takes the graph over from its journal, or failing that from its stream.
func (w *writer) open(ctx context.Context) error {
	var replica *engine.Replica
	var header envelope.Graph
	err := w.journal.Load(ctx, func(record journal.Record) (err error) {
		replica, header, err = envelope.Follow(replica, record)
		return err
	})
	if err == nil && replica != nil {
		err = w.stream.Verify(ctx, header.Reached)
	}
	switch {
	case stage.Damaged(err), errors.Is(err, bus.ErrRewound):
		w.log.Warn("the journal is of no use; building the model from the stream", "error", err)
		return w.restore(ctx)
	case err != nil:
		return err
	case replica == nil:
		return w.restore(ctx)
	}
	w.adopt(generation{graph: replica.Promote(), Graph: header})
	if replica.Handover() != nil { // the journal may be in format 1, which is never added to
		return w.commit(ctx, true)
	}
	w.bus.Announce(bus.Graph, w.id, w.Reached.Position)
	return nil
}

func (w *writer) adopt(g generation) {
	g.Traces, g.Compacts = nil, false
	w.generation = g
	w.reached.Store(g.Reached.Position)
}

// restore makes the graph from NATS alone, and starts its journal anew.
func (w *writer) restore(ctx context.Context) error {
	w.stopRebuild()
	w.queue = nil
	m, err := w.latestRecord(ctx)
	if err != nil {
		return err
	}
	restored, err := w.fromStream(ctx, m.Record)
	if errors.Is(err, bus.ErrTrimmed) && m.Failure == "" {
		record := m.Record
		record.Failure = whyFailed(err)
		err = errors.Join(err, w.bus.Update(ctx, record))
	}
	if err != nil {
		return err
	}
	w.adopt(restored)
	if restored.Reached.Position > 0 {
		w.log.Info("built the model from its stream", "position", restored.Reached.Position)
		w.repairs.Add(ctx, 1, instrument.Model(w.name))
	}
	return w.commit(ctx, true)
}

// latestRecord reads the registry again, since a stale record must not bring an old generation back.
func (w *writer) latestRecord(ctx context.Context) (*bus.Model, error) {
	if err := w.bus.Refresh(ctx); err != nil {
		return nil, err
	}
	if m := w.bus.ByID(w.id); m != nil {
		return m, nil
	}
	return nil, bus.ErrNoStream
}

func (w *writer) fromStream(ctx context.Context, record bus.Record) (generation, error) {
	state, err := w.stream.State(ctx)
	if err != nil {
		return generation{}, err
	}
	if state.First <= record.From {
		end := state.Last
		if end.Position < state.First { // an empty stream has no message to check a stamp against
			end.Stamp = 0
		}
		return build(ctx, w.stream, record, end)
	}
	replica, header, err := envelope.Checkpoint(ctx, w.stream)
	if err != nil {
		return generation{}, err
	}
	if state.First > header.Reached.Position+1 {
		return generation{}, bus.ErrTrimmed
	}
	g := generation{graph: replica.Promote(), Graph: header}
	err = g.catchUp(ctx, w.stream, record, state.Last.Position)
	return g, err
}

// commit writes the graph's changes, or all of it, together with its place in the stream.
func (w *writer) commit(ctx context.Context, whole bool) error {
	started := time.Now()
	err := w.journal.Save(ctx, whole, w.Reached.Position, w.encode)
	if err := w.repair(ctx, err); err != nil {
		return err
	}
	for _, span := range w.spans {
		span.End()
	}
	w.spans, w.Traces = nil, nil
	w.commitSeconds.Record(ctx, time.Since(started).Seconds())
	w.bus.Announce(bus.Graph, w.id, w.Reached.Position)
	return nil
}

func (w *writer) encode(whole, compacts bool) ([]byte, error) {
	header := w.Graph
	header.Compacts = compacts
	if whole {
		return envelope.Seal(header, w.graph.Snapshot())
	}
	return envelope.Seal(header, w.graph.Changes())
}

// repair returns err unless it says that the journal is damaged. It then
// replaces the journal with the graph in memory, which came from the stream.
func (w *writer) repair(ctx context.Context, err error) error {
	if !stage.Damaged(err) {
		return err
	}
	w.log.Warn("writing the graph journal anew", "error", err)
	w.repairs.Add(ctx, 1, instrument.Model(w.name))
	return w.journal.Save(ctx, true, w.Reached.Position, w.encode)
}
