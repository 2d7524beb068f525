package engine

import (
	"math/rand/v2"
	"slices"

	"github.com/brink-rl/brink/internal/engine/stategraph"
	"github.com/brink-rl/brink/pkg/dataset"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/spec"
)

// RandomWalks returns episodes drawn from the graph's Markov chain, with about
// so many states in all. They stand in for a log that has been trimmed away.
func (r *Replica) RandomWalks(states int) []*dataset.Episode {
	g, random := r.graph, rand.New(rand.NewPCG(r.Settings().Seed, 0))
	// A visit that no step led to was the start of an episode.
	starts := make([]int64, g.Len())
	for id := range stategraph.NodeID(g.Len()) {
		starts[id] += g.Node(id).Visits - g.Node(id).Loops
		for _, edge := range g.Out(id) {
			starts[edge.To] -= edge.Count
		}
	}
	for id := 1; id < len(starts); id++ {
		starts[id] += starts[id-1]
	}

	var walks []*dataset.Episode
	for states > 0 && g.Len() > 0 {
		start, _ := slices.BinarySearch(starts, 1+random.Int64N(max(starts[len(starts)-1], 1)))
		walk := r.randomWalk(stategraph.NodeID(min(start, g.Len()-1)), states, random)
		walk.Ordinal = int64(len(walks))
		walks, states = append(walks, walk), states-walk.States.Len()
	}
	return walks
}

func (r *Replica) randomWalk(at stategraph.NodeID, mostSteps int, random *rand.Rand) *dataset.Episode {
	width := len(r.Settings().Features)
	e := &dataset.Episode{Weight: 1}
	e.States, e.End = episode.Rows{Width: width, Values: r.State(at)[:width]}, episode.Truncated
	for e.End == episode.Truncated && e.Steps() < mostSteps {
		next, absorbed, found := r.randomStep(at, random)
		if !found {
			break
		}
		e.States.Values = append(e.States.Values, r.State(next)[:width]...)
		at = next
		if !absorbed {
			continue
		}
		e.End = episode.Safe
		if node := r.graph.Node(at); random.Int64N(max(node.FatalEnds+node.SafeEnds, 1)) < node.FatalEnds {
			e.End, e.Failures = episode.Fatal, []spec.Failure{{At: e.Steps(), Cause: spec.UnnamedCause}}
		}
	}
	return e
}

// randomStep draws one of the logged steps from a node, and says whether it led to a failure or a safe end.
func (r *Replica) randomStep(from stategraph.NodeID, random *rand.Rand) (to stategraph.NodeID, absorbed, found bool) {
	node := r.graph.Node(from)
	steps := node.Loops
	for _, edge := range r.graph.Out(from) {
		steps += edge.Count
	}
	if steps == 0 {
		return 0, false, false
	}
	drawn := random.Int64N(steps)
	for _, edge := range r.graph.Out(from) {
		if drawn < edge.Count {
			return edge.To, drawn < edge.Absorbed, true
		}
		drawn -= edge.Count
	}
	return from, drawn < node.AbsorbedLoops, true
}
