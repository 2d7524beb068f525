package stategraph

import "math"

// SampleSize is the number of states that a scale and an automatic epsilon are fitted to.
const SampleSize = 20_000

const sampleLevels = 6

// A Sampler finds the sample of a log in one pass: every 4^k-th of the first
// SampleSize * 4^k states, for the largest k up to 5 that the log fills. A
// shorter log is its own sample.
type Sampler struct {
	width  int
	states int64
	levels [sampleLevels][]float32
}

func NewSampler(width int) *Sampler { return &Sampler{width: width} }

// Add takes the log's next states.
func (s *Sampler) Add(states []float32) {
	first := s.states
	s.states += int64(len(states) / s.width)
	for k := range s.levels {
		stride := int64(1) << (2 * k)
		for i := (first + stride - 1) / stride * stride; i < min(s.states, SampleSize*stride); i += stride {
			s.levels[k] = append(s.levels[k], states[int(i-first)*s.width:][:s.width]...)
		}
	}
}

// Sample returns the sample of the states so far, and the number of states at
// which the log will first have another.
func (s *Sampler) Sample() (sample []float32, validBelow int64) {
	if s.states < SampleSize {
		return s.levels[0], s.states + 1
	}
	for k := range sampleLevels - 1 {
		if next := int64(SampleSize) << (2 * (k + 1)); s.states < next {
			return s.levels[k], next
		}
	}
	return s.levels[sampleLevels-1], math.MaxInt64
}
