package view

import (
	"cmp"
	"context"
	"sort"

	"github.com/brink-rl/brink/internal/actions/actionrisk"
	"github.com/brink-rl/brink/internal/engine/ledger"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/dataset"
)

// partValues is about the most values of one episode that are held at once.
const partValues = 4_000_000

// read calls each with the unbroken parts of the wanted episodes, in order within each.
//
// It reads only the stretches of the log that hold them, where the reader's
// ordinals are not the model's. A producer may use a name again, even within one
// batch, so a part is told by its name, its position, and its order there.
func (s Subject) read(ctx context.Context, wanted []ledger.Episode, each func(*dataset.Episode) error) error {
	if len(wanted) == 0 {
		return nil
	}
	type name struct{ producer, episode string }
	type place struct {
		name
		position uint64
	}
	isWanted, named := map[int64]bool{}, map[name][]ledger.Episode{}
	for _, e := range wanted {
		isWanted[e.Ordinal], named[name{e.Producer, e.Name}] = true, nil
	}
	for _, e := range s.Episodes {
		if earlier, found := named[name{e.Producer, e.Name}]; found {
			named[name{e.Producer, e.Name}] = append(earlier, e)
		}
	}
	options := dataset.Options{
		MaxSteps: partValues / len(s.Schema.Features()),
		Keep:     func(e *dataset.Episode) bool { return named[name{e.Producer, e.Episode}] != nil },
	}
	ended := map[place]int{}
	return dataset.Read(ctx, s.Schema, s.Holding(wanted), options, func(e *dataset.Episode) error {
		at := place{name{e.Producer, e.Episode}, e.LastPosition}
		candidates := named[at.name]
		i := ended[at] + sort.Search(len(candidates), func(i int) bool { return candidates[i].LastPosition >= at.position })
		if e.IsLast() {
			ended[at]++
		}
		if i >= len(candidates) || candidates[i].Positions[0] > at.position || !isWanted[candidates[i].Ordinal] {
			return nil
		}
		e.Ordinal = candidates[i].Ordinal
		return each(e)
	})
}

// Follow gives the risk of each action along episodes, by ordinal: for so many
// steps before the first failure, or before the end where there is none.
func (s Subject) Follow(ctx context.Context, account *actionrisk.Account, episodes []ledger.Episode, steps int) (map[int64]api.EpisodeActions, error) {
	followed := map[int64]api.EpisodeActions{}
	err := s.read(ctx, episodes, func(e *dataset.Episode) (err error) {
		if followed[e.Ordinal].Loss == nil && e.Steps() > 0 {
			followed[e.Ordinal], err = account.Follow(ctx, e, steps)
		}
		return cmp.Or(err, ctx.Err())
	})
	return followed, err
}
