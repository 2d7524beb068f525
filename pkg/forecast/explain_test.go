package forecast

import (
	"encoding/json"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/spec"
)

func TestAnExplanationNamesTheCauseTheFeaturesAndLikeFailures(t *testing.T) {
	settings := cartSettings(2)
	settings.Actionable = []string{"v"}
	settings.Groups = []spec.Group{{Name: "noise", Features: []string{"noise0", "noise1"}}, {Name: "cart", Features: []string{"x", "v"}}}
	episodes := carts(settings, 300, 1)
	f := fitted(t, settings, episodes, Options{})

	e := explainedOne(t, f, 0.8, 0.03, 0, 0)
	if e.Verdict != api.High || e.RiskByCause["right"] < 0.9**e.Risk || e.Forecast != f.ID() || *e.Doubt <= 0 {
		t.Errorf("a cart that nears the right end got %+v", e)
	}
	if e.Direction[0] <= 0 || e.Direction[1] <= 0 || e.TopFeatures[0].Name != "v" || e.TopFeatures[1].Name != "x" {
		t.Errorf("its direction is %v, with the top features %+v", e.Direction, e.TopFeatures)
	}
	if e.Groups[0].Name != "cart" || e.Groups[0].Share < 0.95 {
		t.Errorf("its groups are %+v", e.Groups)
	}
	ordinals := map[int64]bool{}
	for _, similar := range e.SimilarFailures {
		logged := episodes[similar.Ordinal]
		ordinals[similar.Ordinal] = true
		if x := logged.States.Row(int(similar.Step))[0]; math.Abs(float64(x)-0.8) > 0.15 || similar.Cause != "right" ||
			similar.Episode != logged.Episode || int(similar.Step+similar.StepsLeft) != logged.Steps() {
			t.Errorf("%+v, at x=%v, is no similar failure", similar, x)
		}
	}
	if len(ordinals) != listedFailures {
		t.Errorf("the similar failures are %+v", e.SimilarFailures)
	}

	middle := explained(t, f, statesOf([]float32{0, 0, 0, 0}), ExplainOptions{Cause: "left"})[0]
	if by := middle.DirectionByCause; by["left"][0] >= 0 || by["right"][0] <= 0 || !slices.Equal(middle.Direction, by["left"]) {
		t.Errorf("in the middle, the direction for the left is %v, and those by cause are %v", middle.Direction, by)
	}
	if middle.Verdict != api.Low || middle.SimilarFailures[0].Cause != "left" {
		t.Errorf("the middle got %+v", middle)
	}
	if _, err := f.Explain(t.Context(), statesOf([]float32{0, 0, 0, 0}), ExplainOptions{Cause: "up"}); err == nil || !strings.Contains(err.Error(), `"left"`) {
		t.Errorf("an unknown cause gave %v", err)
	}
}

func TestAStateHasOneAnswerAloneInABatchAndAtEveryHorizon(t *testing.T) {
	withHistory := cartSettings(1)
	withHistory.History = 4
	for name, f := range map[string]*Forecast{
		"networks": fitted(t, withHistory, carts(withHistory, 60, 1), Options{}),
		"chain":    fitted(t, gridSettings, walks(100, 1), Options{Discrete: true}),
	} {
		run := episode.Rows{Width: len(f.Settings.Features)}
		for rng := seeded(2); run.Len() < 2*blockSize+7; {
			run.Values = append(run.Values, float32(rng.IntN(9))/float32(1+rng.IntN(8)))
		}
		options, states := ExplainOptions{Changes: 1}, Consecutive(run, 0)
		risks, all := risksOf(t, f, states), explained(t, f, states, options)
		var tracker Tracker
		for i, e := range all {
			alone := explained(t, f, tracker.Next(run.Slice(i, i+1), f.Info().History), options)[0]
			if diff := cmp.Diff(e, alone); diff != "" || *e.Risk != risks[i] {
				t.Fatalf("%s: state %d has the risks %v and %v, and alone it differs by %s", name, i, *e.Risk, risks[i], diff)
			}
			var byCause float64
			for _, risk := range e.RiskByCause {
				byCause += risk
			}
			if math.Abs(byCause-*e.Risk) > 1e-6 {
				t.Fatalf("%s: the causes %v do not add up to %v", name, e.RiskByCause, *e.Risk)
			}
		}
		before := make([]float64, len(risks))
		for horizon := 1; horizon <= 30; horizon++ {
			within, err := f.RisksWithin(t.Context(), states, horizon)
			if err != nil {
				t.Fatal(err)
			}
			bin := slices.Index(f.Info().Horizons, horizon)
			for i, risk := range within {
				if risk < before[i]-1e-15 || bin >= 0 && all[i].RiskByHorizon[bin] != (api.HorizonRisk{Horizon: horizon, Risk: risk}) {
					t.Fatalf("%s: state %d has %v within %d steps, after %v, and the curve %v", name, i, risk, horizon, before[i], all[i].RiskByHorizon)
				}
			}
			before = within
		}
		if _, err := f.RisksWithin(t.Context(), states, 5000); err == nil {
			t.Errorf("%s: a horizon past the last bin was answered", name)
		}
	}
}

func TestAChangeToHalveTheRiskHalvesIt(t *testing.T) {
	settings := cartSettings(0)
	f := fitted(t, settings, carts(settings, 300, 1), Options{})
	risky, offered := 0, 0
	for _, fresh := range carts(settings, 20, 2) {
		for i, e := range explained(t, f, Consecutive(fresh.States, 0), ExplainOptions{Changes: 1}) {
			if *e.Risk >= negligible && *e.Risk < 0.99 && e.Familiar {
				risky++
			}
			for _, feature := range e.TopFeatures {
				if feature.ToHalve == nil {
					continue
				}
				offered++
				moved := slices.Clone(fresh.States.Row(i))
				moved[slices.Index(settings.Features, feature.Name)] += float32(*feature.ToHalve)
				if there := explainedOne(t, f, moved...); math.Abs(*there.Risk / *e.Risk - 0.5) > halfWithin+1e-3 || !there.Familiar {
					t.Fatalf("a change of %s by %v takes the risk from %v to %v", feature.Name, *feature.ToHalve, *e.Risk, *there.Risk)
				}
			}
		}
	}
	if risky < 50 || offered < risky*9/10 {
		t.Errorf("%d changes were offered for %d risky states", offered, risky)
	}
}

func TestAnUnfamiliarStateIsNeverLow(t *testing.T) {
	settings := cartSettings(30)
	f := fitted(t, settings, carts(settings, 300, 1), Options{})
	flagged, states := 0.0, 0.0
	for _, fresh := range carts(settings, 300, 2) {
		for _, e := range explained(t, f, Consecutive(fresh.States, 0), ExplainOptions{}) {
			states++
			if !e.Familiar {
				flagged++
			}
		}
	}
	if share := flagged / states; share < 0.002 || share > 0.025 {
		t.Errorf("%.2f%% of fresh states are unfamiliar", 100*share)
	}
	for j := range settings.Features {
		for _, wild := range []float32{57, -9999, math.MaxFloat32} {
			state := make([]float32, len(settings.Features))
			state[j] = wild
			e := explainedOne(t, f, state...)
			if _, err := json.Marshal(e); err != nil || e.Familiar || e.Verdict == api.Low || *e.Risk < 0.8*unfamiliarRisk || e.Warning == "" {
				t.Fatalf("feature %d at %v got %+v, and %v", j, wild, e, err)
			}
		}
	}
}

func TestAStateThatMatchesARiskyRuleHasRiskOne(t *testing.T) {
	settings := cartSettings(0)
	settings.Derived = []spec.Derived{{Name: "speed", Expression: "abs(v)"}}
	settings.Causes = []spec.Cause{{Name: "fast", Rule: "speed > 0.04"}}
	f := fitted(t, settings, carts(settings, 100, 1), Options{})
	e := explainedOne(t, f, 0, -0.041)
	if *e.Risk != 1 || e.RiskByCause["fast"] != 1 || e.RiskByHorizon[0].Risk != 1 || len(e.Direction) != 3 || risksOf(t, f, statesOf([]float32{0, 0.05}))[0] != 1 {
		t.Errorf("a fast cart got %+v", e)
	}
}

func TestBadStatesAreRefused(t *testing.T) {
	settings := cartSettings(0)
	settings.History = 2
	f := fitted(t, settings, carts(settings, 20, 1), Options{})
	withPast := func(past ...float32) States {
		return States{statesOf([]float32{0, 0}).Rows, func(int) episode.Rows { return statesOf(past).Rows }}
	}
	nan := float32(math.NaN())
	for name, states := range map[string]States{
		"narrow": statesOf([]float32{0}), "NaN": statesOf([]float32{0, nan}), "narrow past": withPast(0), "NaN in the past": withPast(nan, 0),
	} {
		if _, err := f.Risks(t.Context(), states); err == nil {
			t.Errorf("%s: there was no error", name)
		}
	}
}

func TestAStateIsLowOnlyIfTheMembersAgree(t *testing.T) {
	settings := cartSettings(2)
	f, doubted := fitted(t, settings, carts(settings, 300, 1), Options{}), 0
	for _, fresh := range carts(settings, 30, 2) {
		explanations, err := f.Explain(t.Context(), States{Rows: fresh.States}, ExplainOptions{})
		if err != nil {
			t.Fatal(err)
		}
		for _, e := range explanations {
			if e.Verdict == api.Low && *e.Risk >= 0.01 && *e.Risk+2*(*e.Doubt) >= 0.05 {
				t.Fatalf("a risk of %v with the doubt %v is low", *e.Risk, *e.Doubt)
			}
			if e.Verdict == api.Raised && *e.Risk < 0.05 {
				doubted++
			}
		}
	}
	if doubted == 0 {
		t.Error("no verdict was raised by its doubt")
	}
}
