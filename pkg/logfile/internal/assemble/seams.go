package assemble

import (
	"errors"
	"math"
	"slices"
)

// seams finds out how a writer logs the ends of episodes, from where the state
// jumps. In a plain log the reset comes right after the flag.
type seams struct {
	*decoder
	changes [places]change
	// By whether the flag says terminated: the flags that a row follows, and those
	// whose final state is that row's state.
	followed, shared [2]int
	finals           int // rows after a flag that are plainly its final state
	goingOn          int // flagged rows whose id or step goes on from the row before
}

// The places of a step from one row to the next, in relation to a flagged row.
const (
	ordinary = iota
	intoFlag
	fromFlag
	afterThat
	places
)

// A change sums how far each feature moves.
type change struct {
	sums    []float64
	count   int
	toStart int // steps that lead to the state that the stream starts in
}

func (c *change) mean(feature int) float64 { return c.sums[feature] / float64(max(c.count, 1)) }

func newSeams(d *decoder) *seams {
	s := &seams{decoder: d}
	for i := range s.changes {
		s.changes[i].sums = make([]float64, len(d.layout.State))
	}
	return s
}

func (s *seams) observe(stream *stream, r *row) {
	l, last, place := s.layout, stream.last, ordinary
	sameID := l.Episode != nil && r.id == last.id
	switch {
	case r.marks.ends() && last.marks.ends():
		return
	case r.marks.ends():
		place = intoFlag
		if sameID || l.Episode == nil && r.step > last.step {
			s.goingOn++
		}
	case last.marks.ends():
		place = fromFlag
		kind, final := int(truth(last.marks.terminated())), s.state(last)
		if l.Next != nil {
			final = s.next(last)
		} else if sameID || s.lacksStep(r) {
			s.finals++
		}
		s.followed[kind]++
		if slices.Equal(final, s.state(r)) {
			s.shared[kind]++
		}
	case stream.afterFlag:
		place = afterThat
	}
	c, from := &s.changes[place], s.state(last)
	c.count++
	if slices.Equal(s.state(r), stream.first) {
		c.toStart++
	}
	for i, v := range s.state(r) {
		c.sums[i] += math.Abs(float64(v - from[i]))
	}
}

// fewestSeams is the number of ends that can show a habit.
const fewestSeams = 2

// jumpsAt counts the features that move at one place by over some times as far as at another, and as usual.
func (s *seams) jumpsAt(place, other int, times float64) (features int) {
	for i := range s.layout.State {
		if s.changes[place].mean(i) > times*max(s.changes[other].mean(i), s.changes[ordinary].mean(i)) {
			features++
		}
	}
	return features
}

// resetsAt reports whether the state jumps at a place, or goes back to a fixed start, and not right after the flag.
func (s *seams) resetsAt(place int) bool {
	count := min(s.changes[place].count, s.changes[fromFlag].count)
	here, usual := &s.changes[place], &s.changes[fromFlag]
	if count > 2*fewestSeams && here.toStart == here.count && 4*usual.toStart < 3*usual.count {
		return true
	}
	// The means of a few ends must differ by more.
	times := 2 + 4/math.Sqrt(float64(count))
	return count > fewestSeams && s.jumpsAt(place, fromFlag, times) > 2*s.jumpsAt(fromFlag, place, 2)
}

// verdict returns nil for a plain log, a Retry where the right reading is certain, and otherwise the fault.
func (s *seams) verdict(options Options) error {
	isShared := func(kind int) bool { return s.shared[kind] > 0 && 10*s.shared[kind] >= 9*s.followed[kind] }
	intoFinal := intoFlag
	if s.layout.Next != nil {
		intoFinal = fromFlag
	}
	switch {
	case s.changes[ordinary].count < s.changes[fromFlag].count || 2*s.finals > s.changes[fromFlag].count:
		return nil
	case s.resetsAt(afterThat):
		options.Ends = EndsNextStep
	case (isShared(1) || s.followed[1] == 0 && isShared(0)) && s.shared[0]+s.shared[1] >= fewestSeams && s.jumpsAt(intoFinal, ordinary, 2) > 0:
		options.Ends, options.keepsTruncated = EndsSameStep, !isShared(0)
	case !s.resetsAt(intoFlag):
		return nil
	case 2*s.goingOn > s.changes[intoFlag].count:
		return errors.New("the state jumps in each row that has a flag, and goes on smoothly from there, so that row holds the reset observation and not the final one. " +
			"Pass --ends same-step to let the state before it stand for the final one, or --ends plain if the log is right")
	default:
		return errLateFlags
	}
	return &Retry{Options: options}
}

var errLateFlags = errors.New("the flag that ends an episode is a row late: it is in the first row of the next episode, as in PPO's dones[t], so failures would fall on reset states. " +
	"Pass --ends late to read it so. If that row's reward is still the old episode's, pass --ends same-step; if the log is right, --ends plain")
