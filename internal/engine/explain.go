package engine

import (
	"cmp"
	"errors"
	"math"

	"gonum.org/v1/gonum/floats"

	"github.com/brink-rl/brink/internal/engine/localfit"
	"github.com/brink-rl/brink/internal/kernel/parallel"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/spec"
)

// ErrEmpty is returned for a query to a model that has learned no state yet.
var ErrEmpty = errors.New("the model has learned no transitions yet")

const (
	noFailureSeen  = "the model has seen no failure, so it knows nothing of risk"
	noOutcomeKnown = "no outcome is known near this state"
)

// Explain explains each state, given as it is logged, using all cores. The
// labels must be up to date. An error other than ErrEmpty is the query's fault.
func (m *Model) Explain(states episode.Rows, query spec.Query) ([]api.Explanation, error) {
	return m.ExplainBriefly(states, query, math.MaxInt)
}

// ExplainBriefly is Explain, but stops seeking ToHalve once so many of a state's
// top features have one. Near a failure that search is most of the work.
func (m *Model) ExplainBriefly(states episode.Rows, query spec.Query, changes int) ([]api.Explanation, error) {
	query = m.schema.WithDefaults(query)
	if err := cmp.Or(m.schema.CheckStates(states), m.schema.CheckQuery(query)); err != nil {
		return nil, err
	}
	if m.graph.Len() == 0 {
		return nil, ErrEmpty
	}
	states = m.schema.Extend(states)
	explanations := make([]api.Explanation, states.Len())
	parallel.For(len(explanations), 8, func(i int) { explanations[i] = m.explain(states.Row(i), query, changes) })
	return explanations, nil
}

// explain explains one state that has its derived features.
func (m *Model) explain(state []float32, query spec.Query, changes int) api.Explanation {
	z := m.Scale().Append(nil, state)
	estimate := m.forecaster.At(z)
	node := estimate.Nearest.ID
	e := api.Explanation{
		Node:            node,
		Distance:        math.Sqrt(estimate.Nearest.Squared),
		Familiar:        estimate.Familiar,
		FamiliarWithin:  m.forecaster.FamiliarWithin(),
		SimilarFailures: m.similarFailures(z, estimate.Similar),
		Risky:           m.labels.Risky(node),
		GradedRisk:      m.labels.Graded(node),
		Steepness:       floats.Norm(estimate.Slope, math.Inf(1)),
		Version:         m.counts.version,
	}
	if hops, ok := m.labels.Hops(node); ok {
		e.HopsToRisk, e.Path = &hops, m.pathToRisk(node)
	}
	m.judge(&e, state, estimate)
	found := m.findDirection(z, estimate, query)
	e.Direction, e.Reason, e.Reachable = found.normalised(), found.reason, found.reachable
	e.TopFeatures = m.topFeatures(state, e.Direction, func(feature int) (float64, bool) {
		// The forecast's changes say nothing of a risk that the user's rule has set.
		if changes == 0 || query.Objective != spec.ObjectiveRisk || e.Risk == nil || *e.Risk != estimate.Risk {
			return 0, false
		}
		change, found := m.forecaster.ToHalve(z, estimate, feature)
		if found {
			changes--
		}
		return change, found
	})
	return e
}

// judge sets the risk, the verdict and the warning.
func (m *Model) judge(e *api.Explanation, state []float32, estimate localfit.Estimate) {
	risk := estimate.Risk
	switch _, failed := m.schema.FailureOf(state); {
	case failed:
		risk = 1
	case !estimate.Known:
		e.Verdict, e.Warning = api.Unknown, m.whyUnknown()
		return
	case !e.Familiar:
		e.Warning = "the log holds nothing like this state, so its risk is a guess"
	}
	switch e.Risk = &risk; {
	case risk >= 0.5:
		e.Verdict = api.High
	case !e.Familiar:
		e.Verdict = api.Unfamiliar
	case risk >= 0.05:
		e.Verdict = api.Raised
	default:
		e.Verdict = api.Low
	}
}

func (m *Model) whyUnknown() string {
	if m.graph.Failures() == 0 {
		return noFailureSeen
	}
	return noOutcomeKnown
}
