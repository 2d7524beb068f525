package evaluate

import (
	"context"
	"hash/maphash"
	"maps"
	"math"
	"slices"

	"github.com/brink-rl/brink/pkg/dataset"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/spec"
)

var digestSeed = maphash.MakeSeed()

// digests returns a hash of each episode's states, by ordinal. Equal states of
// whole numbers come about by chance, so there the episode's name counts too.
func digests(ctx context.Context, schema *spec.Schema, log episode.Source, options Options) (map[int64]uint64, error) {
	all := map[int64]uint64{}
	return all, dataset.Read(ctx, schema, log, options.reading(), func(e *dataset.Episode) error {
		hash, fractions := all[e.Ordinal], false
		for _, value := range e.States.Values {
			hash, fractions = (hash^uint64(math.Float32bits(value)))*0x9E3779B97F4A7C15+hash>>29, fractions || value != float32(int32(value))
		}
		if !fractions {
			hash ^= maphash.String(digestSeed, e.Episode)
		}
		all[e.Ordinal] = hash
		return nil
	})
}

// without returns a log without the episodes whose digest is a copy, and how many those are. It asks in the log's order.
func without(ctx context.Context, schema *spec.Schema, log episode.Source, options Options, isCopy func(uint64) bool) (episode.Source, int, error) {
	all, err := digests(ctx, schema, log, options)
	copies := map[int64]bool{}
	for _, ordinal := range slices.Sorted(maps.Keys(all)) {
		if isCopy(all[ordinal]) {
			copies[ordinal] = true
		}
	}
	if err != nil || len(copies) == 0 {
		return log, 0, err
	}
	return dataset.Select(ctx, schema, log, func(ordinal int64) bool { return !copies[ordinal] }), len(copies), nil
}
