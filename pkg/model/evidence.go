package model

import (
	"cmp"
	"math"
	"slices"

	"github.com/brink-rl/brink/pkg/forecast"
	"github.com/brink-rl/brink/pkg/nearest"
	"github.com/brink-rl/brink/pkg/stategraph"
)

const (
	listedFeatures = 5 // actionable ones, and as many others
	listedFailures = 3
)

func (m *Model) topFeatures(state []float32, direction []float64, toHalve func(feature int) (float64, bool)) []Feature {
	order := make([]int, 0, len(direction))
	for i, weight := range direction {
		if weight != 0 {
			order = append(order, i)
		}
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(math.Abs(direction[b]), math.Abs(direction[a])) })
	top := make([]Feature, 0, min(len(order), listedFeatures))
	for _, actionable := range []bool{true, false} {
		limit := len(top) + listedFeatures
		for _, i := range order {
			if m.schema.actionable[i] != actionable || len(top) == limit {
				continue
			}
			feature := Feature{Name: m.schema.features[i], Weight: direction[i], Value: state[i], Actionable: actionable}
			if change, ok := toHalve(i); ok {
				change *= m.Scale().Span[i]
				feature.ToHalve = &change
			}
			top = append(top, feature)
		}
	}
	return top
}

// halving returns what gives the change in one scaled feature that halves the risk.
func (m *Model) halving(z []float32, estimate forecast.Estimate, found slope, query Query) func(int) (float64, bool) {
	slopes, fall := estimate.Slope, math.Log(2-estimate.Risk)-math.Log(max(1-estimate.Risk, 1e-9))
	if m.graph.Discrete() && query.Direction == ByForecast {
		slopes, fall = found.weights, estimate.Risk/2
	}
	return func(i int) (float64, bool) {
		if query.Objective != ObjectiveRisk || slopes == nil || estimate.Risk == 0 {
			return 0, false
		}
		change := -fall / slopes[i]
		return change, math.Abs(change) <= math.MaxFloat32
	}
}

func (m *Model) similarFailures(neighbours []nearest.Neighbour) []Failure {
	failures := []Failure{}
	for _, neighbour := range neighbours {
		w, ok := m.graph.Witness(neighbour.ID)
		if !ok || slices.ContainsFunc(failures, func(f Failure) bool { return f.Ordinal == w.Ordinal }) {
			continue
		}
		failures = append(failures, Failure{w.Producer, w.Name, w.Ordinal, w.Step, w.StepsLeft, math.Sqrt(neighbour.Squared)})
		if len(failures) == listedFailures {
			break
		}
	}
	return failures
}

func (m *Model) pathToRisk(node stategraph.NodeID) *Path {
	nodes := []int32{node}
	for len(nodes) < MaxPath {
		next, ok := m.labels.Next(m.graph, node)
		if !ok {
			break
		}
		node, nodes = next, append(nodes, next)
	}
	return &Path{nodes, m.State(node)}
}

// State returns a node's representative in the features' own units, derived features included.
func (m *Model) State(node stategraph.NodeID) []float32 {
	state := slices.Clone(m.graph.Point(node))
	for i, z := range state {
		state[i] = float32(min(max(m.Scale().Raw(i, float64(z)), -math.MaxFloat32), math.MaxFloat32))
	}
	return state
}
