package view

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/brink-rl/brink/internal/engine"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/forecast"
)

const (
	sweptFeatures = 8  // at each step: the actionable ones, and then the weightiest
	sweepReach    = 10 // values on each side of the logged one, about a tenth of a scaled unit apart
)

// A Sweep holds the model's answers for a logged state as one feature takes other values.
type Sweep struct {
	Step     int64         `json:"step"`
	Feature  int           `json:"feature"`
	Values   Series        `json:"values"` // rising; the middle one is the trace's
	Risk     Series        `json:"risk"`
	Verdicts []api.Verdict `json:"verdicts"`
	Warnings []string      `json:"warnings"`
}

// MakePortable readies a trace for a reader who lacks the model. It rounds the
// values, and adds sweeps at the steps where the risk rises.
func (s Subject) MakePortable(ctx context.Context, t *Trace) error {
	var spans []float64
	if err := s.Read(func(m *engine.Explainer) error { spans = m.Scale().Span; return nil }); err != nil {
		return err
	}
	t.roundValues(spans)
	history := s.Schema.Settings().History
	for _, i := range t.risingSteps() {
		past, whole := t.past(i, history)
		if !whole {
			continue
		}
		for _, f := range t.weightiest(i) {
			if err := s.addSweep(ctx, t, i, f, spans[f], past); err != nil {
				return err
			}
		}
	}
	return nil
}

func (t *Trace) roundValues(spans []float64) {
	for f, values := range t.Values {
		places := placesFor(spans[f])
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
		t.Risk[i] = shortRisk(float64(risk))
	}
}

// risingSteps returns the indices at which the risk first reaches each of some levels, or else its peak.
func (t *Trace) risingSteps() []int {
	peak := slices.Max(t.Risk)
	var indices []int
	for _, level := range []float32{0.05, 0.2, 0.5} {
		if i := slices.IndexFunc(t.Risk, func(risk float32) bool { return risk >= min(level, peak) }); i >= 0 {
			indices = append(indices, i)
		}
	}
	return slices.Compact(indices)
}

// past returns the states that a forecast with the given history sees before
// index i, and false if the trace may lack some of them.
func (t *Trace) past(i, history int) (episode.Rows, bool) {
	first := i
	for first > 0 && i-first < history && t.Steps[first-1] == t.Steps[first]-1 {
		first--
	}
	return t.logged.Slice(first, i), i-first == history || first > 0 || t.Steps[0] == t.Episode.FirstStep
}

// weightiest returns the logged features to sweep at index i.
func (t *Trace) weightiest(i int) []int {
	weight := func(f int) float64 {
		if t.Actionable[f] {
			return 2
		}
		return math.Abs(float64(t.Direction[f][i]))
	}
	features := slices.DeleteFunc(slices.Clone(t.Order), func(f int) bool { return f >= t.logged.Width })
	slices.SortStableFunc(features, func(a, b int) int { return cmp.Compare(weight(b), weight(a)) })
	return features[:min(sweptFeatures, len(features))]
}

// addSweep adds none where a derived feature has no value at one of the states.
func (s Subject) addSweep(ctx context.Context, t *Trace, i, f int, span float64, past episode.Rows) error {
	sweep := Sweep{Step: t.Steps[i], Feature: f}
	states := forecast.States{Rows: episode.Rows{Width: t.logged.Width}, Past: func(int) episode.Rows { return past }}
	stride, reach := span/sweepReach, sweepReach
	if !slices.ContainsFunc(t.Values[f], func(v float32) bool { return float64(v) != math.Trunc(float64(v)) }) {
		// Whole numbers stay whole.
		stride = max(math.Round(stride), 1)
		reach = min(reach, int(math.Ceil(span/stride)))
	}
	sweep.Values, states.Values = make(Series, 2*reach+1), slices.Repeat(t.logged.Row(i), 2*reach+1)
	for k := range sweep.Values {
		sweep.Values[k] = round(float64(t.Values[f][i])+float64(k-reach)*stride, placesFor(span))
		states.Row(k)[f] = sweep.Values[k]
	}
	if valid := s.Schema.CheckStates(states.Rows) == nil; !valid {
		return nil
	}
	var explanations []api.Explanation
	err := s.Read(func(m *engine.Explainer) (err error) {
		explanations, err = m.Predict(ctx, states, forecast.ExplainOptions{RisksOnly: true})
		return err
	})
	for _, e := range explanations {
		sweep.Risk = append(sweep.Risk, shortRisk(riskOf(e)))
		sweep.Verdicts = append(sweep.Verdicts, e.Verdict)
		sweep.Warnings = append(sweep.Warnings, e.Warning)
	}
	t.Sweeps = append(t.Sweeps, sweep)
	return err
}
