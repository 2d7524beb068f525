// Package experiencetest plays small worlds, to make logs for tests.
package experiencetest

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/brink-rl/brink/internal/actions/experience"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/spec"
)

// A World is an environment with an agent in it.
type World struct {
	Start func(*rand.Rand) []float32
	// Act returns an action, and what the agent drew it from if that is logged: probabilities, or one mean.
	Act  func(r *rand.Rand, state []float32) (action float32, expected []float32)
	Step func(r *rand.Rand, state []float32, action float32) ([]float32, episode.End)
	// Limit is the number of steps at which an episode is truncated.
	Limit int
}

// MeanColumn holds a logged mean.
const MeanColumn = "mean"

// Play returns a batch of whole episodes.
func (w World) Play(episodes int, seed uint64) *episode.Batch {
	r, batch := rand.New(rand.NewPCG(seed, 7)), &episode.Batch{Producer: "test", Sequence: 1, Agent: "agent"}
	for i := range episodes {
		state := w.Start(r)
		s := episode.Segment{Episode: fmt.Sprint(i), States: episode.Rows{Width: len(state), Values: state}, Actions: episode.Rows{Width: 1}}
		var means []float32
		for s.End == episode.Open {
			action, expected := w.Act(r, state)
			state, s.End = w.Step(r, state, action)
			s.States.Values, s.Actions.Values = append(s.States.Values, state...), append(s.Actions.Values, action)
			if len(expected) == 1 {
				means = append(means, expected[0])
			} else {
				s.Probabilities = episode.Rows{Width: len(expected), Values: append(s.Probabilities.Values, expected...)}
			}
			if s.End == episode.Open && s.Steps() == w.Limit {
				s.End = episode.Truncated
			}
		}
		if means != nil {
			s.Columns = []episode.Column{{Name: MeanColumn, Values: means}}
		}
		batch.Segments = append(batch.Segments, s)
	}
	return batch
}

// Schema returns that of a model of the batch's states.
func Schema(t testing.TB, batch *episode.Batch) *spec.Schema {
	t.Helper()
	schema, err := spec.Compile(spec.Settings{Features: []string{"x", "y", "z"}[:batch.Segments[0].States.Width]})
	if err != nil {
		t.Fatal(err)
	}
	return schema
}

// Load returns the log of a batch, with its means if it has any.
func Load(t testing.TB, batch *episode.Batch) *experience.Log {
	t.Helper()
	options := experience.Options{Strict: true}
	if batch.Segments[0].Column(MeanColumn) != nil {
		options.Mean = []string{MeanColumn}
	}
	log, err := experience.Load(t.Context(), Schema(t, batch), episode.Batches(batch), options)
	if err != nil {
		t.Fatal(err)
	}
	return log
}
