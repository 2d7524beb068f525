// Package alert decides when a rising risk deserves an alert.
//
// The threshold is the risk that only a chosen share of the episodes without a
// failure ever exceed. An episode raises one alert for each excursion above it.
package alert

import (
	"slices"
)

// Highest bounds a threshold, so that a failure which the model is sure of always raises an alert.
const Highest = 0.999

// Threshold returns the risk that a further episode exceeds with probability
// rate, given the peak risks of episodes like it that did not fail. It returns
// false where they are too few to tell: fewer than 1/rate - 1.
func Threshold(peaks []float64, rate float64) (float64, bool) {
	// A further peak is equally likely to take any of the n+1 ranks.
	n := float64(len(peaks))
	rank := (n + 1) * (1 - rate)
	if rank > n+1e-9 {
		return 0, false
	}
	sorted := slices.Sorted(slices.Values(peaks))
	below := max(int(rank), 1)
	if below == len(sorted) {
		return min(sorted[below-1], Highest), true
	}
	return min(sorted[below-1]+max(rank-float64(below), 0)*(sorted[below]-sorted[below-1]), Highest), true
}
