// Package direction finds the paper's direction of risk: the weights of a
// linear model fitted to the nodes that a state can reach.
package direction

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/brink-rl/brink/internal/engine/stategraph"
)

// Reachable returns the nodes within depth edges of a node, nearest first, and so itself first.
func Reachable(g *stategraph.Graph, from stategraph.NodeID, depth int) []stategraph.NodeID {
	nodes, seen := []stategraph.NodeID{from}, make([]bool, g.Len())
	seen[from] = true
	for start := 0; depth > 0 && start < len(nodes); depth-- {
		level := nodes[start:]
		start = len(nodes)
		for _, id := range level {
			for _, edge := range g.Out(id) {
				if !seen[edge.To] {
					seen[edge.To], nodes = true, append(nodes, edge.To)
				}
			}
		}
	}
	return nodes
}

// Normalised returns the weights over the largest absolute one, or nil where
// there are none but zeros.
func Normalised(weights []float64) []float64 {
	largest := floats.Norm(weights, math.Inf(1))
	if largest == 0 {
		return nil
	}
	normalised := slices.Clone(weights)
	for i := range normalised {
		normalised[i] /= largest
	}
	return normalised
}
