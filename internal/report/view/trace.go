package view

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/brink-rl/brink/internal/engine/ledger"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/episode"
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
	Episode ledger.Episode `json:"episode"`
	// LastStep says when a running episode last had a step. Only a server sets it.
	LastStep  time.Time `json:"last_step_at,omitzero"`
	Objective string    `json:"objective"`
	By        string    `json:"direction_by"`

	// These have an entry for each feature. Order lists the features as a picture
	// does: the actionable ones first, and otherwise as they are logged or, where
	// they are many, the weightiest first and without those that have no weight.
	Features   []string `json:"features"`
	Actionable []bool   `json:"actionable"`
	Order      []int    `json:"order"`

	FirstStep int64    `json:"first_step"`
	Steps     []int64  `json:"steps"`
	Values    []Series `json:"values"`    // by feature
	Direction []Series `json:"direction"` // by feature; none at a step that has a reason
	Actions   []Series `json:"actions"`   // by dimension
	Proposed  []Series `json:"proposed"`  // the same before a guard changed them; empty where none were logged
	Rewards   Series   `json:"rewards"`

	Forecast string        `json:"forecast,omitempty"` // the id of the one that answered
	Risk     Series        `json:"risk"`
	Doubt    Series        `json:"doubt"`
	Hops     Series        `json:"hops"`
	Verdicts []api.Verdict `json:"verdicts"`
	Familiar []bool        `json:"familiar"`
	Reasons  []string      `json:"reasons"`
	Warnings []string      `json:"warnings"`

	// These tables have a row for each name before them. RiskByCause has none unless there are several causes.
	Horizons      []int    `json:"horizons"`
	RiskByHorizon []Series `json:"risk_by_horizon"`
	Causes        []string `json:"causes"`
	RiskByCause   []Series `json:"risk_by_cause"`
	Groups        []string `json:"groups"`
	GroupShares   []Series `json:"group_shares"`

	// HalveBy is the change in the feature HalveWith that would halve the risk.
	HalveWith Series `json:"halve_with"`
	HalveBy   Series `json:"halve_by"`
	// Similar lists the failures that each step resembles, as their episode's
	// ordinal, their step, the steps left, and their place in Causes. Names has those episodes' names.
	Similar [][][4]int64     `json:"similar"`
	Names   map[int64]string `json:"names"`

	// Sweeps are set only for a report.
	Sweeps []Sweep `json:"sweeps,omitempty"`

	logged episode.Rows // the state at each step
}

// Traces explains windows, and calls each with them in order. It skips one of which the log holds no step.
func (s Subject) Traces(ctx context.Context, windows []Window, query spec.Query, each func(*Trace) error) error {
	excerpts := make([]*excerpt, len(windows))
	for i, w := range windows {
		excerpts[i] = &excerpt{Episode: w.Episode, wanted: stepsBetween(w.From, w.Through, maxTraceSteps)}
	}
	if err := s.gather(ctx, excerpts, query); err != nil {
		return err
	}
	for _, e := range excerpts {
		if len(e.steps) == 0 {
			continue
		}
		trace := s.newTrace(e, query)
		for i, explanation := range e.explanations {
			trace.add(i, explanation)
		}
		trace.orderFeatures()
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
		Features: s.Schema.Features(), FirstStep: e.steps[0], Steps: e.steps, Rewards: e.rewards, Actions: byDimension(e.actions), Proposed: byDimension(e.proposed),
		HalveWith: blank(n), HalveBy: blank(n), Names: map[int64]string{}, Doubt: blank(n), logged: e.rows(),
	}
	t.addTables(e.explanations[0], s.Schema.Groups())
	states := s.Schema.Extend(t.logged)
	for f := range t.Features {
		values := make(Series, n)
		for i := range values {
			values[i] = states.Row(i)[f]
		}
		t.Values, t.Direction = append(t.Values, values), append(t.Direction, blank(n))
		t.Actionable = append(t.Actionable, s.Schema.Actionable(f))
	}
	return t
}

// byDimension turns the action of each step, which may be nil, into a series for each of its values.
func byDimension(actions [][]float32) []Series {
	all := []Series{}
	for i, action := range actions {
		for d, value := range action {
			if d == len(all) {
				all = append(all, blank(len(actions)))
			}
			all[d][i] = value
		}
	}
	return all
}

// addTables adds the empty tables for explanations like the given one.
func (t *Trace) addTables(like api.Explanation, groups []spec.Group) {
	table := func(rows int) []Series {
		all := make([]Series, rows)
		for i := range all {
			all[i] = blank(len(t.Steps))
		}
		return all
	}
	t.Forecast, t.Horizons, t.Groups = like.Forecast, []int{}, []string{}
	for _, point := range like.RiskByHorizon {
		t.Horizons = append(t.Horizons, point.Horizon)
	}
	for _, group := range groups {
		t.Groups = append(t.Groups, group.Name)
	}
	t.Causes = append([]string{}, slices.Sorted(maps.Keys(like.RiskByCause))...)
	t.RiskByHorizon, t.RiskByCause, t.GroupShares = table(len(t.Horizons)), table(0), table(len(t.Groups))
	if len(t.Causes) > 1 {
		t.RiskByCause = table(len(t.Causes))
	}
}

func (t *Trace) add(i int, e api.Explanation) {
	t.Risk, t.Hops = append(t.Risk, float32(riskOf(e))), append(t.Hops, float32(hopsOf(e)))
	t.Verdicts, t.Familiar = append(t.Verdicts, e.Verdict), append(t.Familiar, e.Familiar)
	t.Reasons, t.Warnings = append(t.Reasons, e.Reason), append(t.Warnings, e.Warning)
	for f, weight := range e.Direction {
		t.Direction[f][i] = round(weight, 2)
	}
	if e.Doubt != nil {
		t.Doubt[i] = round(*e.Doubt, 3)
	}
	for k, point := range e.RiskByHorizon[:min(len(e.RiskByHorizon), len(t.Horizons))] {
		t.RiskByHorizon[k][i] = shortRisk(point.Risk)
	}
	for k, row := range t.RiskByCause {
		row[i] = shortRisk(e.RiskByCause[t.Causes[k]])
	}
	for _, group := range e.Groups {
		if k := slices.Index(t.Groups, group.Name); k >= 0 {
			t.GroupShares[k][i] = shortRisk(group.Share)
		}
	}
	if at := slices.IndexFunc(e.TopFeatures, func(f api.Feature) bool { return f.ToHalve != nil }); at >= 0 {
		f := e.TopFeatures[at]
		t.HalveWith[i], t.HalveBy[i] = float32(slices.Index(t.Features, f.Name)), significant(*f.ToHalve)
	}
	similar := make([][4]int64, len(e.SimilarFailures))
	for k, failure := range e.SimilarFailures {
		similar[k], t.Names[failure.Ordinal] = [4]int64{failure.Ordinal, failure.Step, failure.StepsLeft, int64(slices.Index(t.Causes, failure.Cause))}, failure.Episode
	}
	t.Similar = append(t.Similar, similar)
}

// orderFeatures sets Order. A step weighs by its risk: where nothing threatens, a direction says little.
func (t *Trace) orderFeatures() {
	const few = 16
	weights := make([]float64, len(t.Features))
	for f, row := range t.Direction {
		t.Order = append(t.Order, f)
		for i, weight := range row {
			if part := math.Abs(float64(weight * t.Risk[i])); len(t.Features) > few && !math.IsNaN(part) {
				weights[f] += part
			}
		}
		if t.Actionable[f] {
			weights[f] += float64(len(row) + 1)
		}
	}
	slices.SortStableFunc(t.Order, func(a, b int) int { return cmp.Compare(weights[b], weights[a]) })
	if weighty := slices.IndexFunc(t.Order, func(f int) bool { return weights[f] == 0 }); weighty >= 0 {
		t.Order = t.Order[:max(weighty, min(few, len(t.Order)))]
	}
}
