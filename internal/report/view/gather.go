package view

import (
	"context"
	"slices"

	"github.com/brink-rl/brink/internal/engine/ledger"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/dataset"
	"github.com/brink-rl/brink/pkg/episode"
)

// An excerpt is some steps of an episode, as they were logged.
type excerpt struct {
	ledger.Episode
	steps []int64 // rising

	// What gather finds, for each step. An action and a reward belong to the step that leaves a state.
	states, actions [][]float32
	rewards         Series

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
	byOrdinal := map[int64][]*excerpt{}
	episodes := make([]ledger.Episode, len(excerpts))
	for i, e := range excerpts {
		n := len(e.steps)
		e.states, e.actions, e.rewards = make([][]float32, n), make([][]float32, n), blank(n)
		byOrdinal[e.Ordinal] = append(byOrdinal[e.Ordinal], e)
		episodes[i] = e.Episode
	}
	err := s.read(ctx, episodes, func(logged *dataset.Episode) error {
		for _, e := range byOrdinal[logged.Ordinal] {
			e.take(&logged.Segment)
		}
		return nil
	})
	for _, e := range excerpts {
		e.dropMissing()
	}
	return err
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
