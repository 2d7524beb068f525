package risk

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/brink-rl/brink/internal/engine"
	"github.com/brink-rl/brink/internal/engine/monitor"
	"github.com/brink-rl/brink/internal/pipeline/bus"
	"github.com/brink-rl/brink/internal/pipeline/envelope"
	"github.com/brink-rl/brink/internal/pipeline/journal"
	"github.com/brink-rl/brink/internal/pipeline/replica"
	"github.com/brink-rl/brink/internal/pipeline/stage"
	"github.com/brink-rl/brink/pkg/episode"
)

// open takes the monitor over from its journal, or failing that from the stream.
func (w *watcher) open(ctx context.Context) (err error) {
	if w.outbox, err = w.bus.Alerts(w.model.ID).Publisher(ctx); err != nil {
		return err
	}
	err = w.journal.Load(ctx, func(record journal.Record) error {
		header, body, err := envelope.Open[envelope.Monitor](record.Data)
		switch w.Monitor = header; {
		case err != nil:
		case record.Snapshot:
			w.monitor, err = monitor.Open(body)
		default:
			err = w.monitor.Apply(body)
		}
		return err
	})
	if err == nil && w.monitor != nil {
		err = w.stream.Verify(ctx, w.Reached)
	}
	if stage.Damaged(err) || errors.Is(err, bus.ErrRewound) {
		w.log.Warn("the monitor's journal is of no use; reading the stream again", "error", err)
	} else if err != nil || w.monitor != nil {
		return err
	}
	return w.restore(ctx, nil)
}

// commit writes the monitor's changes, or all of it, with its place in the stream and the alerts to publish.
func (w *watcher) commit(ctx context.Context, whole bool) error {
	if len(w.Alerts) == 0 {
		w.Published = w.Reached.Position
	} else {
		w.Published = w.Alerts[0].Position - 1
	}
	w.Agents, w.unsaved, w.savedAt = w.monitor.Agents(), false, time.Now()
	return w.repair(ctx, w.journal.Save(ctx, whole, w.Published, w.encode))
}

func (w *watcher) encode(whole, _ bool) ([]byte, error) {
	if whole {
		return envelope.Seal(w.Monitor, w.monitor.Snapshot())
	}
	return envelope.Seal(w.Monitor, w.monitor.Changes())
}

// repair returns err unless it says that the journal is damaged, which it then writes anew from memory.
func (w *watcher) repair(ctx context.Context, err error) error {
	if !stage.Damaged(err) {
		return err
	}
	w.log.Warn("writing the monitor's journal anew", "error", err)
	return w.journal.Save(ctx, true, w.Published, w.encode)
}

// restore makes the monitor from the stream, and starts its journal anew. It
// scores again, without alerts, the batches whose alerts are out, which gives the
// agents' thresholds and the excursions under way. Where it succeeds a monitor
// of another recipe, it stops where that one had, and takes over its excursions.
func (w *watcher) restore(ctx context.Context, old *monitor.Monitor) error {
	w.stopRescoring()
	v, err := w.awaitVersion(ctx)
	if err != nil {
		return err
	}
	m := w.bus.ByID(w.model.ID)
	state, err := w.stream.State(ctx)
	if err != nil || m == nil {
		return errors.Join(err, ctx.Err())
	}
	record, handover := m.At(v.LogVersion), v.Model.Handover()
	start := bus.Anchor{Position: min(max(v.From, state.First), state.Last.Position+1) - 1}
	next := envelope.Monitor{Recipe: v.Recipe, Reached: w.Reached}
	restored, trimmed := monitor.New(v.Model.Schema()), state.First > v.From
	// The graph's ledger spares a monitor the reading of all that was learned before anything was monitored.
	if known := w.follower.TakeStart(); old == nil && handover == nil && known != nil && known.Recipe == v.Recipe &&
		known.Reached.Position >= start.Position && w.stream.Verify(ctx, known.Reached) == nil {
		restored, start, trimmed = monitor.After(v.Model.Schema(), known.Ledger), known.Reached, false
	}
	var lastMonitored uint64
	if old == nil || next.Reached.Position < start.Position {
		if next.Reached, lastMonitored, err = w.lastAlerted(ctx, record, start, state.Last.Position, handover); err != nil {
			return err
		}
	}

	restored.Use(v.Model.Forecast, nil)
	err = w.stream.Kept(ctx, record, start.Position+1, next.Reached.Position)(func(position uint64, batch *episode.Batch) error {
		_, err := restored.Observe(ctx, position, batch)
		return err
	})
	if err == nil && trimmed {
		err = w.renumber(ctx, record, restored, &next.Reached)
	}
	if err != nil {
		return err
	}
	if old != nil {
		restored.Inherit(old)
	} else if handover != nil && lastMonitored <= handover.Position {
		restored.TakeOver(handover)
		next.Alerts = slices.Clone(handover.Alerts)
	}
	w.monitor, w.Monitor, w.using, w.queue = restored, next, v, nil
	return w.commit(ctx, true)
}

// awaitVersion waits until the follower shows a forecast, if the log has anything to fit one to.
func (w *watcher) awaitVersion(ctx context.Context) (*replica.Version, error) {
	for {
		moved := w.follower.Moved.Next()
		v := w.follower.Shown()
		if v != nil && (v.Published != nil || v.Grown == 0) {
			return v, nil
		} else if v != nil {
			w.follower.Want(v.Grown)
		}
		if !bus.Await(ctx, moved, upkeepEvery) {
			return nil, ctx.Err()
		}
	}
}

var errEnough = errors.New("the rest of the stream is not needed")

// lastAlerted returns the end of the run of messages after start that have no
// alert left to raise, and the position of the last of them that was monitored.
func (w *watcher) lastAlerted(ctx context.Context, record bus.Record, start bus.Anchor, through uint64, handover *engine.Handover) (end bus.Anchor, lastMonitored uint64, err error) {
	end = start
	err = w.stream.Scan(ctx, start.Position+1, through, func(message bus.Message) error {
		batches, _, err := stage.Batches(record, message)
		if slices.ContainsFunc(batches, isMonitored) {
			if !w.outbox.Done(message.Anchor) && (handover == nil || message.Position > handover.Position) {
				return errEnough
			}
			lastMonitored = message.Position
		}
		end = message.Anchor
		return err
	})
	if errors.Is(err, errEnough) {
		err = nil
	}
	return end, lastMonitored, err
}

// renumber gives a monitor that has read a trimmed stream the ledger of the whole log, from the checkpoint.
func (w *watcher) renumber(ctx context.Context, record bus.Record, restored *monitor.Monitor, reached *bus.Anchor) error {
	checkpoint, header, err := envelope.Checkpoint(ctx, w.stream)
	if err != nil {
		return err
	}
	if header.Reached.Position > reached.Position {
		*reached = header.Reached
	}
	err = w.stream.Kept(ctx, record, header.Reached.Position+1, reached.Position)(func(position uint64, batch *episode.Batch) error {
		if checkpoint.Schema().Check(batch) == nil {
			checkpoint.Ledger().Admit(position, batch)
		}
		return nil
	})
	restored.Renumber(checkpoint.Ledger())
	return err
}
