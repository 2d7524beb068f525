package geometry

import (
	"math"
	"math/bits"
	"slices"

	"github.com/brink-rl/brink/internal/engine/ledger"
	"github.com/brink-rl/brink/internal/engine/stategraph"
)

// SampleSize is the number of states that a geometry is fitted to.
const SampleSize = stategraph.SampleSize

const (
	levels = 6
	// A state that has come so often in a row is no longer eligible.
	longestRepeat = 64
	// Of an episode's states past so many, every second is eligible; past twice as many, every fourth; up to sparsest.
	longEpisode, sparsest = 2048, 64
)

// A Sampler finds the sample of a log in one pass: every 4^k-th of the first
// SampleSize * 4^k eligible states, for the largest k up to 5 that the log fills.
// A shorter log is its own sample.
//
// In most logs every state is eligible. In the others a live model cannot foresee when
// its sample will change. So the sample is of the log up to its last milestone, and only there can it change.
type Sampler struct {
	width  int
	levels [levels]sample
	open   map[int64]progress // by ordinal

	fractions   bool  // some state so far has held a value that is no whole number
	now, passed tally // for the whole log, and up to its last milestone
	milestone   int64 // the next one
}

type tally struct{ states, eligible int64 }

type progress struct{ states, repeats int64 }

// NewSampler returns a sampler of states with so many features.
func NewSampler(width int) *Sampler {
	return &Sampler{width: width, open: map[int64]progress{}, milestone: 1}
}

// Add takes the log's next run. The states are all of the run's, with their derived features.
func (s *Sampler) Add(producer string, run ledger.Run, states []float32) {
	p := s.open[run.Ordinal]
	for at := run.Fresh() * s.width; at < len(states); at += s.width {
		state := states[at:][:s.width]
		if at > 0 && slices.Equal(state, states[at-s.width:at]) {
			p.repeats++
		} else {
			p.repeats = 0
		}
		s.fractions = s.fractions || !isWhole(state)
		// Thinning would hide how often a discrete task repeats its states.
		isThinned := s.fractions && p.states >= longEpisode && p.states%stride(p.states) != 0
		if p.repeats < longestRepeat && !isThinned {
			s.take(row{state, run.Ordinal, producer})
		}
		p.states++
		s.count()
	}
	if run.IsLast() {
		delete(s.open, run.Ordinal)
	} else {
		s.open[run.Ordinal] = p
	}
}

func stride(states int64) int64 {
	return min(int64(1)<<bits.Len64(uint64(states/longEpisode)), sparsest)
}

func isWhole(state []float32) bool {
	return !slices.ContainsFunc(state, func(v float32) bool { return float64(v) != math.Trunc(float64(v)) })
}

func (s *Sampler) take(r row) {
	i, copied := s.now.eligible, false
	s.now.eligible++
	for k := 0; k < levels && i&(1<<(2*k)-1) == 0; k++ {
		if i >= fills(k) {
			continue
		}
		if !copied {
			r.state, copied = slices.Clone(r.state), true
		}
		s.levels[k] = append(s.levels[k], r)
	}
}

// fills returns the number of eligible states that fill a level.
func fills(level int) int64 { return SampleSize << (2 * level) }

func (s *Sampler) count() {
	s.now.states++
	if s.now.states < s.milestone {
		return
	}
	s.passed, s.milestone = s.now, milestoneFrom(s.now.states+1)
	clear(s.levels[:s.level()])
}

// milestoneFrom returns the first milestone at or after a number of states. Every number
// up to SampleSize is one, and then there are 16 to each doubling.
func milestoneFrom(states int64) int64 {
	if states <= SampleSize {
		return states
	}
	step := int64(SampleSize/16) << (bits.Len64(uint64(states/SampleSize)) - 1)
	return (states + step - 1) / step * step
}

// level returns the highest that was full at the last milestone, or 0.
func (s *Sampler) level() (k int) {
	for k+1 < levels && s.passed.eligible >= fills(k+1) {
		k++
	}
	return k
}

// sample returns the sample so far, and the least number of states at which the log can have another.
func (s *Sampler) sample() (sample, int64) {
	k := s.level()
	rows, next := s.levels[k], fills(k+1)
	switch {
	case s.passed.eligible < SampleSize:
		rows, next = rows[:s.passed.eligible], s.passed.eligible+1
	case k == levels-1:
		return rows, Never
	}
	return rows, milestoneFrom(s.now.states + max(next-s.now.eligible, 1))
}
