package prototype_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/brink-rl/brink/internal/actions/experience/experiencetest"
	"github.com/brink-rl/brink/internal/actions/prototype"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/episode"
)

func play(policy func(r *rand.Rand, x, y float64) float64) *episode.Batch {
	anywhere := func(r *rand.Rand) []float32 { return []float32{2*r.Float32() - 1, 200*r.Float32() - 100} }
	return experiencetest.World{
		Start: anywhere, Limit: 20,
		Act: func(r *rand.Rand, s []float32) (float32, []float32) {
			return float32(policy(r, float64(s[0]), float64(s[1])/100)), nil
		},
		Step: func(r *rand.Rand, _ []float32, _ float32) ([]float32, episode.End) { return anywhere(r), episode.Open },
	}.Play(50, 1)
}

func find(t *testing.T, batch *episode.Batch, count int) *api.Rules {
	t.Helper()
	set, err := prototype.Find(t.Context(), experiencetest.Load(t, batch), api.RuleOptions{Count: count})
	if err != nil {
		t.Fatal(err)
	}
	return set
}

func TestRulesAreLoggedStatesThatGiveTheReportedFit(t *testing.T) {
	batch := play(func(_ *rand.Rand, x, y float64) float64 { return math.Tanh(3 * x * y) })
	set := find(t, batch, 6)
	for _, rule := range set.Rules {
		s := batch.Segments[rule.Ordinal]
		if !slices.Equal(rule.State, s.States.Row(int(rule.Step))) || rule.Logged[0] != s.Actions.Values[rule.Step] || math.Abs(rule.Action[0]) > 1 {
			t.Errorf("the rule %+v is not of its step", rule)
		}
	}

	// The naive twin acts by the published formula alone.
	var missed, spread, defaults float64
	for _, s := range batch.Segments {
		for step, logged := range s.Actions.Values {
			sum, influences := set.Default[0], 1.0
			for _, rule := range set.Rules {
				squared := 0.0
				for i, value := range s.States.Row(step) {
					squared += math.Pow(float64(value-rule.State[i])/set.Scale.Span[i], 2)
				}
				influence := set.Weight * math.Exp(-set.Sharpness*squared)
				sum, influences = sum+influence*rule.Fitted[0], influences+influence
			}
			missed, spread, defaults = missed+math.Pow(sum/influences-float64(logged), 2), spread+float64(logged*logged), defaults+1/influences
		}
	}
	if r2 := 1 - missed/spread; r2 < 0.9 || math.Abs(r2-*set.HeldOut.R2) > 0.03 || math.Abs(defaults/1000-set.DefaultCoverage) > 0.02 {
		t.Errorf("the twin's R^2 is %v and default coverage %v; reported: %v and %v", r2, defaults/1000, *set.HeldOut.R2, set.DefaultCoverage)
	}
}

func TestNoiseIsNotExplained(t *testing.T) {
	if r2 := *find(t, play(func(r *rand.Rand, _, _ float64) float64 { return r.NormFloat64() }), 10).HeldOut.R2; r2 > 0.01 {
		t.Errorf("the held-out R^2 is %v", r2)
	}
}

func TestDiscreteAndConstantActions(t *testing.T) {
	fit := find(t, play(func(_ *rand.Rand, x, _ float64) float64 { return math.Floor(x) }), 2).HeldOut
	if *fit.Accuracy < 0.95 || *fit.Commonest > 0.6 {
		t.Errorf("the accuracy is %v, and that of the commonest action %v", *fit.Accuracy, *fit.Commonest)
	}
	if fit := find(t, play(func(*rand.Rand, float64, float64) float64 { return 0.3 }), 1).HeldOut; fit.R2 != nil {
		t.Errorf("a constant action has the R^2 %v", *fit.R2)
	}
}
