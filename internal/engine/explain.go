package engine

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"

	"github.com/brink-rl/brink/internal/engine/stategraph"
	"github.com/brink-rl/brink/internal/kernel/parallel"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/forecast"
	"github.com/brink-rl/brink/pkg/spec"
)

// ErrEmpty is returned for a query to a model that has learned no state yet.
var ErrEmpty = errors.New("the model has learned no transitions yet")

// A Predictor is all that answers and alerts need of a forecast. It never changes, and knows nothing of fitting.
type Predictor interface {
	Info() api.Forecast
	Risks(context.Context, forecast.States) ([]float64, error)
	Assess(context.Context, forecast.States) (risks []float64, familiar []bool, err error)
	RisksWithin(ctx context.Context, states forecast.States, horizon int) ([]float64, error)
	Excesses(state []float32) []float32
	Explain(context.Context, forecast.States, forecast.ExplainOptions) ([]api.Explanation, error)
}

// An Explainer answers queries, and changes nothing. The forecast gives the
// risk and its reasons, and the labelled graph gives the paper's figures.
type Explainer struct {
	*Replica
	Forecast Predictor // nil while there is none
	// Note says why there is no forecast, or else what is amiss with it. It may be empty.
	Note string
}

func (e *Explainer) whyUnknown() string {
	if e.graph.Failures() == 0 {
		return forecast.ErrNoFailure.Error()
	}
	return cmp.Or(e.Note, "the model's first forecast has not been fitted yet")
}

// Explain explains each state, given as it is logged, using all cores. An error
// other than ErrEmpty or that of ctx is the query's fault.
func (e *Explainer) Explain(ctx context.Context, states forecast.States, query spec.Query) ([]api.Explanation, error) {
	return e.ExplainBriefly(ctx, states, query, Brief{Changes: math.MaxInt})
}

// Brief says what to leave out of an explanation.
type Brief struct {
	// Changes stops the search for a change that halves the risk once so many of
	// a state's top features have one. Near a failure that search is most of the work.
	Changes                   int
	NoPath, NoSimilarFailures bool
}

// ExplainBriefly is Explain without what its caller has no use for.
func (e *Explainer) ExplainBriefly(ctx context.Context, states forecast.States, query spec.Query, brief Brief) ([]api.Explanation, error) {
	query = e.schema.WithDefaults(query)
	if query.Objective != spec.ObjectiveRisk {
		brief.Changes = 0
	}
	options := forecast.ExplainOptions{Changes: brief.Changes, Depth: query.Depth, NoSimilarFailures: brief.NoSimilarFailures}
	return e.explain(ctx, states, query, options, !brief.NoPath)
}

// Assess is Explain without the direction, the similar failures and the path, and is several times faster.
func (e *Explainer) Assess(ctx context.Context, states forecast.States) ([]api.Explanation, error) {
	return e.explain(ctx, states, spec.Query{}, forecast.ExplainOptions{RisksOnly: true}, false)
}

func (e *Explainer) explain(ctx context.Context, states forecast.States, query spec.Query, options forecast.ExplainOptions, withPath bool) ([]api.Explanation, error) {
	if err := cmp.Or(e.schema.CheckStates(states.Rows), e.schema.CheckQuery(query)); err != nil {
		return nil, err
	}
	if e.graph.Len() == 0 {
		return nil, ErrEmpty
	}
	explanations, err := e.Predict(ctx, states, options)
	if err != nil {
		return nil, err
	}
	extended := e.schema.Extend(states.Rows)
	parallel.For(len(explanations), 8, func(i int) {
		if ctx.Err() != nil {
			return
		}
		to := &explanations[i]
		e.addEvidence(to, extended.Row(i), query, options.RisksOnly)
		if withPath && to.HopsToRisk != nil {
			to.Path = e.pathToRisk(to.Node)
		}
	})
	return explanations, ctx.Err()
}

// Predict gives the forecast's part of each answer, without what the graph knows. The states must have been checked.
func (e *Explainer) Predict(ctx context.Context, states forecast.States, options forecast.ExplainOptions) ([]api.Explanation, error) {
	if e.Forecast != nil {
		return e.Forecast.Explain(ctx, states, options)
	}
	why := e.whyUnknown()
	unknown := api.Explanation{Verdict: api.Unknown, Warning: why, Reason: why, TopFeatures: []api.Feature{}, SimilarFailures: []api.Failure{}}
	return slices.Repeat([]api.Explanation{unknown}, states.Len()), nil
}

// rounding is how far a logged state may move, in scaled units, when it is printed and read back.
const rounding = 1e-4

// addEvidence adds what the graph knows of a state that has its derived features.
func (e *Explainer) addEvidence(to *api.Explanation, state []float32, query spec.Query, labelsOnly bool) {
	z := e.Append(nil, state)
	nearest, _ := e.graph.Nearest(z)
	node := nearest.ID
	to.Node, to.Distance, to.Version = node, math.Sqrt(nearest.Squared), e.counts.version
	// A log without a forecast knows only the states that its nodes stand for.
	to.FamiliarWithin = max(e.Epsilon, rounding)
	if e.Forecast == nil {
		to.Novelty = to.Distance / to.FamiliarWithin
		to.Familiar = to.Novelty <= 1
	} else if to.Novelty > 0 && to.Distance > 0 {
		to.FamiliarWithin = to.Distance / to.Novelty
	}
	to.Risky, to.GradedRisk = e.labels.Risky(node), e.labels.Graded(node)
	if hops, ok := e.labels.Hops(node); ok {
		to.HopsToRisk = &hops
	}
	if labelsOnly {
		return
	}
	if found, replaces := e.graphDirection(z, node, query); replaces {
		e.replaceDirection(to, state, found)
	}
}

func (r *Replica) pathToRisk(node stategraph.NodeID) *api.Path {
	nodes := []int32{node}
	for len(nodes) < api.MaxPath {
		next, ok := r.labels.Next(r.graph, node)
		if !ok {
			break
		}
		node, nodes = next, append(nodes, next)
	}
	return &api.Path{Nodes: nodes, End: r.State(node)}
}

// State returns a node's representative in the features' own units, derived features included.
// Where the graph is built on principal components, it is an estimate.
func (s *state) State(node stategraph.NodeID) []float32 {
	return s.Geometry.State(s.graph.Point(node))
}
