package forecast

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/dataset"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/spec"
)

func seeded(seed uint64) *rand.Rand { return rand.New(rand.NewPCG(seed, 1)) }

// cartSettings name a cart's position and velocity, and so many features of noise.
func cartSettings(noise int) spec.Settings {
	s := spec.Settings{Features: []string{"x", "v"}, Horizon: 10}
	for j := range noise {
		s.Features = append(s.Features, fmt.Sprint("noise", j))
	}
	return s
}

// carts drift along a table, and fall off its left or its right end unless they are parked first.
func carts(settings spec.Settings, count int, seed uint64) []*dataset.Episode {
	rng := seeded(seed)
	var segments []episode.Segment
	for range count {
		s := episode.Segment{States: episode.Rows{Width: len(settings.Features)}, End: episode.Safe}
		x, v := rng.Float64()-0.5, 0.02*rng.NormFloat64()
		for range 60 {
			s.States.Values = append(s.States.Values, float32(x), float32(v))
			for range s.States.Width - 2 {
				s.States.Values = append(s.States.Values, float32(rng.NormFloat64()))
			}
			if math.Abs(x) > 1 {
				s.End, s.Cause = episode.Fatal, map[bool]string{true: "left", false: "right"}[x < 0]
				break
			}
			x, v = x+v, 0.97*v+0.005*rng.NormFloat64()
		}
		segments = append(segments, s)
	}
	return episodesOf(settings, segments...)
}

var gridSettings = spec.Settings{Features: []string{"x", "y"}, Horizon: 5, Depth: 3}

// walks wander on a grid of 8 by 6 cells from its left edge. The last column is lava.
func walks(count int, seed uint64) []*dataset.Episode {
	rng := seeded(seed)
	var segments []episode.Segment
	for range count {
		s := episode.Segment{States: episode.Rows{Width: 2}, End: episode.Truncated}
		x, y := 0, rng.IntN(6)
		for range 80 {
			s.States.Values = append(s.States.Values, float32(x), float32(y))
			if x == 7 {
				s.End = episode.Fatal
				break
			}
			move := [][2]int{{1, 0}, {-1, 0}, {0, 1}, {0, -1}}[rng.IntN(4)]
			x, y = max(x+move[0], 0), min(max(y+move[1], 0), 5)
		}
		segments = append(segments, s)
	}
	return episodesOf(gridSettings, segments...)
}

func episodesOf(settings spec.Settings, segments ...episode.Segment) []*dataset.Episode {
	schema, err := spec.Compile(settings)
	if err != nil {
		panic(err)
	}
	episodes := make([]*dataset.Episode, len(segments))
	for i, s := range segments {
		s.Episode = fmt.Sprint("e", i)
		episodes[i] = &dataset.Episode{Segment: s, Producer: "test", Ordinal: int64(i), Weight: 1, Failures: schema.FindFailures(&s)}
	}
	return episodes
}

func fitted(t testing.TB, settings spec.Settings, episodes []*dataset.Episode, options Options) *Forecast {
	t.Helper()
	f, err := Fit(t.Context(), settings, episodes, options)
	if err != nil {
		t.Fatal(err)
	}
	return f
}

func statesOf(rows ...[]float32) States {
	return States{Rows: episode.Rows{Width: len(rows[0]), Values: slices.Concat(rows...)}}
}

func risksOf(t testing.TB, f *Forecast, states States) []float64 {
	t.Helper()
	risks, err := f.Risks(t.Context(), states)
	if err != nil {
		t.Fatal(err)
	}
	return risks
}

func explained(t testing.TB, f *Forecast, states States, options ExplainOptions) []api.Explanation {
	t.Helper()
	explanations, err := f.Explain(t.Context(), states, options)
	if err != nil {
		t.Fatal(err)
	}
	return explanations
}

func explainedOne(t testing.TB, f *Forecast, state ...float32) api.Explanation {
	t.Helper()
	return explained(t, f, statesOf(state), ExplainOptions{Changes: math.MaxInt})[0]
}

// scored judges a forecast on episodes.
func scored(t testing.TB, f *Forecast, episodes []*dataset.Episode) *api.ForecastScores {
	t.Helper()
	var states []scoredState
	for _, e := range episodes {
		for i, risk := range risksOf(t, f, Consecutive(e.States, 0)) {
			if outcome := e.Scored(i, f.Info().Horizon); outcome != dataset.Unseen {
				states = append(states, scoredState{risk, 1, outcome == dataset.Failed})
			}
		}
	}
	return scoresOf(states)
}
