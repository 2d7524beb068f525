package nearest

import (
	"runtime"
	"sync"
	"sync/atomic"
)

// share is how many points of a round a core takes at a time.
const share = 32

// A round holds what the cores found for each point of a run.
type round struct {
	frame  *frame
	best   []Neighbour
	placed []int16    // frame.room() components for each point
	added  blocks     // the points that the round has added so far
	list   candidates // scratch for its blocks, whose squares stay zero
}

var rounds = sync.Pool{New: func() any { return new(round) }}

func (r *round) components(i int) []int16 { return r.placed[i*r.frame.room():][:r.frame.room()] }

// placeRound looks all the points up in the index as it stands, on all cores.
// Then it goes through them in order, and compares each with the points that
// were added before it in this round.
func (c cover) placeRound(run table, ids []int32) int {
	r := rounds.Get().(*round)
	defer rounds.Put(r)
	r.frame = c.index.root.tree.frame
	r.best, r.placed = sized(r.best, len(ids)), sized(r.placed, len(ids)*r.frame.room())
	r.added = blocks{stride: r.frame.components() / 2, rows: r.added.rows[:0], members: r.added.members[:0]}
	c.lookUp(run, r)

	added := 0
	for i := range ids {
		point := run.at(int32(i))
		best := c.revise(point, r, i)
		if !c.assign(point, best, &ids[i]) {
			return i
		}
		if best.ID == nobody {
			if added%lanes == 0 {
				r.added.add()
			}
			r.added.setPoint(int32(added/lanes), added%lanes, ids[i], r.components(i))
			added++
		}
	}
	return len(ids)
}

func (c cover) lookUp(run table, r *round) {
	var taken atomic.Int64
	work := func() {
		own := cover{search: borrowSearch(c.index), reach: c.reach}
		defer own.release()
		for {
			first := int(taken.Add(share)) - share
			if first >= len(r.best) {
				return
			}
			best := c.reach
			for i := first; i < min(first+share, len(r.best)); i++ {
				point := run.at(int32(i))
				best = own.nearest(point, own.firstBar(point, best.ID))
				r.best[i] = best
				if own.frame == r.frame {
					copy(r.components(i), own.placed)
				} else {
					r.frame.place(point, r.components(i))
				}
			}
		}
	}
	var helpers sync.WaitGroup
	for range min(runtime.GOMAXPROCS(0), len(r.best)/share) - 1 {
		helpers.Go(work)
	}
	c.chore()
	work()
	helpers.Wait()
}

// revise returns the better of a point's answer and the points that the round added.
func (c cover) revise(point []float32, r *round, i int) Neighbour {
	// Either point may have been moved onto the ball, but that never lengthens a distance.
	limit := r.frame.limit(r.best[i].Squared, 0)
	r.list.ids, r.list.squares = sequence(r.list.ids, len(r.added.members)), sized(r.list.squares, len(r.added.members))
	c.points.clear()
	placed := r.components(i)
	if r.frame.leading < r.frame.components() {
		r.added.siftLeaves(placed[:r.frame.leading], &r.list, limit)
	}
	r.added.siftPoints(placed, r.list.ids, limit, &c.points)
	switch n := len(c.points.ids); {
	case n == 0:
		return r.best[i]
	case n > listSize: // the run has left what the frame can resolve
		return c.nearest(point, r.best[i])
	}
	c.query, c.k, c.bar = point, 1, r.best[i]
	c.consider(c.points.ids)
	return c.bar
}
