// Package nearest finds the exact nearest points to a query in a growing set.
package nearest

import (
	"slices"
	"sort"
)

// A Neighbour is a point of an index and its squared distance from a query.
type Neighbour struct {
	ID      int32
	Squared float64
}

// An Index holds points of one width, with ids that count from 0.
type Index struct {
	width  int
	points []float32
}

// New returns an empty index of points with width features.
func New(width int) *Index { return &Index{width: width} }

// Len returns the number of points.
func (x *Index) Len() int { return len(x.points) / x.width }

// Point returns a point's features. The index owns them.
func (x *Index) Point(id int32) []float32 { return x.points[int(id)*x.width:][:x.width:x.width] }

// Add appends row-major points.
func (x *Index) Add(points []float32) { x.points = append(x.points, points...) }

// Cover places points in order: ids[i] is the nearest point within epsilon,
// or else the point is added. It stops before the first point that would take
// Len past limit, and returns how many it placed.
func (x *Index) Cover(points []float32, epsilon float64, limit int, ids []int32) int {
	for i := range len(points) / x.width {
		p := points[i*x.width:][:x.width]
		n, ok := x.Nearest(p)
		if !ok || n.Squared > epsilon*epsilon {
			if x.Len() >= limit {
				return i
			}
			n.ID = int32(x.Len())
			x.Add(p)
		}
		ids[i] = n.ID
	}
	return len(points) / x.width
}

// Nearest returns the nearest point at any distance, or false when there is none.
func (x *Index) Nearest(query []float32) (best Neighbour, ok bool) {
	for id := range int32(x.Len()) {
		if s := squared(query, x.Point(id)); id == 0 || s < best.Squared {
			best = Neighbour{id, s}
		}
	}
	return best, x.Len() > 0
}

// KNearest returns the k nearest points, ascending by distance and then id. It reuses into.
func (x *Index) KNearest(query []float32, k int, into []Neighbour) []Neighbour {
	into = into[:0]
	for id := range int32(x.Len()) {
		s := squared(query, x.Point(id))
		if len(into) >= k && (k <= 0 || s >= into[k-1].Squared) {
			continue
		}
		at := sort.Search(len(into), func(i int) bool { return into[i].Squared > s })
		into = slices.Insert(into[:min(len(into), k-1)], at, Neighbour{id, s})
	}
	return into
}

func squared(a, b []float32) (sum float64) {
	for i, v := range a {
		d := float64(v) - float64(b[i])
		sum += float64(d * d)
	}
	return sum
}
