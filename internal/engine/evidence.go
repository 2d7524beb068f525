package engine

import (
	"cmp"
	"math"
	"slices"

	"github.com/brink-rl/brink/internal/engine/stategraph"
	"github.com/brink-rl/brink/pkg/api"
)

const listedFeatures = 5 // actionable ones, and as many others

func (m *Model) topFeatures(state []float32, direction []float64, toHalve func(feature int) (float64, bool)) []api.Feature {
	order := make([]int, 0, len(direction))
	for i, weight := range direction {
		if weight != 0 {
			order = append(order, i)
		}
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(math.Abs(direction[b]), math.Abs(direction[a])) })
	top := make([]api.Feature, 0, min(len(order), listedFeatures))
	for _, actionable := range []bool{true, false} {
		limit := len(top) + listedFeatures
		for _, i := range order {
			if m.schema.Actionable(i) != actionable || len(top) == limit {
				continue
			}
			feature := api.Feature{Name: m.schema.Features()[i], Weight: direction[i], Value: state[i], Actionable: actionable}
			if change, ok := toHalve(i); ok {
				change *= m.Scale().Span[i]
				feature.ToHalve = &change
			}
			top = append(top, feature)
		}
	}
	return top
}

func (m *Model) similarFailures(z []float32, nodes []stategraph.NodeID) []api.Failure {
	failures := make([]api.Failure, len(nodes))
	for i, id := range nodes {
		w, _ := m.graph.Witness(id)
		failures[i] = api.Failure{Producer: w.Producer, Episode: w.Name, Ordinal: w.Ordinal, Step: w.Step, StepsLeft: w.StepsLeft, Distance: m.forecaster.Distance(z, id)}
	}
	slices.SortStableFunc(failures, func(a, b api.Failure) int { return cmp.Compare(a.Distance, b.Distance) })
	return failures
}

func (m *Model) pathToRisk(node stategraph.NodeID) *api.Path {
	nodes := []int32{node}
	for len(nodes) < api.MaxPath {
		next, ok := m.labels.Next(m.graph, node)
		if !ok {
			break
		}
		node, nodes = next, append(nodes, next)
	}
	return &api.Path{Nodes: nodes, End: m.State(node)}
}

// State returns a node's representative in the features' own units, derived features included.
func (m *Model) State(node stategraph.NodeID) []float32 {
	state := slices.Clone(m.graph.Point(node))
	for i, z := range state {
		state[i] = float32(min(max(m.Scale().Raw(i, float64(z)), -math.MaxFloat32), math.MaxFloat32))
	}
	return state
}
