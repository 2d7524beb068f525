package nearest

import (
	"runtime"
	"sync"
	"sync/atomic"
)

const (
	// A round is a run of points that all cores look up before any is added.
	minRound, maxRound = 128, 2048
	// share is how many points of a round a core takes at a time.
	share = 32
)

// Cover places row-major points in order. ids[i] becomes the nearest point whose
// squared distance is at most epsilon*epsilon, with the lowest id on a tie; if
// there is none, the point is added and ids[i] is its own id.
//
// Cover stops before the first point that would take Len past limit, and returns
// how many it placed. It uses all cores on a large call.
func (x *Index) Cover(points []float32, epsilon float64, limit int, ids []int32) int {
	c := cover{search: borrowSearch(x), reach: within(epsilon * epsilon), limit: limit}
	defer c.release()
	width := x.points.width
	total := len(points) / width
	for done := 0; done < total; {
		size := min(total-done, maxRound, max(minRound, x.Len()))
		run := table{width, points[done*width:][:size*width]}
		place := c.placeInTurn
		if size >= minRound && x.root.tree != nil && runtime.GOMAXPROCS(0) > 1 {
			place = c.placeRound
		}
		placed := place(run, ids[done:][:size])
		if done += placed; placed < size {
			return done
		}
	}
	return total
}

// A cover is the state of one call of Cover.
type cover struct {
	*search
	reach Neighbour
	limit int
}

func (c cover) placeInTurn(run table, ids []int32) int {
	best := c.reach
	for i := range ids {
		point := run.at(int32(i))
		best = c.nearest(point, c.firstBar(point, best.ID))
		if !c.assign(point, best, &ids[i]) {
			return i
		}
	}
	return len(ids)
}

// firstBar tries the previous point's answer, which along a trajectory is often near.
func (c cover) firstBar(point []float32, previous int32) Neighbour {
	if previous != nobody && useHint {
		if n := (Neighbour{previous, squared(point, c.index.Point(previous))}); n.before(c.reach) {
			return n
		}
	}
	return c.reach
}

var useHint = true

// assign gives a point the id of its best neighbour, or adds it if it has none.
// It returns false if there is no room for that.
func (c cover) assign(point []float32, best Neighbour, id *int32) bool {
	if best.ID == nobody {
		if c.index.Len() >= c.limit {
			return false
		}
		best.ID = int32(c.index.Len())
		c.index.Add(point)
	}
	*id = best.ID
	return true
}

// A round holds what the cores found for each point of a run.
type round struct {
	frame  *frame
	best   []Neighbour
	placed []int16 // frame.room() components for each point
	added  blocks  // the points that the round has added so far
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
				r.frame.place(point, r.components(i))
			}
		}
	}
	var helpers sync.WaitGroup
	for range min(runtime.GOMAXPROCS(0), len(r.best)/share) - 1 {
		helpers.Go(work)
	}
	work()
	helpers.Wait()
}

// revise returns the better of a point's answer and the points that the round added.
func (c cover) revise(point []float32, r *round, i int) Neighbour {
	// Either point may have been moved onto the ball, but that never lengthens a distance.
	limit := r.frame.limit(r.best[i].Squared, 0)
	c.blocks.ids = sequence(c.blocks.ids, len(r.added.members))
	c.points.clear()
	r.added.siftPoints(r.components(i), r.added.siftLeaves(r.components(i)[:r.frame.leading], c.blocks.ids, limit), limit, &c.points)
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
