package localfit

import (
	"math"

	"gonum.org/v1/gonum/floats"
)

// A fit spends its time in three loops over columns, which have AVX2 twins.
// Columns lie one after another, and their length is a multiple of block.
const block = 16

// group divides the number of columns that dots is asked for.
const group = 4

// maxExponent keeps every exponential, and the product of two, a normal number.
const maxExponent = 200

// dotsPortable sets out[j] to the sum of the products of column j, u and v.
func dotsPortable(out, columns, u, v []float64) {
	v = v[:len(u)]
	for j := range out {
		column := columns[j*len(u):][:len(u)]
		var even, odd float64
		for i := 1; i < len(u); i += 2 {
			even += column[i-1] * u[i-1] * v[i-1]
			odd += column[i] * u[i] * v[i]
		}
		out[j] = even + odd
	}
}

// combinePortable adds each column, times its factor, to out.
func combinePortable(out, columns, factors []float64) {
	for j, factor := range factors {
		floats.AddScaled(out, factor, columns[j*len(out):][:len(out)])
	}
}

// expsPortable replaces each value, cut to within maxExponent of 0, by its exponential.
func expsPortable(x []float64) {
	for i, v := range x {
		x[i] = math.Exp(min(max(v, -maxExponent), maxExponent))
	}
}
