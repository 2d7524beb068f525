package forecast

import (
	"math"
	"slices"

	"github.com/brink-rl/brink/internal/kernel/matrix"
	"github.com/brink-rl/brink/internal/kernel/rowwise"
)

const (
	// wildShare is the share of the episodes whose extremes are left out of a feature's range.
	wildShare = 0.02
	// wildExcess is the excess past which a state says nothing of what is usual.
	wildExcess = 4
	// leastUnit keeps the inverse of a deviation or of a reach finite.
	leastUnit = 1e-20
)

// A scale says what is usual for each feature.
type scale struct {
	// A feature's range runs from Middle-Reach to Middle+Reach. Reach is positive.
	Middle, Reach []float32
	// Deviation is that of the logged values within the range, or 1 for a constant.
	Deviation []float32
}

// excess returns the largest of |value-Middle|/Reach, which is at most 1 within the ranges.
func (s scale) excess(state []float32) float32 {
	var worst float32
	middle, reach := s.Middle[:len(state)], s.Reach[:len(state)]
	for j, x := range state {
		if distance := abs(x - middle[j]); distance > worst*reach[j] {
			worst = distance / reach[j]
		}
	}
	return worst
}

// rangesOf returns a scale without deviations. A range holds all but the most
// extreme few of the pieces, so that one wild episode cannot stretch it.
func rangesOf(l *log) scale {
	width := len(l.schema.Features())
	lots := min(len(l.pieces), 2048, max(64, 1<<19/width)) // pieces share a lot where they are many
	lows, highs := slices.Repeat([]float32{math.MaxFloat32}, lots*width), slices.Repeat([]float32{-math.MaxFloat32}, lots*width)
	for i, p := range l.pieces {
		at := i * lots / len(l.pieces) * width
		rowwise.Bound(lows[at:at+width], highs[at:at+width], l.states[p.episode].Slice(p.first, p.end).Values)
	}
	dropped := 0
	if lots >= 5 {
		dropped = int(math.Ceil(wildShare * float64(lots)))
	}
	s := scale{Middle: make([]float32, width), Reach: make([]float32, width)}
	least, most := make([]float32, lots), make([]float32, lots)
	for j := range width {
		for k := range lots {
			least[k], most[k] = bounded(lows[k*width+j]), bounded(highs[k*width+j])
		}
		slices.Sort(least)
		slices.Sort(most)
		low, high := least[dropped], most[lots-1-dropped]
		if low == high { // the feature is constant, or a rare flag
			low, high = least[0], most[lots-1]
		}
		s.Middle[j] = (low + high) / 2
		s.Reach[j] = max((high-low)/2, 1e-6*max(high, -low), leastUnit)
		if low == high {
			s.Reach[j] = max(s.Reach[j], rounding)
		}
	}
	return s
}

// fitDeviations measures a sample of states, each held within the ranges.
func (s *scale) fitDeviations(states [][]float32) {
	moments := make([]runningMoments, len(s.Middle))
	for _, state := range states {
		for j, x := range state {
			moments[j].add(matrix.Clamp(x, s.Middle[j]-s.Reach[j], s.Middle[j]+s.Reach[j]))
		}
	}
	s.Deviation = make([]float32, len(moments))
	for j, m := range moments {
		s.Deviation[j] = m.deviation()
	}
}

// runningMoments sums values less the first of them, so that a large offset costs no precision.
type runningMoments struct{ count, first, sum, squares float64 }

func (m *runningMoments) add(x float32) {
	if m.count == 0 {
		m.first = float64(x)
	}
	d := float64(x) - m.first
	m.count, m.sum, m.squares = m.count+1, m.sum+d, m.squares+d*d
}

func (m runningMoments) mean() float32 { return float32(m.first + m.sum/m.count) }

func (m runningMoments) constant() bool { return m.squares == 0 }

// deviation is 1 for a constant.
func (m runningMoments) deviation() float32 {
	if m.constant() {
		return 1
	}
	return float32(math.Sqrt(max(m.squares/m.count-m.sum*m.sum/(m.count*m.count), leastUnit*leastUnit)))
}
