package forecast

import (
	"math"
	"testing"

	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/dataset"
	"github.com/brink-rl/brink/pkg/episode"
)

// naiveChain iterates over the logged steps themselves.
func naiveChain(episodes []*dataset.Episode, cause string, horizon int) map[[2]float32]float64 {
	risks := map[[2]float32]float64{}
	for range horizon {
		sums, steps := map[[2]float32]float64{}, map[[2]float32]float64{}
		for _, e := range episodes {
			for i := range e.Steps() {
				from, to := [2]float32(e.States.Row(i)), [2]float32(e.States.Row(i+1))
				steps[from] += e.Weight
				switch last := i+1 == e.Steps(); {
				case last && e.End == episode.Fatal && e.Failures[0].Cause == cause:
					sums[from] += e.Weight
				case !last || e.End == episode.Truncated:
					sums[from] += e.Weight * risks[to]
				}
			}
		}
		for state := range steps {
			risks[state] = sums[state] / steps[state]
		}
	}
	return risks
}

func TestTheChainEqualsANaiveOne(t *testing.T) {
	episodes := walks(60, 1)
	for i, e := range episodes {
		e.Weight = float64(1 + i%3)
		switch {
		case e.Failed() && i%2 == 0:
			e.Failures[0].Cause = "burnt"
		case !e.Failed() && i%2 == 0:
			e.End = episode.Safe
		}
	}
	f := fitted(t, gridSettings, episodes, Options{Discrete: true})
	for _, cause := range f.Info().Causes {
		for state, want := range naiveChain(episodes, cause, gridSettings.Horizon) {
			if got := explainedOne(t, f, state[:]...).RiskByCause[cause]; math.Abs(got-want) > 1e-6 {
				t.Errorf("%v has a risk of %v for %s, want %v", state, got, cause, want)
			}
		}
	}
	burnt, other := naiveChain(episodes, "burnt", 40), naiveChain(episodes, "failure", 40)
	far, err := f.RisksWithin(t.Context(), statesOf([]float32{0, 0}), 40)
	if want := burnt[[2]float32{}] + other[[2]float32{}]; err != nil || math.Abs(far[0]-want) > 1e-6 {
		t.Errorf("the corner has a risk of %v within 40 steps, want %v (%v)", far, want, err)
	}
}

func TestADiscreteModelPointsAtTheLava(t *testing.T) {
	f := fitted(t, gridSettings, walks(300, 1), Options{Discrete: true})
	if info := f.Info(); info.Kind != api.Chain || info.Scores.AUROC < 0.9 || info.Alerting.CalibratedOn != api.OnTraining {
		t.Errorf("the forecast is %+v", info)
	}
	for y := float32(0); y < 6; y++ {
		if e := explainedOne(t, f, 6, y); e.Direction[0] != 1 || math.Abs(e.Direction[1]) > 0.3 || *e.TopFeatures[0].ToHalve != -1 {
			t.Errorf("beside the lava at y=%v, the direction is %v and the top features are %+v", y, e.Direction, e.TopFeatures)
		}
	}
	if e := explainedOne(t, f, 1, 2); e.Direction != nil || e.Reason == "" || *e.Risk != 0 || e.Verdict != api.Low {
		t.Errorf("far from the lava, got %+v", e)
	}
	if e := explainedOne(t, f, 7, 2); *e.Risk != 1 {
		t.Errorf("in the lava, got %+v", e)
	}
	between, logged := explainedOne(t, f, 5.9, 2), explainedOne(t, f, 6, 2)
	if between.Familiar || *between.Risk != *logged.Risk || explainedOne(t, f, 1.2, 2).Verdict != api.Unfamiliar || !explainedOne(t, f, 1.000001, 2).Familiar {
		t.Errorf("between two cells, got %+v", between)
	}
}

// BenchmarkFitALargeChain has 40,000 states, and a horizon of 1,000.
func BenchmarkFitALargeChain(b *testing.B) {
	settings, rng := gridSettings, seeded(1)
	settings.Horizon = 1000
	segments := make([]episode.Segment, 2000)
	for i := range segments {
		s, x, y := &segments[i], rng.IntN(200), 1+rng.IntN(199)
		s.States.Width, s.End = 2, episode.Truncated
		for s.Steps() < 400 && s.End != episode.Fatal {
			s.States.Values = append(s.States.Values, float32(x), float32(y))
			if y == 0 {
				s.End = episode.Fatal
			}
			x, y = (x+199+rng.IntN(3))%200, min(y-1+rng.IntN(3), 199)
		}
	}
	episodes := episodesOf(settings, segments...)
	for b.Loop() {
		fitted(b, settings, episodes, Options{Discrete: true})
	}
}
