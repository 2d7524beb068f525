package nearest

import (
	"slices"
	"sync"

	"github.com/brink-rl/brink/internal/kernel/parallel"
)

const (
	// strip is how many consecutive points go to one core for their lookup.
	strip = 64
	// share is how many repay waking a core, and how many it revises at a time.
	share = 512
)

// A round holds what has been found for each point of a run.
type round struct {
	run    table
	frame  *frame
	scans  bool // the root's coarse copy, in place of its tree
	best   []Neighbour
	placed []int16 // frame.room() components for each point

	// The points that the round adds, which will have the ids from firstID on.
	firstID  int32
	founders []int32 // their places in the run
	values   table
	added    blocks // its members count from 0
}

var rounds = sync.Pool{New: func() any { return new(round) }}

func (r *round) components(i int32) []int16 {
	return r.placed[int(i)*r.frame.room():][:r.frame.room()]
}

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
	r.founders, r.values = r.founders[:0], table{run.width, r.values.values[:0]}

	r.scans = c.prepareScan(run)
	cores := max(min(parallel.Cores(), len(ids)/share), 1)
	c.spread(cores, cores, func(own cover, core int) { own.lookUp(r, core, cores) })
	placed := c.found(r)
	c.spread(cores, roundUp(placed, share)/share, func(own cover, n int) {
		own.reviseRest(r, int32(n*share), int32(min((n+1)*share, placed)))
	}, func() { c.index.Add(r.values.values) }, c.chore)
	for i, best := range r.best[:placed] {
		ids[i] = best.ID
	}
	return placed
}

// spread starts the jobs, and gives n parts of the work to the cores as they come free.
func (c cover) spread(cores, n int, work func(own cover, part int), jobs ...func()) {
	grain := 1
	if cores == 1 {
		grain = len(jobs) + n
	}
	parallel.For(len(jobs)+n, grain, func(i int) {
		if i < len(jobs) {
			jobs[i]()
			return
		}
		own := cover{search: borrowSearch(c.index), reach: c.reach}
		defer own.release()
		work(own, i-len(jobs))
	})
}

// lookUp takes one core's part of the round: every so many strips, so that the parts are alike.
func (c cover) lookUp(r *round, core, cores int) {
	inside, outside := c.lists[0][:0], c.lists[1][:0]
	for first := core * strip; first < len(r.best); first += cores * strip {
		for i := int32(first); int(i) < min(first+strip, len(r.best)); i++ {
			if r.best[i] = c.reach; r.frame.place(r.run.at(i), r.components(i)) == 0 {
				inside = append(inside, i)
			} else {
				outside = append(outside, i)
			}
		}
	}
	c.lists = [2][]int32{inside, outside}
	if !r.joinTree(c.index, inside) {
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
	for i := range int32(len(r.best)) {
		if r.best[i].ID != nobody {
			continue
		}
		if rivals := c.revise(r, i); rivals > listSize {
			return int(i)
		}
		if r.best[i].ID != nobody {
			continue
		}
		count := len(r.founders)
		if int(r.firstID)+count >= c.limit {
			return int(i)
		}
		if count%lanes == 0 {
			r.added.add()
		}
		r.added.setPoint(int32(count/lanes), count%lanes, int32(count), r.components(i))
		r.founders, r.values.values = append(r.founders, i), append(r.values.values, r.run.at(i)...)
		r.best[i].ID = r.firstID + int32(count)
	}
	return len(r.best)
}

// reviseRest revises the points between two places that found has passed over.
func (s *search) reviseRest(r *round, first, end int32) {
	if len(r.founders) == 0 {
		return
	}
	list := s.lists[0][:0]
	for i := max(first, r.founders[0]); i < end; i++ {
		if r.best[i].ID < r.firstID {
			list = append(list, i)
		}
	}
	if s.lists[0] = list; !r.joinFounders(list) {
		for _, i := range list {
			s.revise(r, i)
		}
	}
}

// revise compares a point with the founders before it, and returns how many it had to measure.
func (s *search) revise(r *round, i int32) int {
	before, _ := slices.BinarySearch(r.founders, i)
	limit, placed, list := r.limit(i), r.components(i), s.blocks
	list.ids = sequence(list.ids, roundUp(before, lanes)/lanes)
	if r.frame.leading < r.frame.components() {
		list.squares = sized(list.squares, len(list.ids))
		r.added.siftLeaves(placed[:r.frame.leading], list, limit)
	}
	s.points.clear()
	r.added.siftPoints(placed, list.ids, limit, &s.points)
	s.distances = sized(s.distances, len(s.points.ids))
	r.values.measure(r.run.at(i), s.points.ids, s.distances)
	for k, founder := range s.points.ids {
		if int(founder) < before {
			r.offer(i, Neighbour{r.firstID + founder, s.distances[k]})
		}
	}
	return len(s.points.ids)
}

// limit bounds the squared distance in components of whatever beats a point's
// answer. Either may have been moved onto the ball, but that never lengthens a distance.
func (r *round) limit(i int32) int32 { return r.frame.limit(r.best[i].Squared, 0) }

func (r *round) offer(i int32, n Neighbour) {
	if n.before(r.best[i]) {
		r.best[i] = n
	}
}
