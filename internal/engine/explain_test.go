package engine_test

import (
	"context"
	"errors"
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/brink-rl/brink/internal/engine"
	"github.com/brink-rl/brink/internal/testkit/drift"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/forecast"
	"github.com/brink-rl/brink/pkg/spec"
)

func explain(m *engine.Explainer, query spec.Query, state ...float32) api.Explanation {
	return must(m.Explain(context.Background(), forecast.States{Rows: episode.Rows{Width: len(state), Values: state}}, query))[0]
}

func TestAnAnswerCarriesItsEvidence(t *testing.T) {
	episodes := drift.Episodes(7, 600)
	settings := fixed
	settings.Actionable = []string{"y"}
	m := build(settings, drift.Batches(worker, episodes, 1000)...)
	e := explain(m, spec.Query{}, 0.85, 0)
	if e.Verdict != api.High || !e.Familiar || e.Direction[0] != 1 || math.Abs(e.Direction[1]) > 0.5 {
		t.Fatalf("got %+v", e)
	}

	y, x := e.TopFeatures[0], e.TopFeatures[1]
	if y.Name != "y" || !y.Actionable || x.Name != "x" || x.Value != 0.85 {
		t.Errorf("the top features are %+v", e.TopFeatures)
	}
	if moved := explain(m, spec.Query{}, 0.85+float32(*x.ToHalve), 0); math.Abs(*moved.Risk / *e.Risk - 0.5) > 0.1 {
		t.Errorf("moving x by %v takes the risk from %v to %v", *x.ToHalve, *e.Risk, *moved.Risk)
	}

	if len(e.SimilarFailures) != 3 {
		t.Fatalf("the similar failures are %+v", e.SimilarFailures)
	}
	for _, f := range e.SimilarFailures {
		logged := episodes[must(strconv.Atoi(f.Episode))]
		state := logged.States.Row(int(f.Step))
		if logged.End != episode.Fatal || f.Step+f.StepsLeft != int64(logged.Steps()) || math.Hypot(float64(state[0])-0.85, float64(state[1])) > 0.2 {
			t.Errorf("%+v is the state %v of an episode that ends %v after %d steps", f, state, logged.End, logged.Steps())
		}
	}

	far := explain(m, spec.Query{}, -0.5, 0)
	if nodes := far.Path.Nodes; len(nodes) != *far.HopsToRisk+1 || nodes[0] != far.Node || !m.Labels().Risky(nodes[len(nodes)-1]) || far.Path.End[0] < 0.9 {
		t.Errorf("the path of %d hops is %+v", *far.HopsToRisk, far.Path)
	}
}

func TestIgnoranceIsNeverReportedAsSafe(t *testing.T) {
	episodes := drift.Episodes(8, 100)
	e := explain(build(fixed, drift.Batches(worker, episodes, 1000)...), spec.Query{}, -40, 0)
	if e.Familiar || e.Warning == "" || e.Verdict == api.Low || *e.Risk < 0.05 {
		t.Errorf("a state far from the log gave risk %v in %+v", *e.Risk, e)
	}

	episodes = slices.DeleteFunc(episodes, func(s episode.Segment) bool { return s.End == episode.Fatal })
	e = explain(build(fixed, drift.Batches(worker, episodes, 1000)...), spec.Query{}, 0, 0)
	if e.Risk != nil || e.Verdict != api.Unknown || e.Direction != nil || !strings.Contains(e.Reason, "no failure") {
		t.Errorf("a model without failures gave %+v", e)
	}

	if _, err := build(fixed).Explain(t.Context(), forecast.States{Rows: probes}, spec.Query{}); !errors.Is(err, engine.ErrEmpty) {
		t.Errorf("an empty model gave %v", err)
	}
}

func TestOtherObjectivesAndDefinitionsOfRisk(t *testing.T) {
	batches := drift.Batches(worker, drift.Episodes(9, 300), 1000)
	m := build(fixed, batches...)
	for _, direction := range []string{spec.ByForecast, spec.ByReachable} {
		for objective, feature := range map[string]int{"reward": 1, "cost": 1, spec.ObjectiveGraded: 0, spec.ObjectiveRisk: 0} {
			if e := explain(m, spec.Query{Objective: objective, Direction: direction}, 0.8, 0.75); e.Direction[feature] != 1 {
				t.Errorf("%s by %s has the direction %v", objective, direction, e.Direction)
			}
		}
	}
	if _, err := m.Explain(t.Context(), forecast.States{Rows: probes}, spec.Query{Objective: "heat"}); err == nil || !strings.Contains(err.Error(), `"cost"`) {
		t.Errorf("an unknown objective gave %v", err)
	}

	for _, rule := range []string{"y > 0.8", "cost > 0"} {
		settings := fixed
		settings.Risky = rule
		risky := build(settings, batches...)
		if e := explain(risky, spec.Query{}, -0.3, 0.7); *e.Risk < 0.4 || e.Direction[1] != 1 || risky.Summary().Transitions != m.Summary().Transitions {
			t.Errorf("%s gave risk %v and direction %v", rule, *e.Risk, e.Direction)
		}
	}
}

func TestAConstantFeatureGetsNoWeight(t *testing.T) {
	settings := spec.Settings{Features: drift.Features, Derived: []spec.Derived{{Name: "gravity", Expression: "9.81"}}}
	m := build(settings, drift.Batches(worker, drift.Episodes(10, 100), 1000)...)
	for _, query := range []spec.Query{{}, {Direction: spec.ByReachable}, {Objective: "reward"}} {
		if e := explain(m, query, 0.97, 0); len(e.Direction) != 3 || e.Direction[2] != 0 {
			t.Errorf("%+v gave %v", query, e.Direction)
		}
	}
}

func TestThePapersDirectionSaysWhyThereIsNone(t *testing.T) {
	line := episode.Segment{Episode: "e", States: episode.Rows{Width: 1, Values: []float32{0, 1, 0, 2, 3, 4}}, End: episode.Fatal}
	m := build(spec.Settings{Features: []string{"x"}, Epsilon: spec.FixedEpsilon(0), Direction: spec.ByReachable}, drift.Batches(worker, []episode.Segment{line}, 10)...)
	for state, want := range map[float32]string{1: "no node within 1 edge is risky", 2: "every node within 1 edge is risky", 0: ""} {
		if e := explain(m, spec.Query{Depth: 1}, state); e.Reason != want || (e.Direction == nil) != (want != "") {
			t.Errorf("state %v has direction %v, because %q", state, e.Direction, e.Reason)
		}
	}
}

func TestRandomWalksTeachWhatTheLogDid(t *testing.T) {
	m := build(spec.Settings{Features: drift.Features}, drift.Batches(worker, drift.Episodes(11, 300), 1000)...)
	walked := m.WithForecast(must(forecast.Fit(t.Context(), m.Settings(), m.RandomWalks(30_000), forecast.Options{})), "")
	for _, x := range []float32{-0.5, 0.4, 0.7, 0.9} {
		if got, want := *explain(walked, spec.Query{}, x, 0).Risk, *explain(m, spec.Query{}, x, 0).Risk; math.Abs(got-want) > 0.15 {
			t.Errorf("at x = %v the walks give a risk of %.2f, and the log %.2f", x, got, want)
		}
	}
}
