package graph

import (
	"context"
	"errors"
	"math"

	"github.com/brink-rl/brink/internal/pipeline/bus"
	"github.com/brink-rl/brink/internal/pipeline/envelope"
	"github.com/brink-rl/brink/internal/pipeline/journal"
)

var errEnough = errors.New("the rest of the stream is not needed")

// trim drops the oldest merged batches of a model that has asked for it, once
// its stream has passed keep_bytes by a quarter.
func (w *writer) trim(ctx context.Context, m *bus.Model) error {
	keep := uint64(m.Settings.KeepBytes)
	if keep == 0 || w.wanted(m) || w.unmarked || w.Uncalibrated || w.model.Outgrown() {
		return nil
	}
	state, err := w.stream.State(ctx)
	if err != nil || state.Bytes < keep+keep/4 || w.model.Summary().Unmerged > 0 {
		return err
	}
	// The message last merged stays, as the anchor.
	before, left := state.First, state.Bytes
	err = w.stream.Scan(ctx, state.First, w.Reached.Position, func(message bus.Message) error {
		const overhead = 60 // about what the store adds to a message
		if before = message.Position; left <= keep {
			return errEnough
		}
		left -= min(left, uint64(message.Size()+overhead))
		return nil
	})
	if err != nil && !errors.Is(err, errEnough) || before == state.First {
		return err
	}

	// There will be no log to take a larger sample from, so the scale and epsilon stay as they are.
	if w.model.ValidBelow != math.MaxInt64 {
		w.model.ValidBelow = math.MaxInt64
		if err := w.commit(ctx, journal.Reset); err != nil {
			return err
		}
	}
	if err := w.journal.Hold(ctx); err != nil {
		return err
	}
	checkpoint, err := envelope.Seal(w.Graph, w.model.Snapshot())
	if err != nil {
		return err
	}
	w.log.Debug("trimming the stream", "before", before)
	return w.stream.Trim(ctx, before, checkpoint)
}
