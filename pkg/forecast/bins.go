package forecast

import (
	"math"
	"slices"
)

const (
	// The last bin ends at farthest times the model's horizon, and at leastReach steps or more.
	farthest   = 8
	leastReach = 160
	// binsBefore bounds the number of bins that end before the model's horizon.
	binsBefore = 9
)

// edgesFor returns the last step of each bin. They rise geometrically from 1, and the horizon is one of them.
func edgesFor(horizon int) []int {
	var edges []int
	ratio := max(math.Sqrt2, math.Pow(float64(horizon), 1.0/binsBefore))
	for k := binsBefore; k > 0; k-- {
		edges = append(edges, max(1, int(math.Round(float64(horizon)/math.Pow(ratio, float64(k))))))
	}
	for k := 0; k == 0 || edges[len(edges)-1] < max(farthest*horizon, leastReach); k++ {
		edges = append(edges, int(math.Round(float64(horizon)*math.Exp2(float64(k)/2))))
	}
	return slices.Compact(edges)
}

// binOf returns the bin that holds a number of steps, or len(edges) past the last.
func binOf(edges []int, steps int) int {
	bin, _ := slices.BinarySearch(edges, steps)
	return bin
}

// startOf returns the last step before a bin.
func startOf(edges []int, bin int) int {
	if bin == 0 {
		return 0
	}
	return edges[bin-1]
}
