package stategraph

import (
	"iter"
	"math"
	"slices"

	"github.com/brink-rl/brink/internal/kernel/rowwise"
)

// A Scale maps each feature x to float32((x - Offset) / Span). It does not
// clip: later states often leave the range of those it was fitted to.
type Scale struct {
	Offset []float64 `json:"offset"`
	Span   []float64 `json:"span"` // positive; 1 for a constant feature
}

// Standard returns the mean and population deviation of a sample that is not empty.
func Standard(sample []float32, width int) Scale {
	return StandardOf(slices.Chunk(sample, width), width)
}

// StandardOf is Standard for states that lie apart in memory.
func StandardOf(sample iter.Seq[[]float32], width int) Scale {
	means, spans := moments(sample, width)
	for i, variance := range spans {
		if spans[i] = math.Sqrt(variance); variance == 0 {
			spans[i] = 1
		}
	}
	return Scale{Offset: means, Span: spans}
}

// moments returns each feature's mean and population variance. It sums in row
// order, so that every CPU gets the same bits. A sample's worth of equal
// float32 values sums exactly, so a constant feature's variance is 0.
func moments(states iter.Seq[[]float32], width int) (means, variances []float64) {
	means, variances = make([]float64, width), make([]float64, width)
	rows := 0.0
	for row := range states {
		rows++
		for i, x := range row {
			means[i] += float64(x)
		}
	}
	for i := range means {
		means[i] /= rows
	}
	for row := range states {
		for i, x := range row {
			d := float64(x) - means[i]
			variances[i] += float64(d * d) // the conversion keeps arm64 from fusing the two
		}
	}
	for i := range variances {
		variances[i] /= rows
	}
	return means, variances
}

// Append appends the scaled form of each row of states to z.
func (s Scale) Append(z, states []float32) []float32 {
	start := len(z)
	z = slices.Grow(z, len(states))[:start+len(states)]
	rowwise.Scale(z[start:], states, s.Offset, s.Span)
	return z
}

// Raw returns a scaled value of a feature in the feature's own units.
func (s Scale) Raw(feature int, z float64) float64 { return z*s.Span[feature] + s.Offset[feature] }

// A Range holds each feature's least and greatest value. The zero value is empty.
type Range struct {
	Min []float64 `json:"min"`
	Max []float64 `json:"max"`
}

// Include widens the range to hold each row of states.
func (r *Range) Include(states []float32, width int) {
	if len(states) == 0 {
		return
	}
	if r.Min == nil {
		r.Min, r.Max = slices.Repeat([]float64{math.Inf(1)}, width), slices.Repeat([]float64{math.Inf(-1)}, width)
	}
	low, high := slices.Clone(states[:width]), slices.Clone(states[:width])
	rowwise.Bound(low, high, states)
	for i := range width {
		if float64(low[i]) < r.Min[i] {
			r.Min[i] = float64(low[i])
		}
		if float64(high[i]) > r.Max[i] {
			r.Max[i] = float64(high[i])
		}
	}
}

// Scale returns the min-max scale, which maps the range to [0, 1].
func (r Range) Scale() Scale {
	s := Scale{Offset: slices.Clone(r.Min), Span: make([]float64, len(r.Min))}
	for i := range s.Span {
		if s.Span[i] = r.Max[i] - r.Min[i]; s.Span[i] == 0 {
			s.Span[i] = 1
		}
	}
	return s
}
