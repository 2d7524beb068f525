package view

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/brink-rl/brink/internal/engine"
	"github.com/brink-rl/brink/internal/engine/ledger"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/spec"
)

// A trace holds at most so many steps, and so many values over all features.
const maxTraceSteps, maxTraceValues = 5000, 500_000

// A Window is the steps of an episode from From through Through.
type Window struct {
	Episode       ledger.Episode
	From, Through int64
}

// WindowAt returns the longest window that a trace can hold around a step. Windows are counted back from the episode's end.
func (s Subject) WindowAt(e ledger.Episode, step int64) Window {
	size := int64(min(maxTraceSteps, max(maxTraceValues/len(s.Schema.Features()), 2)))
	first := min(e.FirstStep, e.LastStep)
	through := e.LastStep - (e.LastStep-min(max(step, first), e.LastStep))/size*size
	return Window{e, max(first, through-size+1), through}
}

// A Trace is a window of an episode, explained. Its slices have an entry for each of Steps.
type Trace struct {
	Episode   ledger.Episode `json:"episode"`
	Objective string         `json:"objective"`
	By        string         `json:"direction_by"`

	// These have an entry for each feature. Order lists the features as a picture
	// does: the actionable ones first, and otherwise as they are logged.
	Features   []string `json:"features"`
	Actionable []bool   `json:"actionable"`
	Order      []int    `json:"order"`

	FirstStep int64    `json:"first_step"`
	Steps     []int64  `json:"steps"`
	Values    []Series `json:"values"`    // by feature
	Direction []Series `json:"direction"` // by feature; none at a step that has a reason
	Actions   []Series `json:"actions"`   // by dimension
	Rewards   Series   `json:"rewards"`

	Risk     Series        `json:"risk"`
	Hops     Series        `json:"hops"`
	Verdicts []api.Verdict `json:"verdicts"`
	Familiar []bool        `json:"familiar"`
	Reasons  []string      `json:"reasons"`
	Warnings []string      `json:"warnings"`

	// HalveBy is the change in the feature HalveWith that would halve the risk.
	HalveWith Series `json:"halve_with"`
	HalveBy   Series `json:"halve_by"`
	// Similar lists the failures that each step resembles, as their episode's
	// ordinal, their step, and the steps left. Names has those episodes' names.
	Similar [][][3]int64     `json:"similar"`
	Names   map[int64]string `json:"names"`

	// Steepness times the direction is the slope of the logit of risk for a unit
	// of each scaled feature. Only Portable sets it.
	Steepness Series `json:"steepness,omitempty"`

	steepness Series
}

// Traces explains windows, and calls each with them in order. It skips one of which the log holds no step.
func (s Subject) Traces(ctx context.Context, windows []Window, query spec.Query, each func(*Trace) error) error {
	excerpts := make([]*excerpt, len(windows))
	for i, w := range windows {
		excerpts[i] = &excerpt{Episode: w.Episode, steps: stepsBetween(w.From, w.Through, maxTraceSteps)}
	}
	if err := s.gather(ctx, excerpts); err != nil {
		return err
	}
	for _, e := range excerpts {
		if len(e.steps) == 0 {
			continue
		}
		trace := s.newTrace(e, query)
		explanations, err := s.explain(ctx, e.rows(), query, 1)
		if err != nil {
			return err
		}
		for i, explanation := range explanations {
			trace.add(i, explanation)
		}
		if err := each(trace); err != nil {
			return err
		}
	}
	return nil
}

func (s Subject) newTrace(e *excerpt, query spec.Query) *Trace {
	n, settings := len(e.steps), s.Schema.Settings()
	t := &Trace{
		Episode: e.Episode, Objective: cmp.Or(query.Objective, spec.ObjectiveRisk), By: cmp.Or(query.Direction, settings.Direction),
		Features: s.Schema.Features(), FirstStep: e.steps[0], Steps: e.steps, Rewards: e.rewards, Actions: []Series{},
		HalveWith: blank(n), HalveBy: blank(n), Names: map[int64]string{}, steepness: blank(n),
	}
	states := s.Schema.Extend(e.rows())
	var others []int
	for f, name := range t.Features {
		values := make(Series, n)
		for i := range values {
			values[i] = states.Row(i)[f]
		}
		t.Values, t.Direction = append(t.Values, values), append(t.Direction, blank(n))
		if t.Actionable = append(t.Actionable, slices.Contains(settings.Actionable, name)); t.Actionable[f] {
			t.Order = append(t.Order, f)
		} else {
			others = append(others, f)
		}
	}
	t.Order = append(t.Order, others...)
	for i, action := range e.actions {
		for d, value := range action {
			if d == len(t.Actions) {
				t.Actions = append(t.Actions, blank(n))
			}
			t.Actions[d][i] = value
		}
	}
	return t
}

func (t *Trace) add(i int, e api.Explanation) {
	t.Risk, t.Hops = append(t.Risk, float32(riskOf(e))), append(t.Hops, float32(hopsOf(e)))
	t.Verdicts, t.Familiar = append(t.Verdicts, e.Verdict), append(t.Familiar, e.Familiar)
	t.Reasons, t.Warnings = append(t.Reasons, e.Reason), append(t.Warnings, e.Warning)
	for f, weight := range e.Direction {
		t.Direction[f][i] = round(weight, 2)
	}
	if e.Reason == "" {
		t.steepness[i] = significant(e.Steepness)
	}
	for _, f := range firstChange(e.TopFeatures) {
		t.HalveWith[i], t.HalveBy[i] = float32(slices.Index(t.Features, f.Name)), significant(*f.ToHalve)
	}
	similar := make([][3]int64, len(e.SimilarFailures))
	for k, failure := range e.SimilarFailures {
		similar[k], t.Names[failure.Ordinal] = [3]int64{failure.Ordinal, failure.Step, failure.StepsLeft}, failure.Episode
	}
	t.Similar = append(t.Similar, similar)
}

// Portable readies the trace for a reader who lacks the model: it adds the
// steepness where the direction is the forecast's own slope, and rounds the values.
func (t *Trace) Portable(m *engine.Explainer) {
	if t.Objective == spec.ObjectiveRisk && t.By == spec.ByForecast && !m.Graph().Discrete() {
		t.Steepness = t.steepness
	}
	for f, values := range t.Values {
		places := placesFor(m.Scale().Span[f])
		for i, value := range values {
			values[i] = round(float64(value), places)
		}
	}
	for _, values := range append([]Series{t.Rewards}, t.Actions...) {
		for i, value := range values {
			if v := float64(value); !math.IsNaN(v) && v != math.Trunc(v) {
				values[i] = significant(v)
			}
		}
	}
	for i, risk := range t.Risk {
		// The digits that matter are those of the distance from the nearer certainty.
		if r := float64(risk); r < 0.5 {
			t.Risk[i] = significant(r)
		} else if r < 1 {
			t.Risk[i] = 1 - significant(1-r)
		}
	}
}
