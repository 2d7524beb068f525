package experience

import (
	"math"
	"slices"

	"github.com/brink-rl/brink/internal/engine/stategraph"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/episode"
)

// A Space is what the logged actions range over.
type Space struct {
	api.ActionSpace
	// Range holds the least and greatest of each value.
	Range stategraph.Range
	// Whole says that every value is a whole number, as with several discrete choices at once.
	Whole bool
}

func whole(values []float32) bool {
	return !slices.ContainsFunc(values, func(v float32) bool { return float64(v) != math.Trunc(float64(v)) })
}

func spaceOf(l *Log, means bool) (Space, error) {
	s := Space{ActionSpace: api.ActionSpace{Size: l.Actions.Width}, Whole: whole(l.Actions.Values)}
	for _, e := range l.Episodes {
		s.Range.Include(l.Actions.Slice(e.First, e.Last).Values, s.Size)
	}
	first, last := min(s.Range.Min[0], 0), s.Range.Max[0]
	if s.Size > 1 || !s.Whole || last-first >= episode.MaxWidth {
		if !means {
			l.Expected = episode.Rows{}
		} else if l.Expected.Width != s.Size {
			return s, Unsuitedf("the mean needs a column for each of the action's %d values, in every step of the log", s.Size)
		}
		return s, nil
	}
	if means {
		return s, Unsuited("the actions are discrete, so they have no mean: log their probabilities")
	}
	s.Discrete, s.First, s.Size = true, int(first), int(last-first)+1
	if logged := l.Expected.Width; logged > 0 && logged < s.Size {
		return s, Unsuitedf("the actions run from %v to %v, but a step has only %d probabilities: number the actions from 0, and log a probability for each",
			s.Range.Min[0], last, logged)
	}
	s.Size = max(s.Size, l.Expected.Width)
	return s, nil
}

// Choice returns the place of a row's discrete action, from 0.
func (l *Log) Choice(row int) int { return int(l.Actions.Values[row]) - l.Space.First }

// Encode overwrites dst with a row's action as Space.Size numbers: its values,
// or for a discrete action 1 in its place and 0 in the others.
func (l *Log) Encode(dst []float64, row int) {
	if l.Space.Discrete {
		clear(dst)
		dst[l.Choice(row)] = 1
		return
	}
	for i, value := range l.Actions.Row(row) {
		dst[i] = float64(value)
	}
}
