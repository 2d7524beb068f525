// Package prototype sums up a logged agent as a few rules: IF the state is like
// this logged one, DO that. It fits the mixture of package experts to a log.
//
// Such rules describe an agent. They need not be able to control it.
package prototype

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/brink-rl/brink/internal/actions/experience"
	"github.com/brink-rl/brink/internal/engine"
	"github.com/brink-rl/brink/internal/engine/stategraph"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/spec"
)

// The default and the greatest number of rules.
const (
	DefaultCount = 10
	MaxCount     = 100
)

// Caveat goes with every set of rules.
const Caveat = "Rules fitted to a log describe the agent and need not control it: a small error at each step can lead to states that the log never held."

// Options say which rules to fit. A zero field takes its default.
type Options struct {
	Count int `json:"count,omitempty"`
	// Seed decides which episodes are held out, and the course of the search.
	Seed uint64 `json:"seed,omitempty"`
}

// WithDefaults returns the options with their defaults, or their first fault.
func (o Options) WithDefaults() (Options, error) {
	if o.Count = cmp.Or(o.Count, DefaultCount); o.Count < 1 || o.Count > MaxCount {
		return o, fmt.Errorf("count must be between 1 and %d, not %d", MaxCount, o.Count)
	}
	return o, nil
}

// A Set is a log's rules. In a state at the scaled distance d from its prototype
// a rule has the say Weight * exp(-Sharpness * d^2), and Default has the say 1.
// The set's action is the mean of theirs, weighted by their say.
type Set struct {
	Features []string          `json:"features"`
	Actions  experience.Space  `json:"actions"`
	Log      experience.Extent `json:"log"`
	Notes    []string          `json:"notes"`
	Caveat   string            `json:"caveat"`

	Rules []Rule `json:"rules"` // those that cover most come first
	// Default is the agent's mean action, and DefaultCoverage its mean share of the say.
	Default         []float64 `json:"default_action"`
	DefaultCoverage float64   `json:"default_coverage"`

	Scale     stategraph.Scale `json:"scale"`
	Sharpness float64          `json:"sharpness"`
	Weight    float64          `json:"weight"`

	HeldOut Fit `json:"held_out"`
	// Horizon and DirectionFeatures are those of the model that gave the risks and directions.
	Horizon           int      `json:"horizon"`
	DirectionFeatures []string `json:"direction_features"`
}

// A Rule is a logged state with what the agent does in states like it.
type Rule struct {
	experience.Origin
	State []float32 `json:"state"`
	// Action is fitted, within the logged range. For discrete actions it has a probability for each.
	Action []float64 `json:"action"`
	// Logged is what the agent did at that very step.
	Logged []float32 `json:"logged_action"`
	// Coverage is the rule's mean share of the say.
	Coverage float64 `json:"coverage"`

	// These are the state's, as in a api.Explanation.
	Risk        *float64      `json:"risk"`
	Direction   []float64     `json:"direction"`
	Reason      string        `json:"reason,omitempty"`
	TopFeatures []api.Feature `json:"top_features"`
}

// A Fit says how well the rules give the actions of episodes that they were not fitted to.
type Fit struct {
	Episodes int `json:"episodes"`
	Steps    int `json:"steps"`
	// R2 is the share of the actions' total variance that the rules explain. It is nil if there is none.
	R2 *float64 `json:"r2"`
	// Accuracy is how often the likeliest discrete action was the logged one,
	// and Commonest how often the commonest was. Both are nil for continuous actions.
	Accuracy  *float64 `json:"accuracy"`
	Commonest *float64 `json:"commonest_accuracy"`
}

// Find fits rules to four fifths of a log's episodes, and scores them on the rest.
// There are fewer than were asked for where the log has fewer distinct states.
func Find(ctx context.Context, log *experience.Log, options Options) (*Set, error) {
	options, err := options.WithDefaults()
	if err != nil {
		return nil, err
	}
	if len(log.Episodes) < 2 {
		return nil, experience.Unsuited("rules are scored on episodes that they were not fitted to, and the log has only one. Log more episodes")
	}
	set := &Set{
		Features: log.Features, Actions: log.Space, Log: log.Extent, Notes: log.Extent.Notes(), Caveat: Caveat,
		Scale: log.Scale, Weight: weight, HeldOut: Fit{Episodes: max(1, len(log.Episodes)/5)},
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
	set.describe(m)
	set.HeldOut.score(m, held)
	return set, nil
}

func (s *Set) describe(m *mixture) {
	s.Default, s.Sharpness, s.DefaultCoverage = m.mean, m.sharpness, 1
	for k, row := range m.prototypes {
		e := m.log.Episodes[slices.IndexFunc(m.log.Episodes, func(e experience.Episode) bool { return row <= e.Last })]
		s.Rules = append(s.Rules, Rule{
			Origin: e.At(row), State: slices.Clone(m.log.States.Row(row)), Logged: slices.Clone(m.log.Actions.Row(row)),
			Action: m.action(k), Coverage: m.coverage(k),
		})
		s.DefaultCoverage -= s.Rules[k].Coverage
	}
	slices.SortStableFunc(s.Rules, func(a, b Rule) int { return cmp.Compare(b.Coverage, a.Coverage) })
}

func (f *Fit) score(m *mixture, rows []int) {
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
		m.log.Encode(logged, row)
		m.predict(predicted, row)
		for i, value := range logged {
			missed += (value - predicted[i]) * (value - predicted[i])
			spread += (value - mean[i]) * (value - mean[i])
		}
		right += logged[floats.MaxIdx(predicted)]
	}
	if f.Steps = len(rows); spread > 0 {
		f.R2 = new(1 - missed/spread)
	}
	if m.log.Space.Discrete {
		f.Accuracy, f.Commonest = new(right/steps), new(floats.Max(mean))
	}
}

// Explain gives each rule the risk and the direction that a model of the same features has for its state.
func (s *Set) Explain(m *engine.Model) error {
	states := episode.Rows{Width: len(s.Features)}
	for _, rule := range s.Rules {
		states.Values = append(states.Values, rule.State...)
	}
	explanations, err := m.Explain(states, spec.Query{})
	for i, e := range explanations {
		r := &s.Rules[i]
		r.Risk, r.Direction, r.Reason, r.TopFeatures = e.Risk, e.Direction, e.Reason, e.TopFeatures
	}
	s.Horizon, s.DirectionFeatures = m.Settings().Horizon, m.Schema().Features()
	return err
}
