package nearest

import "sync"

// A round is a run of points that all cores look up before any is added.
const minRound, maxRound = 64, 16384

// Cover places row-major points in order. ids[i] becomes the nearest point whose
// squared distance is at most epsilon*epsilon, with the lowest id on a tie; if
// there is none, the point is added and ids[i] is its own id.
//
// Cover stops before the first point that would take Len past limit, and returns
// how many it placed. It uses all cores on a large call.
func (x *Index) Cover(points []float32, epsilon float64, limit int, ids []int32) int {
	return x.CoverBeside(nil, points, epsilon, limit, ids)
}

// CoverBeside is Cover, and calls chore once, when a core would be idle. The
// chore may be nil, and must not use the index.
func (x *Index) CoverBeside(chore func(), points []float32, epsilon float64, limit int, ids []int32) int {
	c := cover{search: borrowSearch(x), reach: within(epsilon * epsilon), limit: limit, chore: func() {}}
	defer c.release()
	if chore != nil {
		c.chore = sync.OnceFunc(chore)
	}
	defer c.chore() // where no round has
	width := x.points.width
	total := len(points) / width
	for done := 0; done < total; {
		end := min(total, done+min(maxRound, max(minRound, x.Len())))
		if end-done >= minRound && x.root.tree != nil {
			done += c.placeRound(table{width, points[done*width : end*width]}, ids[done:end])
		}
		if done += c.placeInTurn(table{width, points[done*width : end*width]}, ids[done:end]); done < end {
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

// placeInTurn places points one by one, until the index is full.
func (c cover) placeInTurn(run table, ids []int32) int {
	best := c.reach
	for i := range ids {
		point := run.at(int32(i))
		best = c.nearest(point, c.firstBar(point, best.ID))
		if ids[i] = best.ID; best.ID == nobody {
			if c.index.Len() >= c.limit {
				return i
			}
			ids[i] = int32(c.index.Len())
			c.index.Add(point)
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
