package graph

import (
	"context"
	"maps"
	"slices"

	"github.com/brink-rl/brink/internal/engine"
	"github.com/brink-rl/brink/internal/pipeline/bus"
	"github.com/brink-rl/brink/internal/pipeline/envelope"
	"github.com/brink-rl/brink/internal/pipeline/stage"
	"github.com/brink-rl/brink/pkg/episode"
)

// A generation is a graph with its place in the stream.
type generation struct {
	graph *engine.Writer
	envelope.Graph
	damaged int64 // how many messages could not be read when it was built
}

// build makes the generation that a record asks for from the stream, through the given message.
func build(ctx context.Context, stream bus.Log, record bus.Record, end bus.Anchor) (generation, error) {
	damaged := map[uint64]error{} // by position, since the source is read more than once
	source := func(each func(uint64, *episode.Batch) error) error {
		return stream.Scan(ctx, record.From, end.Position, func(message bus.Message) error {
			batches, damage, err := stage.Batches(record, message)
			if damage != nil {
				damaged[message.Position] = damage
			}
			for i := 0; i < len(batches) && err == nil; i++ {
				err = each(message.Position, batches[i].Batch)
			}
			return err
		})
	}
	graph, err := engine.Build(ctx, record.Settings.Settings, source, engine.BuildOptions{})
	if err != nil {
		return generation{}, err
	}
	for _, position := range slices.Sorted(maps.Keys(damaged)) {
		graph.Reject(max(position, graph.Position()), damaged[position])
	}
	g := generation{graph, envelope.Graph{Generation: record.Generation, LogVersion: record.LogVersion()}, int64(len(damaged))}
	g.advance(end)
	return g, nil
}

// catchUp takes the stream's messages through a position.
func (g *generation) catchUp(ctx context.Context, stream bus.Log, record bus.Record, through uint64) error {
	defer g.graph.Gather()()
	return stream.Scan(ctx, g.Reached.Position+1, through, func(message bus.Message) error {
		if err := g.take(record, message, func(bus.Traced, error) {}); err != nil {
			return err
		}
		return ctx.Err()
	})
}

// take merges the next message. It calls taken with each batch, and with the reason where one was left out.
func (g *generation) take(record bus.Record, message bus.Message, taken func(bus.Traced, error)) error {
	batches, damage, err := stage.Batches(record.At(g.LogVersion), message)
	if err != nil {
		return err
	}
	if damage != nil {
		g.graph.Reject(message.Position, damage)
		taken(bus.Traced{}, damage)
	}
	for _, batch := range batches {
		taken(batch, g.graph.Merge(message.Position, batch.Batch))
	}
	g.advance(message.Anchor)
	return nil
}

func (g *generation) advance(to bus.Anchor) {
	g.Reached, g.Monitored = to, g.graph.LastMonitored() > 0
	if !g.graph.Outgrown() {
		g.Learned, g.Grown = to.Position, g.graph.Version()
	}
}
