// Package nearest finds the exact nearest points to a query in a growing set.
//
// Every answer equals that of a linear scan in float64, bit for bit, on any CPU
// and with any number of threads. The speed comes from ruling points out on
// rounded 16-bit copies, with a margin that covers the rounding; only the few
// that remain are measured. README.md gives the argument.
//
// All features must be finite.
package nearest

import "math"

// A Neighbour is a point of an index and its distance from a query.
type Neighbour struct {
	ID int32
	// Squared is the squared Euclidean distance: the sum of float64(d*d) in
	// feature order, with each difference d taken in float64.
	Squared float64
}

// before orders neighbours by distance, and then by id.
func (n Neighbour) before(other Neighbour) bool {
	return n.Squared < other.Squared || n.Squared == other.Squared && n.ID < other.ID
}

// An Index holds points of one width, with ids that count from 0.
//
// Any number of goroutines may read it at once. Add and Cover need it to themselves.
type Index struct {
	points table
	root   *region
}

// A table holds points row by row.
type table struct {
	width  int
	values []float32
}

func (t table) len() int { return len(t.values) / t.width }

func (t table) at(id int32) []float32 { return t.values[int(id)*t.width:][:t.width:t.width] }

// New returns an empty index of points with width features, from 1 to 1024.
func New(width int) *Index {
	points := table{width: width}
	return &Index{points: points, root: newRegion(points, nil)}
}

// Len returns the number of points.
func (x *Index) Len() int { return x.root.size }

// Point returns a point's features. The index owns them: do not change them.
func (x *Index) Point(id int32) []float32 { return x.points.at(id) }

// Add appends a copy of the row-major points, however near they are to others.
func (x *Index) Add(points []float32) {
	first := x.Len()
	if values := x.points.values; len(values)+len(points) > cap(values) {
		// append alone grows by only a quarter, and touches all the new room.
		x.points.values = append(make([]float32, 0, len(values)+max(len(points), len(values)/2)), values...)
	}
	x.points.values = append(x.points.values, points...)
	total := x.points.len()
	if x.root.outgrownAt(total) {
		x.root = newRegion(x.points, sequence(nil, total))
		return
	}
	for id := first; id < total; id++ {
		x.root.insert(x.points, int32(id))
	}
}

// Nearest returns the nearest point at any distance, with the lowest id on a
// tie, or false when the index is empty.
func (x *Index) Nearest(query []float32) (Neighbour, bool) {
	s := borrowSearch(x)
	defer s.release()
	best := s.nearest(query, within(math.Inf(1)))
	return best, best.ID != nobody
}

// KNearest returns the k nearest points, or all if there are fewer, ascending by
// distance and then by id. It overwrites into, and allocates only if that is too small.
func (x *Index) KNearest(query []float32, k int, into []Neighbour) []Neighbour {
	k = min(k, x.Len())
	if k <= 0 {
		return into[:0]
	}
	s := borrowSearch(x)
	defer s.release()
	return append(into[:0], s.kNearest(query, k)...)
}

// sequence returns 0 to n-1, reusing into.
func sequence(into []int32, n int) []int32 {
	into = sized(into, n)
	for i := range into {
		into[i] = int32(i)
	}
	return into
}

// sized returns n elements of no particular value, reusing buffer if it can.
func sized[T any](buffer []T, n int) []T {
	if n > cap(buffer) {
		return make([]T, n, n+n/4)
	}
	return buffer[:n]
}

// roundUp returns the least multiple of unit that is at least n.
func roundUp(n, unit int) int { return (n + unit - 1) / unit * unit }
