package nearest

import (
	"runtime"
	"slices"
	"sync"

	"github.com/brink-rl/brink/internal/parallel"
)

// share is how many points of a round a core takes at a time.
const share = 64

// A round holds what has been found for each point of a run.
type round struct {
	run    table
	frame  *frame
	best   []Neighbour
	placed []int16 // frame.room() components for each point

	// The points that the round adds, which will have the ids from firstID on.
	firstID  int32
	founders []int32 // their places in the run
	values   []float32
	added    blocks // its members count from 0
}

var rounds = sync.Pool{New: func() any { return new(round) }}

func (r *round) components(i int) []int16 { return r.placed[i*r.frame.room():][:r.frame.room()] }

// placeRound places the first points of a run, and returns how many. It stops
// where the index is full, or where the run leaves what the frame can resolve.
//
// All cores look the points up in the index as it stands. Only those that found
// nothing can be added, so only they are gone through in order. Then one core
// adds the new points, while the others compare the rest with them.
func (c cover) placeRound(run table, ids []int32) int {
	r := rounds.Get().(*round)
	defer rounds.Put(r)
	r.run, r.frame, r.firstID = run, c.index.root.tree.frame, int32(c.index.Len())
	r.best, r.placed = sized(r.best, len(ids)), sized(r.placed, len(ids)*r.frame.room())
	r.added = blocks{stride: r.frame.components() / 2, rows: r.added.rows[:0], members: r.added.members[:0]}
	r.founders, r.values = r.founders[:0], r.values[:0]

	cores := min(runtime.GOMAXPROCS(0), len(ids)/share)
	parallel.For(cores, 1, func(core int) {
		own := cover{search: borrowSearch(c.index), reach: c.reach}
		defer own.release()
		own.lookUp(r, core, cores)
	})
	placed := c.found(r)
	c.inShares(placed, func(own cover, first, end int) {
		before, _ := slices.BinarySearch(r.founders, int32(first))
		for i := first; i < end; i++ {
			if before < len(r.founders) && int(r.founders[before]) == i {
				before++
			} else if r.best[i].ID < r.firstID && before > 0 {
				own.revise(r, i, before)
			}
			ids[i] = r.best[i].ID
		}
	}, func() { c.index.Add(r.values) }, c.chore)
	return placed
}

// inShares starts the jobs, and spreads n points over the cores as they come free.
func (c cover) inShares(n int, work func(own cover, first, end int), jobs ...func()) {
	parallel.For(len(jobs)+roundUp(n, share)/share, 1, func(i int) {
		if i < len(jobs) {
			jobs[i]()
			return
		}
		own, first := cover{search: borrowSearch(c.index), reach: c.reach}, (i-len(jobs))*share
		defer own.release()
		work(own, first, min(first+share, n))
	})
}

// lookUp takes one core's part of the round: every so many shares, so that the parts are alike.
func (c cover) lookUp(r *round, core, cores int) {
	inside, outside := c.lists[0][:0], c.lists[1][:0]
	for first := core * share; first < len(r.best); first += cores * share {
		for i := int32(first); int(i) < min(first+share, len(r.best)); i++ {
			if r.frame.place(r.run.at(i), r.components(int(i))) == 0 {
				inside = append(inside, i)
			} else {
				outside = append(outside, i)
			}
		}
	}
	c.lists = [2][]int32{inside, outside}
	if !c.lookUpTogether(r, inside) {
		c.lookUpSingly(r, inside)
	} else if rest := c.index.root.parts[0]; rest.size > 0 {
		for _, i := range inside {
			c.query, c.k, c.bar = r.run.at(i), 1, r.best[i]
			c.visitIfNear(rest)
			r.best[i] = c.bar
		}
	}
	c.lookUpSingly(r, outside)
}

func (c cover) lookUpSingly(r *round, list []int32) {
	best := c.reach
	for _, i := range list {
		best = c.nearest(r.run.at(i), c.firstBar(r.run.at(i), best.ID))
		r.best[i] = best
	}
}

// found settles the points that found nothing, and returns how many of the run can be placed.
func (c cover) found(r *round) int {
	for i := range r.best {
		if r.best[i].ID != nobody {
			continue
		}
		count := len(r.founders)
		if rivals := c.revise(r, i, count); rivals > listSize {
			return i
		}
		if r.best[i].ID != nobody {
			continue
		}
		if int(r.firstID)+count >= c.limit {
			return i
		}
		if count%lanes == 0 {
			r.added.add()
		}
		r.added.setPoint(int32(count/lanes), count%lanes, int32(count), r.components(i))
		r.founders, r.values = append(r.founders, int32(i)), append(r.values, r.run.at(int32(i))...)
		r.best[i].ID = r.firstID + int32(count)
	}
	return len(r.best)
}

// revise compares a point with the round's first founders, and returns how many it had to measure.
func (s *search) revise(r *round, i, founders int) int {
	// Either point may have been moved onto the ball, but that never lengthens a distance.
	limit, placed := r.frame.limit(r.best[i].Squared, 0), r.components(i)
	list := s.blocks
	list.ids = sequence(list.ids, roundUp(founders, lanes)/lanes)
	if r.frame.leading < r.frame.components() {
		list.squares = sized(list.squares, len(list.ids))
		clear(list.squares)
		r.added.siftLeaves(placed[:r.frame.leading], list, limit)
	}
	s.points.clear()
	r.added.siftPoints(placed, list.ids, limit, &s.points)
	s.distances = sized(s.distances, len(s.points.ids))
	table{r.run.width, r.values}.measure(r.run.at(int32(i)), s.points.ids, s.distances)
	for j, founder := range s.points.ids {
		if n := (Neighbour{r.firstID + founder, s.distances[j]}); int(founder) < founders && n.before(r.best[i]) {
			r.best[i] = n
		}
	}
	return len(s.points.ids)
}
