package nearest

import (
	"runtime"
	"sync"
)

// A round is a run of points that all cores look up before any is added.
const minRound, maxRound = 128, 2048

// Cover places row-major points in order. ids[i] becomes the nearest point whose
// squared distance is at most epsilon*epsilon, with the lowest id on a tie; if
// there is none, the point is added and ids[i] is its own id.
//
// Cover stops before the first point that would take Len past limit, and returns
// how many it placed. It uses all cores on a large call.
func (x *Index) Cover(points []float32, epsilon float64, limit int, ids []int32) int {
	return x.CoverBeside(func() {}, points, epsilon, limit, ids)
}

// CoverBeside is Cover, and calls chore once before any point is added, while
// the other cores start looking. The chore may read the index.
func (x *Index) CoverBeside(chore func(), points []float32, epsilon float64, limit int, ids []int32) int {
	c := cover{search: borrowSearch(x), reach: within(epsilon * epsilon), limit: limit, chore: sync.OnceFunc(chore)}
	defer c.release()
	defer c.chore() // where there are no points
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
	chore func() // does nothing after its first call
}

func (c cover) placeInTurn(run table, ids []int32) int {
	c.chore()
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
	if previous != nobody {
		if n := (Neighbour{previous, squared(point, c.index.Point(previous))}); n.before(c.reach) {
			return n
		}
	}
	return c.reach
}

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
