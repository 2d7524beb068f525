// Package rowwise holds the loops that every logged state passes through. Each
// has a vector form, which gives the same bits as the portable one.
package rowwise

import (
	"math"
	"slices"
)

// FirstNotFinite returns the index of the first NaN or infinity, or -1.
func FirstNotFinite(values []float32) int {
	const exponent = 0x7f800000
	for i := knownFinite(values); i < len(values); i++ {
		if math.Float32bits(values[i])&exponent == exponent {
			return i
		}
	}
	return -1
}

func boundPortable(low, high, rows []float32) {
	for row := range slices.Chunk(rows, len(low)) {
		for i, x := range row {
			if x < low[i] {
				low[i] = x
			}
			if x > high[i] {
				high[i] = x
			}
		}
	}
}

func scalePortable(out, rows []float32, offset, span []float64) {
	width := len(offset)
	for at := 0; at < len(rows); at += width {
		scaled, span := out[at:][:width], span[:width]
		for i, x := range rows[at:][:width] {
			v := (float64(x) - offset[i]) / span[i]
			if math.Abs(v) > math.MaxFloat32 {
				v = math.Copysign(math.MaxFloat32, v)
			}
			scaled[i] = float32(v)
		}
	}
}

// Bound widens low and high to hold each of the rows, which are finite and as wide as they are.
func Bound(low, high, rows []float32) { bound(low, high[:len(low)], rows) }

// Scale writes float32((x - offset) / span) for each value of the rows, or the
// largest float32 of its sign where that overflows. out must not overlap the rows.
func Scale(out, rows []float32, offset, span []float64) {
	scale(out[:len(rows)], rows, offset, span[:len(offset)])
}

// Lanes is the width of the rows that Combine adds up.
const Lanes = 32

// Combine writes the sum of the rows, each times its weight. It rounds every product and every sum, in order.
func Combine(out *[Lanes]float32, weights []float32, rows [][Lanes]float32) {
	combine(out, weights, rows[:len(weights)])
}

func combinePortable(out *[Lanes]float32, weights []float32, rows [][Lanes]float32) {
	var sums [Lanes]float32
	for i, weight := range weights {
		for lane, v := range &rows[i] {
			sums[lane] += float32(weight * v) // the conversion keeps arm64 from fusing the two
		}
	}
	*out = sums
}
