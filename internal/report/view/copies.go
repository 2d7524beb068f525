package view

import (
	"context"
	"hash/maphash"
	"maps"
	"math"
	"slices"

	"github.com/brink-rl/brink/internal/engine"
	"github.com/brink-rl/brink/pkg/dataset"
	"github.com/brink-rl/brink/pkg/episode"
)

// copies returns the ordinals, counted within the log, of the episodes that
// repeat another: as when a file is both learned and explained, under any name
// and in any format. Of equal episodes a learned one is the original. In a discrete
// model equal states come about by chance, so there a copy must have the same name too.
// It also returns the episodes that were only monitored.
func (s Subject) copies(ctx context.Context, log episode.Source) (copies, monitored map[int64]bool, err error) {
	var discrete bool
	if err := s.Read(func(m *engine.Explainer) error { discrete = m.Graph().Len() > 0 && m.Graph().Discrete(); return nil }); err != nil {
		return nil, nil, err
	}
	hashes, monitored := map[int64]uint64{}, map[int64]bool{}
	seed := maphash.MakeSeed()
	err = dataset.Read(ctx, s.Schema, log, dataset.Options{StatesOnly: true}, func(e *dataset.Episode) error {
		hash, begun := hashes[e.Ordinal]
		if !begun && discrete {
			hash = maphash.String(seed, e.Episode)
		}
		for _, value := range e.States.Values {
			hash = maphash.Comparable(seed, [2]uint64{hash, uint64(math.Float32bits(value))})
		}
		hashes[e.Ordinal] = hash
		monitored[e.Ordinal] = !e.Mode.Learns() && (!begun || monitored[e.Ordinal])
		return nil
	})
	original := map[uint64]int64{}
	for _, ordinal := range slices.Sorted(maps.Keys(hashes)) {
		if first, seen := original[hashes[ordinal]]; !seen || monitored[first] && !monitored[ordinal] {
			original[hashes[ordinal]] = ordinal
		}
	}
	copies = map[int64]bool{}
	for ordinal, hash := range hashes {
		if original[hash] != ordinal {
			copies[ordinal] = true
		}
	}
	return copies, monitored, err
}

// from returns the log from a position on.
func from(log episode.Source, first uint64) episode.Source {
	return func(each func(uint64, *episode.Batch) error) error {
		return log(func(position uint64, batch *episode.Batch) error {
			if position < first {
				return nil
			}
			return each(position, batch)
		})
	}
}
