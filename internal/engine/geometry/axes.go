package geometry

import (
	"math"
	"math/rand/v2"

	"github.com/brink-rl/brink/internal/engine/stategraph"
	"github.com/brink-rl/brink/internal/kernel/rowwise"
)

// principalAxes returns the leading principal axes of a scaled sample, by subspace iteration.
// A library's routines would be as quick, but their last bits depend on the CPU.
func principalAxes(s sample, scale stategraph.Scale) [][Components]float32 {
	const mostRows, rounds = 2048, 6
	width, count := len(scale.Span), min(len(s), mostRows)
	rows, columns := make([]float32, 0, count*width), make([]float32, count*width)
	for i := range count {
		rows = scale.Append(rows, s[i*len(s)/count].state)
		for feature, z := range rows[i*width:] {
			columns[feature*count+i] = z
		}
	}

	axes, scores := make([][Components]float32, width), make([][Components]float32, count)
	random := rand.NewPCG(1, 1)
	for feature := range axes {
		for c := range Components {
			axes[feature][c] = float32(int8(random.Uint64()))
		}
	}
	for range rounds {
		for i := range scores {
			rowwise.Combine(&scores[i], rows[i*width:][:width], axes)
		}
		for feature := range axes {
			rowwise.Combine(&axes[feature], columns[feature*count:][:count], scores)
		}
		orthonormalise(axes)
	}
	return axes
}

// orthonormalise is Gram-Schmidt on the columns. One that the others nearly span becomes zero.
func orthonormalise(axes [][Components]float32) {
	const negligible = 1e-5 // of a column's length: about what rounding leaves
	var done [][]float64
	for c := range Components {
		column := make([]float64, len(axes))
		for i := range axes {
			column[i] = float64(axes[i][c])
		}
		before := math.Sqrt(dot(column, column))
		for _, other := range done {
			shared := dot(column, other)
			for i := range column {
				column[i] -= float64(shared * other[i])
			}
		}
		factor := 0.0
		if length := math.Sqrt(dot(column, column)); length > negligible*before {
			factor = 1 / length
		}
		for i := range column {
			column[i] = float64(column[i] * factor)
			axes[i][c] = float32(column[i])
		}
		done = append(done, column)
	}
}

func dot(a, b []float64) (sum float64) {
	for i, v := range a {
		sum += float64(v * b[i]) // the conversion keeps arm64 from fusing the two
	}
	return sum
}
