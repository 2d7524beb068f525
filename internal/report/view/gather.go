package view

import (
	"context"
	"slices"

	"github.com/brink-rl/brink/internal/engine"
	"github.com/brink-rl/brink/internal/engine/ledger"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/dataset"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/spec"
)

// An excerpt is some steps of an episode, as they were logged and as the model explains them.
type excerpt struct {
	ledger.Episode
	wanted []int64 // steps, rising

	// The wanted steps that the log holds. An action and a reward belong to the step that leaves a state.
	steps                     []int64
	states, actions, proposed [][]float32
	rewards                   Series
	explanations              []api.Explanation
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

// gather fills the excerpts in one pass over the log. Each explanation has one change that would halve its risk.
func (s Subject) gather(ctx context.Context, excerpts []*excerpt, query spec.Query) error {
	byOrdinal := map[int64][]*excerpt{}
	episodes := make([]ledger.Episode, len(excerpts))
	for i, e := range excerpts {
		byOrdinal[e.Ordinal] = append(byOrdinal[e.Ordinal], e)
		episodes[i] = e.Episode
	}
	return s.read(ctx, episodes, func(logged *dataset.Episode) error {
		for _, e := range byOrdinal[logged.Ordinal] {
			explanations, err := s.explain(ctx, s.statesAt(logged, e.take(logged)), query, engine.Brief{Changes: 1, NoPath: true})
			if err != nil {
				return err
			}
			e.explanations = append(e.explanations, explanations...)
		}
		return nil
	})
}

// take copies the wanted steps from the next part of the episode, and returns their indices in it.
func (e *excerpt) take(logged *dataset.Episode) (indices []int) {
	from, _ := slices.BinarySearch(e.wanted, logged.FirstStep)
	through, _ := slices.BinarySearch(e.wanted, logged.FirstStep+int64(logged.States.Len()))
	for _, step := range e.wanted[from:through] {
		i := int(step - logged.FirstStep)
		// A part starts with the state that the one before ended at, and only the later one has its action.
		if len(e.steps) == 0 || step > e.steps[len(e.steps)-1] {
			indices = append(indices, i)
			e.steps = append(e.steps, step)
			e.states = append(e.states, slices.Clone(logged.States.Row(i)))
			e.actions, e.proposed = append(e.actions, nil), append(e.proposed, nil)
			e.rewards = append(e.rewards, none)
		}
		last := len(e.steps) - 1
		if step == e.steps[last] && i < logged.Actions.Len() {
			e.actions[last], e.proposed[last] = slices.Clone(logged.Actions.Row(i)), logged.Proposed(i)
		}
		if step == e.steps[last] && i < len(logged.Rewards) {
			e.rewards[last] = logged.Rewards[i]
		}
	}
	return indices
}

func (e *excerpt) rows() episode.Rows {
	if len(e.states) == 0 {
		return episode.Rows{}
	}
	return episode.Rows{Width: len(e.states[0]), Values: slices.Concat(e.states...)}
}
