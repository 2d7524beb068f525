package view

import (
	"hash/maphash"
	"math"

	"github.com/brink-rl/brink/internal/engine"
	"github.com/brink-rl/brink/internal/engine/ledger"
	"github.com/brink-rl/brink/pkg/episode"
)

// A fingerprint stands for an episode's states, however they were cut into batches.
type fingerprint struct {
	hash    uint64
	learned bool
}

// copies returns the ordinals, counted within the log, of the episodes that
// repeat another: as when a file is both learned and explained, under any name
// and in any format. Of equal episodes a learned one is the original. In a discrete
// model equal states come about by chance, so there a copy must have the same name too.
func (s Subject) copies(log episode.Source) (map[int64]bool, error) {
	var discrete bool
	if err := s.Read(func(m *engine.Model) error { discrete = m.Graph().Len() > 0 && m.Graph().Discrete(); return nil }); err != nil {
		return nil, err
	}
	var prints []fingerprint
	seed := maphash.MakeSeed()
	err := ledger.Runs(log, func(batch *episode.Batch, run ledger.Run) error {
		if int(run.Ordinal) == len(prints) {
			if prints = append(prints, fingerprint{}); discrete {
				prints[run.Ordinal].hash = maphash.String(seed, run.Episode)
			}
		}
		p := &prints[run.Ordinal]
		for _, value := range run.FreshStates().Values {
			p.hash = maphash.Comparable(seed, [2]uint64{p.hash, uint64(math.Float32bits(value))})
		}
		p.learned = p.learned || batch.Mode.Learns()
		return nil
	})
	original := map[uint64]int{}
	for ordinal, p := range prints {
		if first, seen := original[p.hash]; !seen || p.learned && !prints[first].learned {
			original[p.hash] = ordinal
		}
	}
	copies := map[int64]bool{}
	for ordinal, p := range prints {
		if original[p.hash] != ordinal {
			copies[int64(ordinal)] = true
		}
	}
	return copies, err
}

// only returns the log of the runs that keep accepts, a batch for each.
func only(log episode.Source, keep func(batch *episode.Batch, ordinal int64) bool) episode.Source {
	return func(each func(uint64, *episode.Batch) error) error {
		var position uint64
		sequences := map[string]uint64{}
		return ledger.Runs(log, func(batch *episode.Batch, run ledger.Run) error {
			if !keep(batch, run.Ordinal) {
				return nil
			}
			position++
			sequences[batch.Producer]++
			return each(position, &episode.Batch{
				Producer: batch.Producer, Sequence: sequences[batch.Producer], Agent: batch.Agent, Mode: batch.Mode,
				Segments: []episode.Segment{*run.Segment},
			})
		})
	}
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
