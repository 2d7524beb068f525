package nearest

import (
	"cmp"
	"math"
	"slices"
)

// listSize is the most points that are scanned without a tree.
const listSize = 32

// A region is a set of points, in one of three forms:
//
//   - a list, if they are few;
//   - a tree, with one part for the points that its 16 bits cannot resolve;
//   - two parts, cut at a feature's median, if one tree cannot resolve most of them.
//
// Ordinary data is one tree. The other forms give outliers, drift and tight
// clusters a frame of their own. A region is built afresh whenever it grows by half,
// so a part holds at most two thirds of it, and the depth is logarithmic.
type region struct {
	size, builtSize int
	first           int32     // the lowest id
	low, high       []float32 // the box around all the points

	list    []int32
	tree    *tree
	parts   []*region
	feature int // a new point goes to the second of two parts if this is at least cut
	cut     float32
}

// newRegion takes ownership of ids.
func newRegion(points table, ids []int32) *region {
	r := &region{
		builtSize: len(ids),
		first:     nobody,
		low:       slices.Repeat([]float32{math.MaxFloat32}, points.width),
		high:      slices.Repeat([]float32{-math.MaxFloat32}, points.width),
	}
	for _, id := range ids {
		r.enclose(id, points.at(id))
	}
	if len(ids) <= listSize {
		r.list = slices.Clip(ids)
		return r
	}
	var refused []int32
	if r.tree, refused = newTree(points, ids); r.tree != nil {
		r.parts = []*region{newRegion(points, refused)}
	} else {
		r.halve(points, ids)
	}
	return r
}

// halve shares the points between two parts, along the widest feature.
func (r *region) halve(points table, ids []int32) {
	extent := func(i int) float64 { return float64(r.high[i]) - float64(r.low[i]) }
	for i := range r.low {
		if extent(i) > extent(r.feature) {
			r.feature = i
		}
	}
	value := func(id int32) float32 { return points.at(id)[r.feature] }
	slices.SortFunc(ids, func(a, b int32) int {
		return cmp.Or(cmp.Compare(value(a), value(b)), cmp.Compare(a, b))
	})
	middle := len(ids) / 2
	r.cut = value(ids[middle])
	r.parts = []*region{newRegion(points, ids[:middle]), newRegion(points, ids[middle:])}
}

func (r *region) enclose(id int32, point []float32) {
	r.size++
	r.first = min(r.first, id)
	for i, v := range point {
		if v < r.low[i] {
			r.low[i] = v
		}
		if v > r.high[i] {
			r.high[i] = v
		}
	}
}

func (r *region) outgrownAt(size int) bool {
	if r.parts == nil {
		return size > listSize
	}
	return size >= r.builtSize+r.builtSize/2
}

func (r *region) insert(points table, id int32) {
	if r.outgrownAt(r.size + 1) {
		*r = *newRegion(points, r.appendIDs([]int32{id}))
		return
	}
	point := points.at(id)
	r.enclose(id, point)
	switch {
	case r.parts == nil:
		r.list = append(r.list, id)
	case r.tree != nil:
		if !r.tree.insert(id, point) {
			r.parts[0].insert(points, id)
		}
	case point[r.feature] < r.cut:
		r.parts[0].insert(points, id)
	default:
		r.parts[1].insert(points, id)
	}
}

func (r *region) appendIDs(ids []int32) []int32 {
	ids = append(ids, r.list...)
	if r.tree != nil {
		for i := range r.tree.leaves.members {
			ids = append(ids, r.tree.leaves.members[i].present()...)
		}
	}
	for _, part := range r.parts {
		ids = part.appendIDs(ids)
	}
	return ids
}

// bound returns a neighbour that no point of the region comes before. It needs
// no margin: it sums as squared does, and rounding never reverses an order.
func (r *region) bound(query []float32) Neighbour {
	var sum float64
	for i, v := range query {
		d := float64(v) - float64(min(max(v, r.low[i]), r.high[i]))
		sum += float64(d * d)
	}
	return Neighbour{ID: r.first, Squared: sum}
}
