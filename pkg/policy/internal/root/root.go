// Package root finds the point at which a limit starts, or ceases, to hold.
package root

import "math"

// Smallest returns the least x in [exp(low), exp(high)] with slack(x) >= 0, for
// a slack that rises with x, or exp(high) if there is none. NaN counts as
// negative. It always keeps the feasible end of its bracket, so the limit holds
// at the result and not merely near it.
//
// It bisects log(x), and once the bracket is narrow uses false position with
// the Illinois rule, which needs a fifth as many calls.
func Smallest(low, high float64, slack func(x float64) float64) float64 {
	atLow := slack(math.Exp(low))
	if atLow >= 0 {
		return math.Exp(low)
	}
	atHigh := math.NaN()
	lastWasHigh := false
	for step := 0; step < 100 && high-low > 1e-13; step++ {
		next := low + (high-low)*atLow/(atLow-atHigh)
		if high-low > 1 || step > 40 || !(low < next && next < high) {
			next = (low + high) / 2
		}
		at := slack(math.Exp(next))
		if at >= 0 {
			if high-low <= 1 && at < 1e-15 {
				return math.Exp(next)
			}
			if lastWasHigh {
				atLow /= 2
			}
			high, atHigh = next, at
		} else {
			if !lastWasHigh {
				atHigh /= 2
			}
			low, atLow = next, at
		}
		lastWasHigh = at >= 0
	}
	return math.Exp(high)
}

// Furthest bisects for the greatest x in [0, 1] that is allowed, taking 0 to be.
func Furthest(halvings int, allowed func(x float64) bool) float64 {
	if allowed(1) {
		return 1
	}
	low, high := 0.0, 1.0
	for range halvings {
		if middle := (low + high) / 2; allowed(middle) {
			low = middle
		} else {
			high = middle
		}
	}
	return low
}
