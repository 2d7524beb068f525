package matrix

import (
	"math"
	"slices"
)

// Points are laid out for measuring the distance to all of them at once.
type Points struct {
	count, stride int
	features      []float32 // a row for each feature, padded with infinities to a multiple of 64 points
}

// NewPoints copies row-major points that have width features.
func NewPoints(points []float32, width int) Points {
	p := Points{count: len(points) / width}
	p.stride = (p.count + 63) &^ 63
	p.features = slices.Repeat([]float32{float32(math.Inf(1))}, p.stride*width)
	for i := range p.count {
		for j, value := range points[i*width:][:width] {
			p.features[j*p.stride+i] = value
		}
	}
	return p
}

// Distances returns the squared distance from a finite query to each point, and
// the least of them. It reuses the memory of into. There must be a point.
func (p Points) Distances(query, into []float32) (squares []float32, least float32) {
	squares = slices.Grow(into[:0], p.stride)[:p.count]
	query = query[:len(p.features)/p.stride]
	if wide {
		return squares, distancesAVX512(&squares[0], &query[0], &p.features[0], 4*p.stride, len(query), p.stride)
	}
	if vectorised {
		return squares, distancesAVX2(&squares[0], &query[0], &p.features[0], 4*p.stride, len(query), p.stride)
	}
	clear(squares)
	for j, x := range query {
		for i, value := range p.features[j*p.stride:][:p.count] {
			squares[i] += (x - value) * (x - value)
		}
	}
	return squares, slices.Min(squares)
}
