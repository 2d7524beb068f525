package nearest

import (
	"math"
	"sync"
)

// nobody is the id of no point. It loses every tie.
const nobody = math.MaxInt32

// within returns the neighbour that every point within a squared distance comes before.
func within(squared float64) Neighbour { return Neighbour{ID: nobody, Squared: squared} }

// A search holds the state and the scratch of one query at a time.
type search struct {
	index *Index
	query []float32
	k     int
	// bar is what a point must come before: the k-th best so far, if there are k.
	bar   Neighbour
	found ranking // unused when k is 1, since bar is then the answer

	// The query in the frame of the tree that is being searched.
	placed []int16
	gap    float64

	blocks, next *candidates
	points       candidates
	head         head
	distances    []float64
	lists        [2][]int32 // for a round
}

var searches = sync.Pool{New: func() any { return &search{blocks: new(candidates), next: new(candidates)} }}

func borrowSearch(x *Index) *search {
	s := searches.Get().(*search)
	s.index = x
	return s
}

func (s *search) release() {
	s.index, s.query = nil, nil
	searches.Put(s)
}

// nearest returns the nearest point if it comes before bar, and otherwise bar.
func (s *search) nearest(query []float32, bar Neighbour) Neighbour {
	s.query, s.k, s.bar = query[:s.index.points.width], 1, bar
	s.visit(s.index.root)
	return s.bar
}

// kNearest needs at least k points. The search owns the result.
func (s *search) kNearest(query []float32, k int) []Neighbour {
	s.found.list = s.found.list[:0]
	if k == 1 {
		s.found.list = append(s.found.list, s.nearest(query, within(math.Inf(1))))
		return s.found.list
	}
	s.query, s.k, s.bar = query[:s.index.points.width], k, within(math.Inf(1))
	s.visit(s.index.root)
	return s.found.list
}

func (s *search) visit(r *region) {
	switch {
	case r.parts == nil:
		s.consider(r.list)
	case r.tree != nil:
		s.searchTree(r.tree)
		s.visitIfNear(r.parts[0])
	default:
		near, far := r.parts[0], r.parts[1]
		nearBound, farBound := near.bound(s.query), far.bound(s.query)
		if farBound.before(nearBound) {
			near, far, nearBound, farBound = far, near, farBound, nearBound
		}
		if nearBound.before(s.bar) {
			s.visit(near)
		}
		if farBound.before(s.bar) {
			s.visit(far)
		}
	}
}

func (s *search) visitIfNear(r *region) {
	if r.size > 0 && r.bound(s.query).before(s.bar) {
		s.visit(r)
	}
}

// consider measures points, and keeps those that are among the best so far.
func (s *search) consider(ids []int32) {
	s.distances = sized(s.distances, len(ids))
	s.index.points.measure(s.query, ids, s.distances)
	settled := len(s.found.list)
	for i, id := range ids {
		n := Neighbour{ID: id, Squared: s.distances[i]}
		switch {
		case !n.before(s.bar):
		case s.k == 1:
			s.bar = n
		default:
			if s.found.list = append(s.found.list, n); len(s.found.list) >= 4*s.k {
				s.settle()
				settled = s.k
			}
		}
	}
	if len(s.found.list) > settled {
		s.settle()
	}
}

// settle sorts what was found, and raises the bar to the k-th.
func (s *search) settle() {
	s.found.sort()
	if len(s.found.list) >= s.k {
		s.found.list = s.found.list[:s.k]
		s.bar = s.found.list[s.k-1]
	}
}
