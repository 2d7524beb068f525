package forecast

import (
	"math"
	"math/rand/v2"
	"slices"

	"github.com/brink-rl/brink/internal/kernel/matrix"
)

const (
	// The shares of held-out states that lie beyond the ranges, at most, and beyond the radius.
	outOfRangeShare, outOfRadiusShare = 0.003, 0.008
	// leastMargin is the least factor by which a range is wider than what was logged.
	leastMargin = 1.25

	maxAnchors       = 192
	maxSpaceFeatures = 16
	// rounding is the least radius: a logged state that was printed and read back is familiar.
	rounding = 1e-4
	// maxCoordinate bounds a point's coordinates, and maxNovelty a novelty, so that both stay finite.
	maxCoordinate, maxNovelty = 1e6, 1e6
)

// A space maps a state to a point, whose coordinates are (value-Scale.Middle)*Factors
// of some features, held within maxCoordinate of zero.
type space struct {
	Features []int
	Factors  []float32
}

// newSpace takes the most important features, and stretches each by its importance.
func newSpace(importance []float64, s scale) space {
	var sp space
	order := descending(importance)
	for rank, j := range order[:min(len(order), maxSpaceFeatures)] {
		weight := math.Sqrt((importance[j] + 1e-12) / (importance[order[0]] + 1e-12))
		if rank == 0 || importance[j] > 0 {
			sp.Features, sp.Factors = append(sp.Features, j), append(sp.Factors, float32(max(weight, 0.1))/s.Deviation[j])
		}
	}
	return sp
}

// appendPoint appends a state's coordinates.
func (sp space) appendPoint(points, state []float32, s scale) []float32 {
	for k, j := range sp.Features {
		points = append(points, matrix.Clamp((bounded(state[j])-s.Middle[j])*sp.Factors[k], -maxCoordinate, maxCoordinate))
	}
	return points
}

// novelty is at most 1 for a familiar state. It is the larger of the distance to
// the nearest anchor over the radius, and the scale's excess.
func (w *workspace) novelty(state []float32) float64 {
	var least float32
	w.point = w.Space.appendPoint(w.point[:0], state, w.Scale)
	w.squares, least = w.anchors.Distances(w.point, w.squares)
	return min(max(math.Sqrt(float64(least))/float64(w.Radius), float64(w.Scale.excess(state))), maxNovelty)
}

// Excesses returns how far each value of a logged state lies from the middle of its familiar range, which is 1 at its ends.
func (f *Forecast) Excesses(state []float32) []float32 {
	excesses := make([]float32, len(state))
	for j, value := range state {
		excesses[j] = abs(bounded(value)-f.Scale.Middle[j]) / f.Scale.Reach[j]
	}
	return excesses
}

// fitFamiliarity places the anchors among some states, and then sets the radius
// and widens the ranges so that about 1% of the states of other episodes lie outside.
func (c *content) fitFamiliarity(states, others [][]float32, rng *rand.Rand) {
	var points []float32
	for _, state := range states {
		points = c.Space.appendPoint(points, state, c.Scale)
	}
	width := len(c.Space.Features)
	c.Anchors = spreadOver(points, width, rng)

	anchors := matrix.NewPoints(c.Anchors, width)
	var distances, excesses, point, squares []float32
	for _, state := range others {
		var least float32
		point = c.Space.appendPoint(point[:0], state, c.Scale)
		squares, least = anchors.Distances(point, squares)
		distances, excesses = append(distances, float32(math.Sqrt(float64(least)))), append(excesses, c.Scale.excess(state))
	}
	slices.Sort(distances)
	slices.Sort(excesses)
	c.Radius = max(1.001*quantile(distances, 1-outOfRadiusShare), rounding)
	margin := max(1.001*quantile(excesses, 1-outOfRangeShare), leastMargin)
	for j := range c.Scale.Reach {
		c.Scale.Reach[j] *= margin
	}
}

// spreadOver picks anchors among row-major points. Each is drawn with a chance
// that grows with the fourth power of its distance from the anchors before it, so
// that thinly visited regions get their share.
func spreadOver(points []float32, width int, rng *rand.Rand) (anchors []float32) {
	all := matrix.NewPoints(points, width)
	nearest := slices.Repeat([]float64{math.Inf(1)}, len(points)/width)
	var squares []float32
	for next := rng.IntN(len(nearest)); len(anchors) < maxAnchors*width; {
		anchor := points[next*width:][:width]
		anchors = append(anchors, anchor...)
		squares, _ = all.Distances(anchor, squares)
		total := 0.0
		for i, square := range squares {
			if chance := float64(square) * float64(square); chance < nearest[i] {
				nearest[i] = chance
			}
			total += nearest[i]
		}
		if total == 0 {
			break
		}
		left := total * rng.Float64()
		for next = 0; next < len(nearest)-1 && left >= nearest[next]; next++ {
			left -= nearest[next]
		}
	}
	return anchors
}

// quantile returns the least of the sorted values that has the given share at or below it.
func quantile(sorted []float32, share float64) float32 {
	return sorted[max(int(math.Ceil(share*float64(len(sorted))))-1, 0)]
}
