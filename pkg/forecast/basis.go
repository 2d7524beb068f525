package forecast

import (
	"math"
	"math/rand/v2"
	"slices"

	"github.com/brink-rl/brink/internal/kernel/matrix"
	"github.com/brink-rl/brink/internal/neural"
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
		m.add(matrix.Clamp(x, quantile(values, 0.005), quantile(values, 0.995)))
	}
	for i := 0; m.constant() && i < len(values); i += max(len(values)-1, 1) {
		m.add(values[i])
	}
	s := shape{input: input{source: from}, centre: quantile(values, 0.5), deviation: m.deviation(), gate: gate}
	if unit == 0 {
		unit = s.deviation
	}
	s.Move = move * unit

	levels := slices.Compact(slices.Clone(values))
	if s.Levels = len(levels) <= maxLevels && 4*len(levels) <= len(values); s.Levels {
		s.Knots = apart(levels, s.deviation)
		gap := s.Knots[1] - s.Knots[0]
		for k := 1; k < len(s.Knots); k++ {
			gap = min(gap, s.Knots[k]-s.Knots[k-1])
		}
		s.Move = max(s.Move, gap)
	} else {
		low, high := values[0], values[len(values)-1]
		knots := []float32{low - (high-low)/2, low, quantile(values, 0.02)}
		for k := 1; k < intervals; k++ {
			knots = append(knots, quantile(values, float64(k)/float64(intervals)))
		}
		knots = append(knots, quantile(values, 0.98), high, high+(high-low)/2)
		slices.Sort(knots)
		s.Knots = apart(knots, s.deviation)
	}
	if len(levels) > 1 {
		s.Gain = unit / (2 * s.Move)
	}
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
// The first is the standardised value, with soft tails. The others are
// a ramp between each two knots, or a peak at each level.
func (s shape) basis() matrix.Matrix[float32] {
	functions := 1 + max(len(s.Knots)-3, 0) // no ramp leads to the outermost knots, where no state was
	if s.Levels {
		functions = 1 + len(s.Knots)
	}
	b := matrix.New[float32](len(s.Knots), functions)
	for k, knot := range s.Knots {
		row := b.Row(k)
		row[0] = s.gate * float32(min(max(4*math.Asinh(float64(knot-s.centre)/float64(s.deviation)/4), -20), 20))
		for f := range functions - 1 {
			switch {
			case s.Levels && k == f:
				row[1+f] = s.gate
			case s.Levels:
			case k > f+1:
				row[1+f] = s.gate / 2
			default:
				row[1+f] = -s.gate / 2
			}
		}
	}
	return b
}

// tableWeights are the parameters behind a member's table. Each input's rows of
// the table are its basis times its weights, so neighbouring knots learn together.
type tableWeights struct {
	bases             []matrix.Matrix[float32]
	knots             int
	weights, gradient matrix.Matrix[float32]
	zeros             []float32
	adam              *neural.Adam[float32]
}

func newTableWeights(shapes []shape, rng *rand.Rand) *tableWeights {
	w, functions := &tableWeights{}, 0
	for _, s := range shapes {
		basis := s.basis()
		w.bases, w.knots, functions = append(w.bases, basis), w.knots+basis.Rows, functions+basis.Cols
	}
	w.weights, w.gradient = matrix.New[float32](functions, memberLayers[0]), matrix.New[float32](functions, memberLayers[0])
	neural.Layer[float32]{Weights: w.weights, Bias: make([]float32, memberLayers[0])}.Randomise(rng)
	w.zeros, w.adam = make([]float32, w.weights.Stride), neural.NewAdam(w.weights.Values)
	return w
}

// expand writes the table.
func (w *tableWeights) expand(table matrix.Matrix[float32]) {
	knot, function := 0, 0
	for _, basis := range w.bases {
		matrix.Multiply(table.Slice(knot, knot+basis.Rows), basis.View(), w.weights.Slice(function, function+basis.Cols), w.zeros)
		knot, function = knot+basis.Rows, function+basis.Cols
	}
}

// descend takes a step, given the gradient with respect to the table.
func (w *tableWeights) descend(ofTable matrix.Matrix[float32], rate, decay float64) {
	knot, function := 0, 0
	for _, basis := range w.bases {
		matrix.Multiply(w.gradient.Slice(function, function+basis.Cols), basis.T(), ofTable.Slice(knot, knot+basis.Rows), w.zeros)
		knot, function = knot+basis.Rows, function+basis.Cols
	}
	w.adam.Descend(w.gradient.Values, rate, decay)
}
