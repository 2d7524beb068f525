// Package experiencetest plays small worlds, to make logs for tests.
package experiencetest

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/brink-rl/brink/internal/actions/experience"
	"github.com/brink-rl/brink/internal/engine"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/forecast"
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

// Forecast returns that of a model of the batch.
func Forecast(t testing.TB, batch *episode.Batch, horizon int) *forecast.Forecast {
	t.Helper()
	settings := Schema(t, batch).Settings()
	settings.Horizon = horizon
	f, err := engine.FitAlone(t.Context(), settings, episode.Batches(batch))
	if err != nil {
		t.Fatal(err)
	}
	return f
}

// FailureRate returns the share of so many new episodes that fail.
func (w World) FailureRate(episodes int) (rate float64) {
	for _, s := range w.Play(episodes, 99).Segments {
		if s.End == episode.Fatal {
			rate += 1 / float64(episodes)
		}
	}
	return rate
}

// Ridge has a fall on either side. push says how far an action moves the agent.
func Ridge(act func(*rand.Rand, []float32) (float32, []float32), push func(float32) float32) World {
	return World{
		Start: func(r *rand.Rand) []float32 { return []float32{r.Float32() - 0.5} }, Act: act, Limit: 40,
		Step: func(r *rand.Rand, s []float32, action float32) ([]float32, episode.End) {
			x := s[0] + push(action) + 0.05*float32(r.NormFloat64())
			return []float32{x}, map[bool]episode.End{true: episode.Fatal}[x*x > 1]
		},
	}
}

// Sideways is the push of the actions 0 and 1.
func Sideways(action float32) float32 { return 0.3*action - 0.15 }

// Directly is the push of a continuous action.
func Directly(action float32) float32 { return action }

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
