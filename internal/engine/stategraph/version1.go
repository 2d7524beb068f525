package stategraph

import "github.com/brink-rl/brink/internal/wire"

// Format 1 also holds sums and outcomes for a forecast that was fitted to the nodes. They are passed over.

// ApplyVersion1 is Apply for a record of format 1.
func (g *Graph) ApplyVersion1(r *wire.Reader) { g.apply(r, g.readCountsOfVersion1) }

func (g *Graph) readCountsOfVersion1(r *wire.Reader, id NodeID) {
	n := &g.nodes[id]
	var known, failed int64
	for _, count := range [...]*int64{&n.Visits, &n.FatalEnds, &n.SafeEnds, &known, &failed, &n.Loops, &n.AbsorbedLoops, &n.FatalSteps, &n.Founder} {
		*count = r.Int()
	}
	r.Bool()            // whether several episodes had visited it
	r.Take(8 * g.width) // the sum of its states
	g.readTallies(r, id)
	if failed > 0 {
		_, _, _, _, _ = r.Text(), r.Text(), r.Int(), r.Int(), r.Int() // where a state that a failure followed was logged
		r.Take(8 * g.width)                                           // the sum of such states
	}
}

// ReadWalkOfVersion1 is ReadWalk for a record of format 1.
func (g *Graph) ReadWalkOfVersion1(r *wire.Reader, ordinal int64) Walk {
	walk := g.readTail(r, ordinal)
	r.Int() // the step
	r.Int() // how many states had no known outcome
	sinceFailure := r.Int()
	walk.failed, walk.absorbed = sinceFailure == 0, r.Bool()
	r.Take(4 * int(sinceFailure) * g.width) // those states
	return walk
}
