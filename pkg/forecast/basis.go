package forecast

import (
	"math"
	"slices"

	"github.com/brink-rl/brink/internal/kernel/matrix"
)

// maxLevels is the number of distinct values up to which each gets a knot.
const maxLevels = 16

// A shape is an input with what training needs to know of it.
type shape struct {
	input
	centre, deviation float32
	gate              float32 // scales all that the networks see of it, by its importance
}

// newShape places an input's knots among a sample of its values, which it sorts.
// Unit is the size of a move by one in a direction, or 0 for the sample's deviation.
func newShape(from source, values []float32, unit, gate float32) shape {
	slices.Sort(values)
	var m runningMoments
	for _, x := range values {
		m.add(clamp(x, quantile(values, 0.005), quantile(values, 0.995)))
	}
	for i := 0; m.constant() && i < len(values); i += max(len(values)-1, 1) {
		m.add(values[i])
	}
	s := shape{input: input{source: from}, centre: quantile(values, 0.5), deviation: m.deviation(), gate: gate}
	if unit == 0 {
		unit = s.deviation
	}
	s.Move = unit / 4

	levels := slices.Compact(slices.Clone(values))
	if s.Levels = len(levels) <= maxLevels && 4*len(levels) <= len(values); s.Levels {
		s.Knots = apart(levels, s.deviation)
		for k := 1; k < len(s.Knots); k++ {
			s.Move = max(s.Move, s.Knots[k]-s.Knots[k-1])
		}
	} else {
		low, high := values[0], values[len(values)-1]
		knots := []float32{low - (high-low)/2, low, quantile(values, 0.02)}
		for k := 1; k < tune.ramps; k++ {
			knots = append(knots, quantile(values, float64(k)/float64(tune.ramps)))
		}
		knots = append(knots, quantile(values, 0.98), high, high+(high-low)/2)
		slices.Sort(knots)
		s.Knots = apart(knots, s.deviation)
	}
	s.Gain = unit / (2 * s.Move)
	return s
}

// apart returns the sorted knots that are not too close to the one before, and at least two.
func apart(sorted []float32, deviation float32) []float32 {
	knots := []float32{sorted[0]}
	for _, knot := range sorted[1:] {
		if knot-knots[len(knots)-1] > max(1e-3*deviation, leastUnit) {
			knots = append(knots, knot)
		}
	}
	if len(knots) == 1 {
		knots = append(knots, knots[0]+max(1, knots[0], -knots[0]))
	}
	return knots
}

// basis returns the functions of the input that a member's weights multiply, with
// a row for each knot and a column for each function.
//
// The first is the standardised value, with soft tails. The others, scaled by
// detail, are a ramp between each two knots, or a peak at each level.
func (s shape) basis(detail float32) matrix.Matrix[float32] {
	functions := 1
	switch {
	case detail == 0:
	case s.Levels:
		functions += len(s.Knots)
	default:
		functions += max(len(s.Knots)-3, 0) // none out to the outermost knots, where no state was
	}
	b := matrix.New[float32](len(s.Knots), functions)
	for k, knot := range s.Knots {
		row := b.Row(k)
		row[0] = s.gate * float32(min(max(4*math.Asinh(float64(knot-s.centre)/float64(s.deviation)/4), -20), 20))
		for f := range functions - 1 {
			switch {
			case s.Levels && k == f:
				row[1+f] = s.gate * detail
			case s.Levels:
			case k > f+1:
				row[1+f] = s.gate * detail / 2
			default:
				row[1+f] = -s.gate * detail / 2
			}
		}
	}
	return b
}
