package localfit

import (
	"math"
	"slices"

	"github.com/brink-rl/brink/internal/engine/stategraph"
	"github.com/brink-rl/brink/pkg/nearest"
)

const (
	// unfamiliarShare is the share of an unseen episode's states that should lie beyond the radius.
	unfamiliarShare = 0.01
	radiusProbes    = 256

	// doubt is the least risk of a state that is far from all that was logged.
	// The floor rises to it from 0 at the radius.
	doubt = 0.1

	// rounding is the least radius: a logged state that was printed and read back is familiar.
	rounding = 1e-4
)

// familiarRadius estimates the distance to the nearest node that all but
// unfamiliarShare of the states of a new episode stay within.
//
// It leaves one episode out at a time. A node that only its founder visited
// would not exist without that episode, so its states would have been as far
// from the graph as the nearest node that another episode knows. The states of
// shared nodes would have been within epsilon, which is less.
func familiarRadius(g outcomes, index *nearest.Index) float64 {
	var states, private int64
	for id := range stategraph.NodeID(g.Len()) {
		node := g.Node(id)
		if states += node.Visits; !node.Shared {
			private += node.Visits
		}
	}
	var distances []float64
	var near []nearest.Neighbour
	var passed int64
	for id := range stategraph.NodeID(g.Len()) {
		if g.Node(id).Shared && private > 0 {
			continue
		}
		passed += g.Node(id).Visits
		for len(distances) < radiusProbes && int64(len(distances))*private < passed*radiusProbes {
			near = index.KNearest(g.Point(id), 64, near)
			distances = append(distances, foreignDistance(g, id, near))
		}
	}
	slices.Sort(distances)
	beyond := min(1, unfamiliarShare*float64(states)/float64(max(private, 1)))
	return distances[int((1-beyond)*float64(len(distances)-1))]
}

// foreignDistance returns the distance to the first of a node's neighbours that
// another episode than its founder has visited, or else to the last.
func foreignDistance(g outcomes, id stategraph.NodeID, near []nearest.Neighbour) float64 {
	for _, n := range near {
		if node := g.Node(n.ID); n.ID != id && (node.Shared || node.Founder != g.Node(id).Founder) {
			return math.Sqrt(n.Squared)
		}
	}
	return math.Sqrt(near[len(near)-1].Squared)
}
