package interpolate

import (
	"errors"
	"math"

	"gonum.org/v1/gonum/floats"
)

// A Constraint is a convex function h. The point x is feasible if h(x) <= 0.
type Constraint interface {
	Value(x []float64) float64
	// Gradient overwrites dst with a subgradient of h at x.
	Gradient(dst, x []float64)
}

// A Box holds each coordinate between Low and High, which may be infinite.
type Box struct {
	Low, High []float64
}

// worst returns the coordinate that is furthest out, and by how much.
func (b Box) worst(x []float64) (index int, excess float64) {
	excess = math.Inf(-1)
	for i, value := range x {
		if out := max(b.Low[i]-value, value-b.High[i]); out > excess {
			index, excess = i, out
		}
	}
	return index, excess
}

// Value returns the most by which a coordinate is out of its range.
func (b Box) Value(x []float64) float64 {
	_, excess := b.worst(x)
	return excess
}

// Gradient points out of the box along that coordinate.
func (b Box) Gradient(dst, x []float64) {
	clear(dst)
	i, _ := b.worst(x)
	dst[i] = 1
	if b.Low[i]-x[i] > x[i]-b.High[i] {
		dst[i] = -1
	}
}

// A HalfSpace holds the points with Normal'x <= Offset.
type HalfSpace struct {
	Normal []float64
	Offset float64
}

// Value returns Normal'x - Offset.
func (h HalfSpace) Value(x []float64) float64 { return floats.Dot(h.Normal, x) - h.Offset }

// Gradient is Normal.
func (h HalfSpace) Gradient(dst, _ []float64) { copy(dst, h.Normal) }

// A Ball holds the points within a Euclidean distance of its center.
type Ball struct {
	Center []float64
	Radius float64
}

// Value returns the distance from Center, less Radius.
func (b Ball) Value(x []float64) float64 { return b.distance(x) - b.Radius }

func (b Ball) distance(x []float64) float64 {
	sum := 0.0
	for i, center := range b.Center {
		sum += (x[i] - center) * (x[i] - center)
	}
	if 1e-280 < sum && sum < 1e280 {
		return math.Sqrt(sum)
	}
	return floats.Distance(x, b.Center, 2) // many times slower, but the squares cannot leave the range
}

// Gradient is the unit vector away from Center, or zero there.
func (b Ball) Gradient(dst, x []float64) {
	floats.SubTo(dst, x, b.Center)
	if distance := b.distance(x); distance > 0 {
		floats.Scale(1/distance, dst)
	}
}

// Max is the intersection of its constraints. Their scales matter: the
// projection lands nearest the boundary when they are about equal at the anchor.
type Max []Constraint

// active returns the constraint with the largest value, or one whose value is NaN.
func (m Max) active(x []float64) (active Constraint, largest float64) {
	largest = math.Inf(-1)
	for _, constraint := range m {
		if value := constraint.Value(x); value > largest || math.IsNaN(value) {
			active, largest = constraint, value
		}
	}
	return active, largest
}

// Value returns the largest of the values.
func (m Max) Value(x []float64) float64 {
	_, largest := m.active(x)
	return largest
}

// Gradient is that of the constraint with the largest value.
func (m Max) Gradient(dst, x []float64) {
	clear(dst)
	if active, _ := m.active(x); active != nil {
		active.Gradient(dst, x)
	}
}

// validate checks this package's own constraints against a dimension.
func validate(constraint Constraint, d int) error {
	var parts [][]float64
	switch c := constraint.(type) {
	case nil:
		return errors.New("the constraint is nil")
	case Box:
		parts = [][]float64{c.Low, c.High}
	case HalfSpace:
		parts = [][]float64{c.Normal}
	case Ball:
		parts = [][]float64{c.Center}
	case Max:
		for _, member := range c {
			if err := validate(member, d); err != nil {
				return err
			}
		}
	}
	for _, part := range parts {
		if len(part) != d || floats.HasNaN(part) {
			return errors.New("the constraint needs a number for each of the anchor's coordinates")
		}
	}
	return nil
}
