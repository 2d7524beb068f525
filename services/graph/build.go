package graph

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/brink-rl/brink/internal/engine"
	"github.com/brink-rl/brink/internal/pipeline/bus"
	"github.com/brink-rl/brink/internal/pipeline/envelope"
	"github.com/brink-rl/brink/pkg/episode"
)

// build makes the generation that a record asks for from the stream, through the given message.
func build(ctx context.Context, stream bus.Log, record bus.Record, end bus.Anchor, calibrate bool) (generation, error) {
	unreadable := map[uint64]error{} // by position, since the source is read more than once
	source := func(each func(uint64, *episode.Batch) error) error {
		return stream.Scan(ctx, record.From, end.Position, func(message bus.Message) error {
			batches, err := message.Batches()
			if errors.Is(err, bus.ErrNewerFormat) {
				return err
			} else if err != nil {
				unreadable[message.Position] = err
			}
			for _, batch := range batches {
				if err := each(message.Position, batch.Batch); err != nil {
					return err
				}
			}
			return nil
		})
	}
	m, err := engine.Build(ctx, record.Settings.Settings, source, engine.BuildOptions{Calibrate: calibrate})
	if err != nil {
		return generation{}, err
	}
	for _, position := range slices.Sorted(maps.Keys(unreadable)) {
		m.Reject(max(position, m.Position()), unreadable[position])
	}
	g := generation{m, envelope.Graph{Generation: record.Generation, From: record.From, Uncalibrated: !calibrate}}
	g.advance(end)
	return g, nil
}

// replay takes the stream's messages through a position, and raises no alerts.
func (g *generation) replay(ctx context.Context, stream bus.Log, through uint64) error {
	defer g.model.Gather()()
	return stream.Scan(ctx, g.Reached.Position+1, through, func(message bus.Message) error {
		batches, err := message.Batches()
		if errors.Is(err, bus.ErrNewerFormat) {
			return err
		} else if err != nil {
			g.model.Reject(message.Position, err)
		}
		for _, batch := range batches {
			_ = g.model.Replay(message.Position, batch.Batch) // the model counts what it rejects
		}
		g.advance(message.Anchor)
		return ctx.Err()
	})
}
