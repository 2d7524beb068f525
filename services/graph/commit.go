package graph

import (
	"context"
	"errors"
	"time"

	"github.com/brink-rl/brink/internal/pipeline/bus"
	"github.com/brink-rl/brink/internal/pipeline/envelope"
	"github.com/brink-rl/brink/internal/pipeline/journal"
	"github.com/brink-rl/brink/internal/pipeline/stage"
	"github.com/brink-rl/brink/internal/platform/instrument"
)

// commit writes the model's changes, or with Reset all of it, together with
// its place in the stream and the alerts that have yet to be published.
func (w *writer) commit(ctx context.Context, kind journal.Kind) error {
	started := time.Now()
	header := w.Graph
	header.Alerts, header.Traces = w.alerts, w.traces
	header.Compacts = kind == journal.Change && w.journal.Head().CompactionDue()
	err := w.commitAs(ctx, kind, header)
	if err == nil && header.Compacts {
		err = w.commitAs(ctx, journal.Compaction, header)
	}
	if stage.Damaged(err) {
		err = w.repair(ctx, err, header)
	}
	if err != nil {
		return err
	}
	for _, span := range w.spans {
		span.End()
	}
	w.spans, w.traces = nil, nil
	w.commitSeconds.Record(ctx, time.Since(started).Seconds())
	w.bus.Announce(bus.Graph, w.id, w.Reached.Position)
	return nil
}

func (w *writer) commitAs(ctx context.Context, kind journal.Kind, header envelope.Graph) error {
	encode := w.model.Snapshot
	if kind == journal.Change {
		encode = w.model.Changes
	}
	data, err := envelope.Seal(header, encode())
	if err != nil {
		return err
	}
	return w.journal.Commit(ctx, journal.Entry{Kind: kind, Offset: w.Reached.Position, Data: data})
}

// repair replaces a damaged journal with the model in memory, which came from the stream.
func (w *writer) repair(ctx context.Context, damage error, header envelope.Graph) error {
	w.log.Warn("writing the graph journal anew", "error", damage)
	w.repairs.Add(ctx, 1, instrument.Model(w.name))
	return w.commitAs(ctx, journal.Reset, header)
}

// publish publishes the committed alerts. Nothing more is merged until it has,
// so a successor finds any that are left in the journal's last record.
func (w *writer) publish(ctx context.Context) error {
	for ; len(w.alerts) > 0; w.alerts = w.alerts[1:] {
		published, err := w.outbox.Publish(ctx, &w.alerts[0])
		if err != nil {
			return err
		}
		if published {
			w.published.Add(ctx, 1, instrument.Model(w.name))
		}
	}
	w.alerts = nil
	return nil
}

// upkeep does what needs doing about once a second, busy or not.
func (w *writer) upkeep(ctx context.Context, m *bus.Model) error {
	if time.Since(w.upkeptAt) < upkeepEvery {
		return nil
	}
	w.upkeptAt = time.Now()
	w.bus.Announce(bus.Graph, w.id, w.Reached.Position)
	err := w.journal.Verify(ctx)
	if stage.Damaged(err) {
		err = w.repair(ctx, err, w.Graph)
	}
	if err == nil {
		err = w.stream.Verify(ctx, w.Reached)
	}
	if err == nil && w.unmarked && w.Reached.Stamp != 0 {
		err = w.outbox.Mark(ctx, w.Reached)
		w.unmarked = err != nil
	}
	if err == nil {
		err = w.trim(ctx, m)
	}
	if errors.Is(err, bus.ErrFull) { // merging must go on: it needs no room in NATS
		w.log.Debug("no room for upkeep", "error", err)
		return nil
	}
	return err
}
