package view

import (
	"context"
	"slices"

	"github.com/brink-rl/brink/internal/engine/ledger"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/episode"
)

// An excerpt is some steps of an episode, as they were logged.
type excerpt struct {
	ledger.Episode
	steps []int64 // rising

	// What gather finds, for each step. An action and a reward belong to the step that leaves a state.
	states, actions [][]float32
	rewards         Series

	// ahead counts the namesakes in its first batch that gather has yet to pass, and is below 0 after its own end.
	ahead int

	explanations []api.Explanation // set by explainRisk
}

// stepsBetween returns up to n evenly spaced steps from one through another.
func stepsBetween(from, through int64, n int) []int64 {
	if through <= from {
		return []int64{through}
	}
	steps := make([]int64, min(int64(n), through-from+1))
	for i := range steps {
		steps[i] = from + int64(float64(i)*float64(through-from)/float64(len(steps)-1)+0.5)
	}
	return steps
}

// gather fills the excerpts in one pass over the log, and drops the steps that the log lacks.
func (s Subject) gather(ctx context.Context, excerpts []*excerpt) error {
	if len(excerpts) == 0 {
		return nil
	}
	type key struct{ producer, name string }
	wanted := map[key][]*excerpt{}
	episodes := make([]ledger.Episode, len(excerpts))
	for i, e := range excerpts {
		n, id := len(e.steps), key{e.Producer, e.Name}
		e.states, e.actions, e.rewards = make([][]float32, n), make([][]float32, n), blank(n)
		wanted[id], episodes[i] = append(wanted[id], e), e.Episode
	}
	for _, other := range s.Episodes {
		for _, e := range wanted[key{other.Producer, other.Name}] {
			if Precedes(other, e.Episode) {
				e.ahead++
			}
		}
	}
	err := s.Holding(episodes)(func(position uint64, batch *episode.Batch) error {
		for i := range batch.Segments {
			segment := &batch.Segments[i]
			for _, e := range wanted[key{batch.Producer, segment.Episode}] {
				// The log holds rejected batches too.
				if !e.isAt(position) || s.Schema.CheckStates(segment.States) != nil {
					continue
				}
				if e.ahead == 0 {
					e.take(segment)
				}
				if segment.End != episode.Open {
					e.ahead--
				}
			}
		}
		return ctx.Err()
	})
	for _, e := range excerpts {
		e.dropMissing()
	}
	return err
}

// Precedes reports whether one episode ends in the batch in which another of its name begins.
// A producer may use a name again, so there only their order tells them apart.
func Precedes(one, other ledger.Episode) bool {
	return one.Ordinal < other.Ordinal && one.LastPosition == other.Positions[0] && one.Producer == other.Producer && one.Name == other.Name
}

// isAt reports whether a stream position may hold a segment of the episode.
func (e *excerpt) isAt(position uint64) bool {
	after, listed := slices.BinarySearch(e.Positions, position)
	return listed || after == len(e.Positions) && position <= e.LastPosition
}

func (e *excerpt) take(segment *episode.Segment) {
	at, _ := slices.BinarySearch(e.steps, segment.FirstStep)
	for ; at < len(e.steps) && e.steps[at]-segment.FirstStep <= int64(segment.Steps()); at++ {
		i := int(e.steps[at] - segment.FirstStep)
		e.states[at] = slices.Clone(segment.States.Row(i))
		if i < segment.Actions.Len() {
			e.actions[at] = slices.Clone(segment.Actions.Row(i))
		}
		if i < len(segment.Rewards) {
			e.rewards[at] = segment.Rewards[i]
		}
	}
}

func (e *excerpt) dropMissing() {
	n := 0
	for i, state := range e.states {
		if state != nil {
			e.steps[n], e.states[n], e.actions[n], e.rewards[n] = e.steps[i], state, e.actions[i], e.rewards[i]
			n++
		}
	}
	e.steps, e.states, e.actions, e.rewards = e.steps[:n], e.states[:n], e.actions[:n], e.rewards[:n]
}

func (e *excerpt) rows() episode.Rows {
	if len(e.states) == 0 {
		return episode.Rows{}
	}
	return episode.Rows{Width: len(e.states[0]), Values: slices.Concat(e.states...)}
}
