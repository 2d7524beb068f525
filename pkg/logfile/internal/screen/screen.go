// Package screen finds the columns that were taken for features but are labels or
// clocks. It judges a column by how it behaves within and across episodes.
//
// A label is written with hindsight, so a forecast that sees it scores well and is
// of no use. A clock never comes back to a value, so every later state is unfamiliar.
package screen

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/stat/combin"

	"github.com/brink-rl/brink/pkg/episode"
)

// What a column may prove to be.
const (
	Label     = "a label, which gives away how or when an episode ends"
	Clock     = "a clock or counter, which runs on from one episode to the next"
	fewestRun = 5 // episodes that can show a pattern
)

// A Screen is shown a log's segments in order.
type Screen struct {
	columns  []*column // those that may still be a label or a clock
	episodes []summary
	steps    int // of the current episode
	total    int
	inside   bool
}

type summary struct {
	end episode.End
	// moves is the number of steps, without a last one that only repeats the state.
	moves   int
	repeats bool
}

type column struct {
	feature       int
	rises, falls  bool // within some episode
	early         bool // it changes before some episode's last row
	changedAt     int  // the first step of the current episode at which it changed, from 1
	firsts, lasts []float64
}

// New returns a screen of the given features of a state.
func New(features []int) *Screen {
	s := &Screen{}
	for _, feature := range features {
		s.columns = append(s.columns, &column{feature: feature})
	}
	return s
}

// Watch takes the next segment, and reports whether any feature is still in doubt.
func (s *Screen) Watch(segment *episode.Segment) bool {
	states, steps := segment.States, segment.Steps()
	for _, c := range s.columns {
		if !s.inside {
			c.firsts, c.changedAt = append(c.firsts, float64(states.Row(0)[c.feature])), 0
		}
		for step := range steps {
			from, to := states.Row(step)[c.feature], states.Row(step + 1)[c.feature]
			c.rises, c.falls = c.rises || to > from, c.falls || to < from
			if to != from && c.changedAt == 0 {
				c.changedAt = s.steps + step + 1
			}
		}
	}
	s.steps += steps
	if s.inside = segment.End == episode.Open; s.inside {
		return true
	}
	e := summary{end: segment.End, moves: s.steps}
	if e.repeats = steps > 0 && slices.Equal(states.Row(steps), states.Row(steps-1)); e.repeats {
		e.moves--
	}
	s.episodes, s.total, s.steps = append(s.episodes, e), s.total+s.steps, 0
	s.columns = slices.DeleteFunc(s.columns, func(c *column) bool {
		c.lasts = append(c.lasts, float64(states.Row(steps)[c.feature]))
		c.early = c.early || c.changedAt > 0 && c.changedAt < e.moves
		return c.early && c.rises && c.falls
	})
	return len(s.columns) > 0
}

// Verdicts returns Label or Clock for each feature that is one. ruled lists the
// features that the fatal rule uses, and isAlone says that it uses nothing else.
func (s *Screen) Verdicts(ruled []int, isAlone bool) map[int]string {
	verdicts, constant := map[int]string{}, 0
	for _, c := range s.columns {
		if c.isConstant() && slices.Contains(ruled, c.feature) {
			constant++
		}
	}
	// A few steps show no behaviour, and nor do episodes of a single step.
	const fewestSteps = 20
	if s.total < fewestSteps || s.total < 2*len(s.episodes) {
		return nil
	}
	for _, c := range s.columns {
		isRuled := slices.Contains(ruled, c.feature)
		switch {
		case c.isConstant() && isRuled && isAlone && constant == len(ruled),
			c.isConstant() && s.tellsOutcome(c, isRuled, isRuled && constant == len(ruled)),
			s.marksEnds(c):
			verdicts[c.feature] = Label
		case isRuled || c.rises && c.falls:
		case s.tellsLength(c):
			verdicts[c.feature] = Label
		case c.isDate() || c.countsEpisodes() || s.runsOn(c):
			verdicts[c.feature] = Clock
		}
	}
	return verdicts
}

func (c *column) isConstant() bool { return !c.rises && !c.falls }

// tellsOutcome reports whether one value marks the fatal episodes, or the safe ones,
// or all but those, with few exceptions. A task's parameter only shifts the odds.
func (s *Screen) tellsOutcome(c *column, isRuled, isSuspect bool) bool {
	for _, end := range []episode.End{episode.Fatal, episode.Safe} {
		all, ending, total := map[float64]int{}, map[float64]int{}, 0
		for i, e := range s.episodes {
			all[c.firsts[i]]++
			if e.end == end {
				ending[c.firsts[i]]++
				total++
			}
		}
		n := len(s.episodes)
		fewer := min(total, n-total)
		if isChance := combin.LogGeneralizedBinomial(float64(n), float64(fewer)) < math.Log(100); fewer == 0 || isChance && !isSuspect {
			continue
		}
		// A flag that is set only in episodes that fail names one kind of failure.
		isFlag, rate := len(all) == 2 && all[0] > 0 && all[1] > 0, float64(total)/float64(n)
		if end == episode.Fatal && isFlag && ending[1] == all[1] && math.Pow(rate, float64(all[1])) < 0.01 && !isRuled {
			return true
		}
		for value, count := range all {
			if wrong := count + total - 2*ending[value]; 10*min(wrong, n-wrong) <= fewer {
				return true
			}
		}
	}
	return false
}

// marksEnds reports whether the column has one value in all but some last rows. It must be a
// flag there, or the row a step: a final state may well be the first to leave a line.
func (s *Screen) marksEnds(c *column) bool {
	if c.early || slices.Min(c.firsts) != slices.Max(c.firsts) {
		return false
	}
	marked := 0
	for i, last := range c.lasts {
		if last != c.firsts[0] && (s.episodes[i].repeats || last+c.firsts[0] == 1 && last*c.firsts[0] == 0) {
			marked++
		}
	}
	return marked > 1
}

// tellsLength reports whether the column's first value gives each episode's length: as
// a constant, or by counting down to the end. The time left to a limit does not, since failures come before it.
func (s *Screen) tellsLength(c *column) bool {
	shortest, longest, fails := 0, 0, false
	for i, e := range s.episodes {
		fails = fails || e.end == episode.Fatal
		if e.moves < s.episodes[shortest].moves {
			shortest = i
		} else if e.moves > s.episodes[longest].moves {
			longest = i
		}
	}
	lengths := map[int]bool{}
	perStep := (c.firsts[longest] - c.firsts[shortest]) / float64(s.episodes[longest].moves-s.episodes[shortest].moves)
	for i, e := range s.episodes {
		expected := c.firsts[shortest] + perStep*float64(e.moves-s.episodes[shortest].moves)
		if !(math.Abs(c.firsts[i]-expected) < math.Abs(perStep)/10) || !c.isConstant() && c.lasts[i] != c.lasts[0] {
			return false
		}
		lengths[e.moves] = true
	}
	return fails && len(s.episodes) >= fewestRun && len(lengths) > 2
}

// isDate reports whether the values are as large and as alike as seconds since 1970,
// or finer units. A float32 cannot tell one such step from the next.
func (c *column) isDate() bool {
	least, greatest := slices.Min(c.firsts), slices.Max(c.lasts)
	return !c.falls && least >= 1e9 && greatest < 1.25*least
}

func (c *column) countsEpisodes() bool {
	for i, first := range c.firsts {
		if first != math.Trunc(c.firsts[0])+float64(i) {
			return false
		}
	}
	return c.isConstant() && len(c.firsts) >= 2*fewestRun
}

// runsOn reports whether a column that moves one way within episodes keeps moving
// that way from each to the next. A position goes back at a reset.
func (s *Screen) runsOn(c *column) bool {
	sign := 1.0
	if c.falls {
		sign = -1
	}
	moved, travel, overlaps := 0, 0.0, false
	for i, first := range c.firsts {
		if c.lasts[i] != first {
			moved, travel = moved+1, travel+math.Abs(c.lasts[i]-first)
		}
		overlaps = overlaps || i > 0 && sign*(first-c.lasts[i-1]) < 0
	}
	if moved < 2 || !overlaps {
		return moved >= 2
	}
	// Parallel episodes overlap, and a clock starts again with each run. They are
	// in the order of their starts or of their ends.
	isOrdered := func(values []float64) bool {
		onward, back, n := 0.0, 0.0, float64(len(values))
		for i, v := range values[1:] {
			if step := sign * (v - values[i]); step > 0 {
				onward++
			} else if step < 0 {
				back++
			}
		}
		// In a random order, onward - back has a variance of n/3.
		return onward-back > 3*math.Sqrt(n/3) && onward >= 3*back && 2*onward >= n
	}
	spread := slices.Max(c.firsts) - slices.Min(c.firsts)
	return spread > travel/float64(2*moved) && (isOrdered(c.firsts) || isOrdered(c.lasts))
}
