package damage

import (
	"fmt"
	"slices"

	"github.com/brink-rl/brink/internal/wire"
	"github.com/brink-rl/brink/pkg/episode"
)

// Finals tells whether a producer logs the state after a reset in place of the
// final one, which would put its failures on the safest states. It reads only the
// ends of segments, in any order of episodes. The zero value has seen nothing.
type Finals struct {
	low, high []float32 // the box around the starts
	change    []float32 // each feature's mean absolute change, over some ordinary steps
	changes   int64     // how many steps those were

	failures, resets int64
}

// judgedFeatures is how many of a state's first values are read.
const judgedFeatures = 32

func judged(s *episode.Segment, state int) []float32 {
	return s.States.Row(state)[:min(s.States.Width, judgedFeatures)]
}

// Watch takes the producer's next batch.
func (f *Finals) Watch(segments []episode.Segment) {
	for i := range segments {
		f.learn(&segments[i])
	}
	var starts map[uint64]bool
	for i := range segments {
		s := &segments[i]
		if s.End != episode.Fatal || s.Cut || s.Steps() == 0 {
			continue
		}
		f.failures++
		before, final := judged(s, s.Steps()-1), judged(s, s.Steps())
		if !f.isJump(before, final) {
			continue
		}
		if starts == nil {
			starts = startsOf(segments)
		}
		if f.isHome(final) && !f.isHome(before) || starts[episode.HashState(s.States.Row(s.Steps()))] {
			f.resets++
		}
	}
}

func startsOf(segments []episode.Segment) map[uint64]bool {
	starts := map[uint64]bool{}
	for _, s := range segments {
		if s.FirstStep == 0 {
			starts[episode.HashState(s.States.Row(0))] = true
		}
	}
	return starts
}

// learn takes a segment's start, and its first and last steps that end no episode.
func (f *Finals) learn(s *episode.Segment) {
	first := judged(s, 0)
	if len(f.change) != len(first) {
		*f = Finals{change: make([]float32, len(first))}
	}
	if s.FirstStep == 0 {
		if f.low == nil {
			f.low, f.high = slices.Clone(first), slices.Clone(first)
		}
		for i, v := range first {
			f.low[i], f.high[i] = min(f.low[i], v), max(f.high[i], v)
		}
	}
	ordinary := s.Steps()
	if s.End != episode.Open {
		ordinary--
	}
	if ordinary < 1 {
		return
	}
	for _, step := range [...]int{0, ordinary - 1} {
		const memory = 1024 // steps, past which the mean is a moving one
		f.changes++
		from, to := judged(s, step), judged(s, step+1)
		for i := range f.change {
			f.change[i] += (distance(from[i], to[i]) - f.change[i]) / float32(min(f.changes, memory))
		}
	}
}

func distance(a, b float32) float32 {
	const finite = 1e37
	return min(max(a-b, b-a), finite)
}

// isJump reports whether half of the features that change at all do so far more than usual.
func (f *Finals) isJump(from, to []float32) bool {
	const factor = 3
	varying, jumping := 0, 0
	for i, usual := range f.change {
		if usual > 0 {
			varying++
		}
		if usual > 0 && distance(from[i], to[i]) > factor*usual {
			jumping++
		}
	}
	return jumping > 0 && 2*jumping >= varying
}

func (f *Finals) isHome(state []float32) bool { return f.low != nil && isNear(state, f.low, f.high) }

// isNear reports whether a state is in a box of starts, widened for those not yet seen.
func isNear(state, low, high []float32) bool {
	for i, v := range state {
		if margin := (high[i] - low[i]) / 2; v < low[i]-margin || v > high[i]+margin {
			return false
		}
	}
	return true
}

// AreResets reports whether most of the producer's failures have ended on a reset.
func (f *Finals) AreResets() bool {
	const several = 3
	return f.resets >= several && 2*f.resets > f.failures
}

// Mend returns a segment whose final state is the one before it, as in a log
// that has no final states. One that ends no episode is returned as it is.
func Mend(s *episode.Segment) *episode.Segment {
	if !s.IsLast() || s.Steps() == 0 {
		return s
	}
	mended := *s
	mended.States.Values = slices.Clone(s.States.Values)
	copy(mended.States.Row(s.Steps()), s.States.Row(s.Steps()-1))
	return &mended
}

// String describes a producer whose final states are resets.
func (f *Finals) String() string {
	return fmt.Sprintf("%d of %d fatal episodes end with a jump to where episodes start, so the reset observation was probably logged in place of the final one. "+
		"The model takes the state before it for the final one. Log info's final_obs or terminal_observation, or record beneath the wrapper that resets", f.resets, f.failures)
}

// Write writes the state for Read.
func (f *Finals) Write(w *wire.Writer) {
	for _, values := range [...][]float32{f.low, f.high, f.change} {
		w.Len(len(values))
		w.F32s(values)
	}
	for _, count := range [...]int64{f.changes, f.failures, f.resets} {
		w.Int(count)
	}
}

// Read reads what Write wrote.
func (f *Finals) Read(r *wire.Reader) {
	*f = Finals{r.F32s(r.Len()), r.F32s(r.Len()), r.F32s(r.Len()), r.Int(), r.Int(), r.Int()}
	if len(f.low) != len(f.high) || f.low != nil && len(f.low) != len(f.change) {
		r.Failf("a producer's starts and changes differ in width")
	}
}
