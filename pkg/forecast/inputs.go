package forecast

import (
	"math"

	"github.com/brink-rl/brink/internal/kernel/matrix"
)

// A summary says what an input takes from a feature. All but the present value
// are of logged features only, and look at the steps that lagsFor lists.
type summary int

const (
	present    summary = iota // the value now
	lastChange                // the value now, less that one step ago
	pastMean                  // the mean of the values at the lags
	drift                     // the value now, less pastMean
	pastSpread                // the mean distance from pastMean of the values at the lags
	summaries                 // their number
)

const (
	// maxLags bounds the past states that a summary reads.
	maxLags = 32
	// largest bounds every value that enters a sum or a difference, so that none overflows.
	largest = 1e30
)

// A source is one number that can be computed from a state and its past.
type source struct {
	Feature int
	Summary summary
}

// An input is a source that the networks see.
type input struct {
	source
	// Knots rise strictly, and are from 2 to matrix.MaxKnots. A value beyond them counts as the nearest.
	Knots []float32
	// Levels says that the log holds no values but the knots.
	Levels bool
	// The input adds Gain times the effect of going up from value-Move, and of going
	// up to value+Move, to the two sides of its feature's slope.
	Move, Gain float32
}

func axesOf(inputs []input) []matrix.Axis {
	axes, row := make([]matrix.Axis, len(inputs)), 0
	for j, in := range inputs {
		axes[j] = matrix.NewAxis(in.Knots, row)
		row += len(in.Knots)
	}
	return axes
}

func sourcesIn(inputs []input) []source {
	sources := make([]source, len(inputs))
	for j, in := range inputs {
		sources[j] = in.source
	}
	return sources
}

// lagsFor returns how many steps ago the states were that summaries read: all of
// a short history, and evenly spaced ones of a long history.
func lagsFor(history int) []int {
	lags := make([]int, min(history, maxLags))
	for i := range lags {
		lags[i] = 1 + i*(history-1)/max(len(lags)-1, 1)
	}
	return lags
}

// readSources computes each source's value at a moment.
func readSources(values []float32, sources []source, m *moment, lags []int) {
	values, state := values[:len(sources)], m.state
	for j, s := range sources {
		values[j] = bounded(state[s.Feature])
		if s.Summary != present {
			values[j] = s.summarise(values[j], m, lags)
		}
	}
}

func (s source) summarise(now float32, m *moment, lags []int) float32 {
	known := m.past.Len()
	ago := func(steps int) float64 {
		if known == 0 {
			return float64(now)
		}
		return float64(bounded(m.past.Values[max(known-steps, 0)*m.past.Width+s.Feature]))
	}
	if s.Summary == lastChange {
		return float32(float64(now) - ago(1))
	}
	var mean, spread float64
	for _, lag := range lags {
		mean += ago(lag)
	}
	mean /= float64(len(lags))
	switch s.Summary {
	case pastMean:
		return float32(mean)
	case drift:
		return float32(float64(now) - mean)
	}
	for _, lag := range lags {
		spread += math.Abs(ago(lag) - mean)
	}
	return float32(spread / float64(len(lags)))
}

func bounded(x float32) float32 { return matrix.Clamp(x, -largest, largest) }

func abs(x float32) float32 { return math.Float32frombits(math.Float32bits(x) &^ (1 << 31)) }
