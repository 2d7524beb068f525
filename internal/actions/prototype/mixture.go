package prototype

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/brink-rl/brink/internal/actions/experience"
	"github.com/brink-rl/brink/internal/kernel/matrix"
)

// weight is a rule's influence at its prototype, against the default's 1.
const weight = 10

// A mixture is a set of prototypes, with the actions that fit a sample of steps best.
type mixture struct {
	*sample
	prototypes []int // rows of the log
	sharpness  float64
	influences [][]float64 // by rule, then step; never changed, so mixtures share them

	total   []float64   // of the influences at each step, the default's included
	offsets [][]float64 // from the mean action, by rule
	loss    float64     // the squared error, less that of the mean action
}

// A sample is the steps that mixtures are fitted to.
type sample struct {
	log       *experience.Log
	rows      []int
	mean      []float64     // action, encoded
	low, high []float64     // of each value of an action
	targets   [][]float64   // by value, then step: the action less the mean
	points    matrix.Points // the scaled states
	shares    [][]float64   // scratch, by rule, then step
	squares   []float32     // scratch, by step
}

func newSample(log *experience.Log, rows []int, rules int) *sample {
	size := log.Space.Size
	table := func(n int) [][]float64 { return slices.Collect(slices.Chunk(make([]float64, n*len(rows)), len(rows))) }
	s := &sample{log: log, rows: rows, low: log.Space.Range.Min, high: log.Space.Range.Max, targets: table(size), shares: table(rules)}
	s.points = matrix.NewPoints(experience.Gather(log.Scaled, rows), log.Scaled.Width)
	if log.Space.Discrete {
		s.low, s.high = make([]float64, size), slices.Repeat([]float64{1}, size)
	}
	action := make([]float64, size)
	for step, row := range rows {
		log.Encode(action, row)
		for i, value := range action {
			s.targets[i][step] = value
		}
	}
	for i, target := range s.targets {
		s.mean = append(s.mean, floats.Sum(target)/float64(len(rows)))
		floats.AddConst(-s.mean[i], target)
	}
	return s
}

func (s *sample) squaredDistance(a, b int) float64 {
	sum, other := 0.0, s.log.Scaled.Row(b)
	for i, z := range s.log.Scaled.Row(a) {
		d := float64(z) - float64(other[i])
		sum += d * d
	}
	return sum
}

func influenceAt(squaredDistance, sharpness float64) float64 {
	// Past this an influence is nothing, and its square would be a subnormal number, which is slow.
	const farthest = 50
	if exponent := sharpness * squaredDistance; exponent < farthest {
		return weight * math.Exp(-exponent)
	}
	return 0
}

// mix fits a mixture. It takes what it can from a like one, which may be nil.
func (s *sample) mix(prototypes []int, sharpness float64, like *mixture) *mixture {
	m := &mixture{sample: s, prototypes: prototypes, sharpness: sharpness, total: slices.Repeat([]float64{1}, len(s.rows))}
	for k, prototype := range prototypes {
		if like != nil && like.sharpness == sharpness && like.prototypes[k] == prototype {
			m.influences = append(m.influences, like.influences[k])
		} else {
			m.influences = append(m.influences, make([]float64, len(s.rows)))
			s.squares, _ = s.points.Distances(s.log.Scaled.Row(prototype), s.squares)
			for step, square := range s.squares {
				m.influences[k][step] = influenceAt(float64(square), sharpness)
			}
		}
		floats.Add(m.total, m.influences[k])
	}
	m.fit()
	return m
}

// fit finds the actions by ridge regression, one rule at a time, which lets it
// keep each in the logged range. An action outside it would fit a little better, and mean nothing.
func (m *mixture) fit() {
	const ridge, sweeps = 0.1, 30
	rules := len(m.prototypes)
	gram := slices.Collect(slices.Chunk(make([]float64, rules*rules), rules))
	for k, influences := range m.influences {
		floats.DivTo(m.shares[k], influences, m.total)
		for j := range k + 1 {
			gram[k][j] = floats.Dot(m.shares[k], m.shares[j])
			gram[j][k] = gram[k][j]
		}
		gram[k][k] += ridge
		m.offsets = append(m.offsets, make([]float64, len(m.mean)))
	}
	moments, offsets := make([]float64, rules), make([]float64, rules)
	for i, target := range m.targets {
		for k := range moments {
			moments[k], offsets[k] = floats.Dot(m.shares[k], target), 0
		}
		for range sweeps {
			for k, moment := range moments {
				free := offsets[k] + (moment-floats.Dot(gram[k], offsets))/gram[k][k]
				offsets[k] = min(max(free, m.low[i]-m.mean[i]), m.high[i]-m.mean[i])
			}
		}
		for k, offset := range offsets {
			m.offsets[k][i] = offset
			m.loss += offset * (floats.Dot(gram[k], offsets) - 2*moments[k])
		}
	}
}

// action returns a rule's action. Probabilities were each kept in range, and are made to sum to 1 here.
func (m *mixture) action(k int) []float64 {
	action := floats.AddTo(make([]float64, len(m.mean)), m.mean, m.offsets[k])
	if !m.log.Space.Discrete {
		return action
	}
	if floats.Sum(action) < 1e-9 {
		return m.mean
	}
	floats.Scale(1/floats.Sum(action), action)
	return action
}

func (m *mixture) coverage(k int) float64 {
	return floats.Sum(floats.DivTo(m.shares[k], m.influences[k], m.total)) / float64(len(m.rows))
}

// observed returns the mean of the logged actions, each weighted by a rule's share of the influence there.
func (m *mixture) observed(k int) []float64 {
	shares, action := floats.DivTo(m.shares[k], m.influences[k], m.total), slices.Clone(m.mean)
	for i, target := range m.targets {
		action[i] = min(max(action[i]+floats.Dot(shares, target)/max(floats.Sum(shares), 1e-300), m.low[i]), m.high[i])
	}
	return action
}

// predict overwrites dst with the action for a row of the log.
func (m *mixture) predict(dst []float64, row int) {
	total := 1.0
	copy(dst, m.mean)
	for k, prototype := range m.prototypes {
		if influence := influenceAt(m.squaredDistance(prototype, row), m.sharpness); influence > 0 {
			floats.AddScaled(dst, influence, m.action(k))
			total += influence
		}
	}
	floats.Scale(1/total, dst)
}
