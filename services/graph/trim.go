package graph

import (
	"context"
	"errors"
	"math"

	"github.com/brink-rl/brink/internal/pipeline/bus"
	"github.com/brink-rl/brink/internal/pipeline/envelope"
	"github.com/brink-rl/brink/internal/pipeline/stage"
)

var errEnough = errors.New("the rest of the stream is not needed")

// trim drops the oldest batches of a model that has asked for it, once its stream
// has passed keep_bytes by a quarter. It reports whether a reader has held it up.
func (w *writer) trim(ctx context.Context, m *bus.Model) (again bool, err error) {
	keep := uint64(m.KeepBytes())
	if keep == 0 || w.wanted(m) || w.graph.Outgrown() {
		return false, nil
	}
	state, err := w.stream.State(ctx)
	if err != nil || state.Bytes < keep+keep/4 || w.graph.Summary().Unmerged > 0 {
		return false, err
	}
	read, err := w.readByAll(ctx, m)
	if err != nil {
		return false, err
	}
	// The message last read stays, as the anchor.
	before, left := state.First, state.Bytes
	err = w.stream.Scan(ctx, state.First, read, func(message bus.Message) error {
		const overhead = 60 // about what the store adds to a message
		before = message.Position
		if left <= keep {
			return errEnough
		}
		left -= min(left, uint64(message.Size()+overhead))
		return nil
	})
	if err != nil && !errors.Is(err, errEnough) {
		return false, err
	}
	again = err == nil && read < w.Reached.Position
	if again {
		w.bus.WantForecast(w.id, 0) // the fitter answers with how far it has read
	}
	if before == state.First {
		return again, nil
	}
	return again, w.dropBefore(ctx, before)
}

// readByAll returns the last position that the graph, the fitter and the monitor have all passed.
func (w *writer) readByAll(ctx context.Context, m *bus.Model) (uint64, error) {
	read := min(w.Reached.Position, m.Sampled())
	if w.graph.LastMonitored() == 0 {
		return read, nil
	}
	head, err := w.store.Head(ctx, envelope.MonitorJournal(w.id))
	if stage.Damaged(err) { // the monitor mends its own journal
		return 0, nil
	}
	return min(read, head.Cursor.Offset), err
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
	return w.stream.Trim(ctx, position, checkpoint)
}
