package model

import (
	"cmp"
	"math"
	"slices"

	"github.com/brink-rl/brink/pkg/stategraph"
)

const listedFeatures = 5 // actionable ones, and as many others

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

func (m *Model) similarFailures(z []float32, nodes []stategraph.NodeID) []Failure {
	failures := make([]Failure, len(nodes))
	for i, id := range nodes {
		w, _ := m.graph.Witness(id)
		failures[i] = Failure{w.Producer, w.Name, w.Ordinal, w.Step, w.StepsLeft, m.forecaster.Distance(z, id)}
	}
	slices.SortStableFunc(failures, func(a, b Failure) int { return cmp.Compare(a.Distance, b.Distance) })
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
