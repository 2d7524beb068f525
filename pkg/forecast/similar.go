package forecast

import (
	"cmp"
	"math"
	"slices"

	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/episode"
)

const (
	maxExamples = 2048
	// leastPerFailure is the number of states kept before a failure, where not all can be.
	leastPerFailure = 4
	listedFailures  = 3
)

// keepExamples keeps states from within the horizon before failures, evenly
// spaced, with as many failures of each cause as there is room for.
func (c *content) keepExamples(l *log) {
	type lead struct{ episode, first, at int } // the states from first to at, which is a failure
	horizon := l.schema.Settings().Horizon
	byCause := make([][]lead, len(l.causes))
	for i, e := range l.episodes {
		after := 0
		for _, failure := range e.Failures {
			cause := l.causeIndex(failure.Cause)
			if after == 0 || failure.At > after { // of a run of failures, only the first has a lead
				byCause[cause] = append(byCause[cause], lead{i, max(after, failure.At-horizon), failure.At})
			}
			after = failure.At + 1
		}
	}
	slices.SortStableFunc(byCause, func(a, b []lead) int { return cmp.Compare(len(a), len(b)) })
	for done, leads := range byCause {
		room := (maxExamples - len(c.Witnesses)) / (len(byCause) - done)
		taken := min(len(leads), room/leastPerFailure)
		for k := range taken {
			from := leads[len(leads)-1-k*len(leads)/taken]
			e, length := l.episodes[from.episode], from.at-from.first+1
			states := min(length, room/taken)
			for n := range states {
				step := from.first + (2*n+1)*length/(2*states)
				c.Examples = c.Space.appendPoint(c.Examples, l.states[from.episode].Row(step), c.Scale)
				c.Witnesses = append(c.Witnesses, witness(e.Producer, &e.Segment, e.Ordinal, step, e.Fate(step).Steps, e.Fate(step).Cause))
			}
		}
	}
}

func witness(producer string, s *episode.Segment, ordinal int64, step, left int, cause string) api.Failure {
	return api.Failure{Producer: producer, Episode: s.Episode, Ordinal: ordinal, Step: s.FirstStep + int64(step), StepsLeft: int64(left), Cause: cause}
}

// similarFailures returns the nearest examples, one for an episode, of the cause if one is given.
func (w *workspace) similarFailures(state []float32, cause string) []api.Failure {
	w.point = w.Space.appendPoint(w.point[:0], state, w.Scale)
	w.squares, _ = w.examples.Distances(w.point, w.squares)
	var nearest [listedFailures + 1]int
	listed, limit := nearest[:0], float32(math.Inf(1))
	for i := nextBelow(w.squares, 0, limit); i < len(w.squares); i = nextBelow(w.squares, i+1, limit) {
		square := w.squares[i]
		if cause != "" && w.Witnesses[i].Cause != cause {
			continue
		}
		if same := slices.IndexFunc(listed, func(k int) bool { return w.Witnesses[k].Ordinal == w.Witnesses[i].Ordinal }); same >= 0 {
			if w.squares[listed[same]] <= square {
				continue
			}
			listed = slices.Delete(listed, same, same+1)
		}
		listed = append(listed, i)
		for k := len(listed) - 1; k > 0 && w.squares[listed[k-1]] > square; k-- {
			listed[k-1], listed[k] = listed[k], listed[k-1]
		}
		if len(listed) >= listedFailures {
			listed = listed[:listedFailures]
			limit = w.squares[listed[listedFailures-1]]
		}
	}
	failures := make([]api.Failure, len(listed))
	for k, i := range listed {
		failures[k] = w.Witnesses[i]
		failures[k].Distance = math.Sqrt(float64(w.squares[i]))
	}
	return failures
}

// nextBelow returns the first place from i on whose value is below a limit, or else the length.
// Inlined into its caller, the loop would not stay in registers.
//
//go:noinline
func nextBelow(values []float32, i int, limit float32) int {
	for k, value := range values[i:] {
		if value < limit {
			return i + k
		}
	}
	return len(values)
}
