package localfit

import (
	"slices"

	"github.com/brink-rl/brink/internal/engine/stategraph"
)

// chainRisks returns each node's probability of a failure within the horizon,
// in the Markov chain whose transition probabilities are the logged shares. A
// step to a failure or a safe end leaves the chain.
func chainRisks(g *stategraph.Graph) []float64 {
	steps := make([]float64, g.Len())
	for id := range stategraph.NodeID(g.Len()) {
		steps[id] = float64(g.Node(id).Loops)
		for _, edge := range g.Out(id) {
			steps[id] += float64(edge.Count)
		}
	}
	risks, next := make([]float64, g.Len()), make([]float64, g.Len())
	for range g.Horizon() {
		for id := range stategraph.NodeID(g.Len()) {
			node := g.Node(id)
			if steps[id] == 0 {
				next[id] = float64(node.FatalEnds) / float64(max(node.Visits, 1))
				continue
			}
			sum := float64(node.FatalSteps) + float64(node.Loops-node.AbsorbedLoops)*risks[id]
			for _, edge := range g.Out(id) {
				sum += float64(edge.Count-edge.Absorbed) * risks[edge.To]
			}
			next[id] = min(sum/steps[id], 1)
		}
		if slices.Equal(risks, next) {
			break
		}
		risks, next = next, risks
	}
	return risks
}
