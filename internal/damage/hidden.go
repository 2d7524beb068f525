package damage

import (
	"math"
	"slices"

	"github.com/brink-rl/brink/pkg/episode"
)

// hiddenResets returns the steps of a long run of states at which it starts again from
// near its first state. It is for a log of so few episodes that their starts mark no region.
//
// Such a step ends near the start, and some feature's change, or the change of its
// change, is well beyond any that it has away from the start.
func hiddenResets(states episode.Rows, start []float32) (resets []int) {
	const (
		fewestSteps  = 50
		fewestResets = 3
		beyond       = 1.5
	)
	if states.Len() <= fewestSteps {
		return nil
	}
	// The last state may be a fall, or a repeat that stands for the final one.
	states = states.Slice(0, states.Len()-1)
	near := nearStart(states, start)
	// sizes calls each with the two sizes of every feature's move into state i.
	sizes := func(i int, each func(kind int, size float32)) {
		before, from, to := states.Row(max(i-2, 0)), states.Row(i-1), states.Row(i)
		for f := range to {
			each(2*f, max(to[f]-from[f], from[f]-to[f]))
			each(2*f+1, float32(math.Abs(float64(to[f]-2*from[f]+before[f]))))
		}
	}
	bounds, away := make([]float32, 2*states.Width), 0
	for i := 2; i < states.Len(); i++ {
		if !near[i] && !near[i-1] {
			away++
			sizes(i, func(kind int, size float32) { bounds[kind] = max(bounds[kind], size) })
		}
	}
	// An agent's first moves may be its most violent, and a state that has not left the start cannot return to it.
	leaps := 0
	for i := max(slices.Index(near, false), 2); i < states.Len(); i++ {
		isBeyond := false
		sizes(i, func(kind int, size float32) { isBeyond = isBeyond || bounds[kind] > 0 && size > beyond*bounds[kind] })
		if isBeyond && near[i] {
			resets = append(resets, i-1)
			i++ // The change of the next change is large too.
		} else if isBeyond {
			leaps++
		}
	}
	if 4*away < states.Len() || len(resets) < max(fewestResets, 2*leaps) {
		return nil
	}
	return resets
}

// nearStart reports for each state whether it is well within a standard deviation of the start, on average over the features.
func nearStart(states episode.Rows, start []float32) []bool {
	const radius = 0.8
	n := float64(states.Len())
	means, variances, varying := make([]float64, states.Width), make([]float64, states.Width), 0.0
	for i, v := range states.Values {
		means[i%states.Width] += float64(v) / n
	}
	for i, v := range states.Values {
		deviation := float64(v) - means[i%states.Width]
		variances[i%states.Width] += deviation * deviation / n
	}
	distances := make([]float64, states.Len())
	for f, variance := range variances {
		if variance <= 1e-12*means[f]*means[f] {
			continue
		}
		varying++
		for i := range distances {
			offset := float64(states.Row(i)[f] - start[f])
			distances[i] += offset * offset / variance
		}
	}
	near := make([]bool, len(distances))
	for i, distance := range distances {
		near[i] = distance < radius*radius*varying
	}
	return near
}
