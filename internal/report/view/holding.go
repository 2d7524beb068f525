package view

import (
	"cmp"
	"slices"

	"github.com/brink-rl/brink/internal/engine/ledger"
	"github.com/brink-rl/brink/pkg/episode"
)

// Between returns a log's batches from one position through another.
type Between func(from, through uint64) episode.Source

// Holding returns the stretches of the log that the episodes lie in.
func (between Between) Holding(episodes []ledger.Episode) episode.Source {
	var stretches [][2]uint64
	for _, e := range episodes {
		for _, position := range e.Positions {
			stretches = append(stretches, [2]uint64{position, position})
		}
		stretches[len(stretches)-1][1] = e.LastPosition
	}
	slices.SortFunc(stretches, func(a, b [2]uint64) int { return cmp.Compare(a[0], b[0]) })
	return func(each func(uint64, *episode.Batch) error) error {
		// A ledger ignores a loaded file's batch if it has not seen the bookmark before, which may be left out here.
		unmarked := func(position uint64, batch *episode.Batch) error {
			plain := *batch
			plain.Bookmark = nil
			return each(position, &plain)
		}
		for rest := stretches; len(rest) > 0; {
			from, through := rest[0][0], rest[0][1]
			for ; len(rest) > 0 && rest[0][0] <= through+1; rest = rest[1:] {
				through = max(through, rest[0][1])
			}
			if err := between(from, through)(unmarked); err != nil {
				return err
			}
		}
		return nil
	}
}
