package experience

import (
	"math/rand/v2"

	"github.com/brink-rl/brink/internal/engine/stategraph"
	"github.com/brink-rl/brink/pkg/episode"
)

// Sample returns up to size distinct numbers below n, in an order that depends on the seed alone.
func Sample(n, size int, seed uint64) []int {
	random, moved := rand.New(rand.NewPCG(seed, uint64(n))), map[int]int{}
	at := func(i int) int {
		if value, ok := moved[i]; ok {
			return value
		}
		return i
	}
	drawn := make([]int, min(n, size))
	for i := range drawn {
		j := i + random.IntN(n-i)
		drawn[i], moved[j] = at(j), at(i)
	}
	return drawn
}

// Gather returns the values of the given rows.
func Gather(all episode.Rows, rows []int) []float32 {
	values := make([]float32, 0, len(rows)*all.Width)
	for _, row := range rows {
		values = append(values, all.Row(row)...)
	}
	return values
}

// Unscale undoes a scale.
func Unscale(scale stategraph.Scale, scaled []float32) []float32 {
	raw := make([]float32, len(scaled))
	for i, z := range scaled {
		// Rounding would turn a logged 0 into 1e-8.
		if value := scale.Raw(i, float64(z)); max(value, -value) > 1e-6*scale.Span[i] {
			raw[i] = float32(value)
		}
	}
	return raw
}
