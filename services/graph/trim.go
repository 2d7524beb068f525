package graph

import (
	"context"
	"errors"
	"math"
	"slices"

	"github.com/brink-rl/brink/internal/pipeline/bus"
	"github.com/brink-rl/brink/internal/pipeline/envelope"
	"github.com/brink-rl/brink/internal/pipeline/stage"
)

var (
	errEnough        = errors.New("the rest of the stream is not needed")
	errAwaitsMonitor = errors.New("the rest of the stream has not been monitored")
)

// trim drops the oldest batches of a model that has asked for it, once its stream
// has passed keep_bytes by a quarter. It reports whether a reader has held it up.
func (w *writer) trim(ctx context.Context, m *bus.Model) (again bool, err error) {
	before, again, err := w.trimPoint(ctx, m)
	before = max(before, w.unfinishedTrim)
	if err != nil || before == 0 {
		return again, err
	}
	return again, w.dropBefore(ctx, before)
}

// trimPoint returns the position before which the stream may go, or 0 if none of it is to.
func (w *writer) trimPoint(ctx context.Context, m *bus.Model) (before uint64, again bool, err error) {
	keep := m.KeepBytes()
	if keep == 0 || w.wanted(m) || w.graph.Outgrown() {
		return 0, false, nil
	}
	state, err := w.stream.State(ctx)
	if err != nil || state.Bytes < keep+keep/4 || w.graph.Summary().Unmerged > 0 {
		return 0, false, err
	}
	monitored, err := w.monitoredThrough(ctx)
	if err != nil {
		return 0, false, err
	}
	// The message last read stays, as the anchor.
	before, left, read := state.First, state.Bytes, min(w.Reached.Position, m.Sampled())
	if monitored > 0 {
		read = min(read, monitored)
	}
	err = w.stream.Scan(ctx, state.First, read, func(message bus.Message) error {
		const overhead = 60 // about what the store adds to a message
		before = message.Position
		if left <= keep {
			return errEnough
		}
		// A monitor cannot start on a full store, and needs nothing before its first batch.
		if monitored == 0 && isMonitored(message) {
			return errAwaitsMonitor
		}
		left -= min(left, uint64(message.Size()+overhead))
		return nil
	})
	awaitsMonitor := errors.Is(err, errAwaitsMonitor)
	if err != nil && !errors.Is(err, errEnough) && !awaitsMonitor {
		return 0, false, err
	}
	again = awaitsMonitor || err == nil && read < w.Reached.Position
	if again {
		w.bus.WantForecast(w.id, 0) // the fitter answers with how far it has read
	}
	if before == state.First {
		return 0, again, nil
	}
	return before, again, nil
}

// monitoredThrough returns the last position that the monitor has passed, or 0 if it has not started. A model that needs none has passed them all.
func (w *writer) monitoredThrough(ctx context.Context) (uint64, error) {
	if w.graph.LastMonitored() == 0 {
		return w.Reached.Position, nil
	}
	head, err := w.store.Head(ctx, envelope.MonitorJournal(w.id))
	if stage.Damaged(err) { // the monitor mends its own journal
		return 0, nil
	}
	return head.Cursor.Offset, err
}

func isMonitored(message bus.Message) bool {
	batches, _ := message.Batches()
	return slices.ContainsFunc(batches, func(batch bus.Traced) bool { return batch.Mode.Monitors() })
}

func (w *writer) dropBefore(ctx context.Context, position uint64) error {
	// There will be no log to take a larger sample from, so the scale and epsilon stay as they are.
	if w.graph.ValidBelow != math.MaxInt64 {
		w.graph.ValidBelow = math.MaxInt64
		if err := w.commit(ctx, true); err != nil {
			return err
		}
	}
	if err := w.journal.Hold(ctx); err != nil {
		return err
	}
	checkpoint, err := w.encode(true, false)
	if err != nil {
		return err
	}
	w.log.Debug("trimming the stream", "before", position)
	err = w.stream.Trim(ctx, position, checkpoint)
	if err == nil {
		w.unfinishedTrim = 0
	} else if errors.Is(err, bus.ErrNoCheckpoint) {
		w.unfinishedTrim = position
	}
	return err
}
