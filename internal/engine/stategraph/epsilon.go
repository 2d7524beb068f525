package stategraph

import (
	"math"
	"slices"

	"github.com/brink-rl/brink/pkg/nearest"
)

// NodeShare is the share of the sample's states that automatic epsilon keeps as nodes.
const NodeShare = 0.2

// AutoEpsilon returns the epsilon at which the cover of a scaled sample keeps
// NodeShare of its states, or 0 where no more than that many are distinct.
func AutoEpsilon(z []float32, width int) float64 {
	return EpsilonFor(z, width, int(NodeShare*float64(len(z)/width)))
}

// EpsilonFor returns the epsilon at which the cover of the scaled states has
// about the given number of nodes, or 0 where no more than that many are distinct.
func EpsilonFor(z []float32, width, nodes int) float64 {
	const rounds = 9
	ids := make([]NodeID, len(z)/width)
	fits := func(epsilon float64) bool { return nearest.New(width).Cover(z, epsilon, nodes, ids) == len(ids) }
	if fits(0) {
		return 0
	}
	radius := Radius(z, width)
	low, high := radius/100, radius*2
	for range rounds {
		if middle := math.Sqrt(low * high); fits(middle) {
			high = middle
		} else {
			low = middle
		}
	}
	return math.Sqrt(low * high)
}

// Radius returns the root of the total variance of scaled states.
func Radius(z []float32, width int) float64 {
	_, variances := moments(slices.Chunk(z, width), width)
	total := 0.0
	for _, variance := range variances {
		total += variance
	}
	return math.Sqrt(total)
}

// SampleSize is the number of states that a scale and an automatic epsilon are fitted to.
const SampleSize = 20_000
