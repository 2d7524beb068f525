// Package prototype sums up a logged agent as a few rules: IF the state is like
// this logged one, DO that. It fits the mixture of package experts to a log.
//
// Such rules describe an agent. They need not be able to control it.
package prototype

import (
	"cmp"
	"context"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/brink-rl/brink/internal/actions/experience"
	"github.com/brink-rl/brink/internal/engine"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/forecast"
	"github.com/brink-rl/brink/pkg/spec"
)

// Caveat goes with every set of rules.
const Caveat = "Rules fitted to a log describe the agent and need not control it: a small error at each step can lead to states that the log never held."

// Find fits rules to four fifths of a log's episodes, and scores them on the rest.
// There are fewer than were asked for where the log has fewer distinct states.
func Find(ctx context.Context, log *experience.Log, options api.RuleOptions) (*api.Rules, error) {
	options, err := options.WithDefaults()
	if err != nil {
		return nil, err
	}
	if len(log.Episodes) < 2 {
		return nil, experience.Unsuited("rules are scored on episodes that they were not fitted to, and the log has only one. Log more episodes")
	}
	set := &api.Rules{
		Features: log.Features, Actions: log.Space.ActionSpace, Log: log.Extent, Notes: log.Extent.Notes(), Caveat: Caveat,
		Scale: api.Scale{Offset: log.Scale.Offset, Span: log.Scale.Span}, Weight: weight, HeldOut: api.RuleFit{Episodes: max(1, len(log.Episodes)/5)},
	}
	var fitted, held []int
	for i, e := range experience.Sample(len(log.Episodes), len(log.Episodes), options.Seed) {
		rows := &fitted
		if i < set.HeldOut.Episodes {
			rows = &held
		}
		for row := log.Episodes[e].First; row < log.Episodes[e].Last; row++ {
			*rows = append(*rows, row)
		}
	}
	m, err := search(ctx, log, fitted, options)
	if err != nil {
		return nil, err
	}
	describe(set, m)
	score(ctx, &set.HeldOut, m, held)
	return set, ctx.Err()
}

func describe(s *api.Rules, m *mixture) {
	s.Default, s.Sharpness, s.DefaultCoverage = m.mean, m.sharpness, 1
	for k, row := range m.prototypes {
		e := m.log.Episodes[slices.IndexFunc(m.log.Episodes, func(e experience.Episode) bool { return row <= e.Last })]
		s.Rules = append(s.Rules, api.Rule{
			Origin: experience.Origin(e.Episode, row-e.First), State: slices.Clone(m.log.States.Row(row)), Logged: slices.Clone(m.log.Actions.Row(row)),
			Action: m.observed(k), Fitted: m.action(k), Coverage: m.coverage(k),
		})
		s.DefaultCoverage -= s.Rules[k].Coverage
	}
	slices.SortStableFunc(s.Rules, func(a, b api.Rule) int { return cmp.Compare(b.Coverage, a.Coverage) })
}

func score(ctx context.Context, f *api.RuleFit, m *mixture, rows []int) {
	size, steps := m.log.Space.Size, float64(len(rows))
	logged, predicted, mean := make([]float64, size), make([]float64, size), make([]float64, size)
	for _, row := range rows {
		m.log.Encode(logged, row)
		floats.Add(mean, logged)
	}
	for i := range mean {
		mean[i] /= steps
	}
	var missed, spread, right float64
	for _, row := range rows {
		if ctx.Err() != nil {
			return
		}
		m.log.Encode(logged, row)
		m.predict(predicted, row)
		for i, value := range logged {
			missed += (value - predicted[i]) * (value - predicted[i])
			spread += (value - mean[i]) * (value - mean[i])
		}
		right += logged[floats.MaxIdx(predicted)]
	}
	f.Steps = len(rows)
	if spread > 0 {
		f.R2 = new(1 - missed/spread)
	}
	if m.log.Space.Discrete {
		f.Accuracy, f.Commonest = new(right/steps), new(floats.Max(mean))
	}
}

// Explain gives each rule the risk and the direction that a model of the same features has for its state.
func Explain(ctx context.Context, s *api.Rules, m *engine.Explainer) error {
	states := episode.Rows{Width: len(s.Features)}
	for _, rule := range s.Rules {
		states.Values = append(states.Values, rule.State...)
	}
	explanations, err := m.Explain(ctx, forecast.States{Rows: states}, spec.Query{})
	for i, e := range explanations {
		r := &s.Rules[i]
		r.Risk, r.Direction, r.Reason, r.TopFeatures = e.Risk, e.Direction, e.Reason, e.TopFeatures
	}
	s.Horizon, s.DirectionFeatures = m.Settings().Horizon, m.Schema().Features()
	return err
}
