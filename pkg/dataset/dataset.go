// Package dataset holds episodes with their outcomes. It is the one place that
// says what followed a state, and every fit and score reads it.
//
// An outcome that nobody saw is neither survival nor failure. The last states
// of an episode that was truncated, or that is still running, are censored.
package dataset

import (
	"cmp"
	"slices"

	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/spec"
)

// An Episode is an unbroken run of an episode's steps, with its states as they
// were logged. One whose log has a gap is several of these, with one Ordinal.
type Episode struct {
	episode.Segment
	Producer, Agent string
	Mode            episode.Mode
	Ordinal         int64 // its place among the log's episodes, from 0
	// Position and LastPosition are the stream positions of its first and last segments.
	Position, LastPosition uint64

	// Past holds the states before the first, as many as the settings' History, where Options.MaxSteps divided the episode.
	Past episode.Rows

	Failures []spec.Failure // in order
	// Weight is how many like it the episode stands for in a sample: 1 where nothing was left out.
	Weight float64
}

// An Outcome says what is known to have followed a state within a horizon.
type Outcome uint8

const (
	// Unseen means that the log stops before the horizon does, with no failure and no safe end.
	Unseen Outcome = iota
	Survived
	Failed
)

// A Fate is all that is known of what followed a state.
type Fate struct {
	// Steps is the number of steps to the next failure, which is 0 at the failure
	// itself, or else to the last state that was seen.
	Steps int
	// End is Fatal where a failure follows, Safe where a safe end does, and otherwise Truncated.
	End   episode.End
	Cause string // of the failure
}

// Within returns the outcome of the next horizon steps.
func (f Fate) Within(horizon int) Outcome {
	switch {
	case f.End == episode.Fatal && f.Steps <= horizon:
		return Failed
	case f.End == episode.Safe || f.Steps >= horizon:
		return Survived
	}
	return Unseen
}

// Fate returns what followed state i.
func (e *Episode) Fate(i int) Fate {
	next, _ := slices.BinarySearchFunc(e.Failures, i, func(f spec.Failure, i int) int { return cmp.Compare(f.At, i) })
	switch {
	case next < len(e.Failures):
		return Fate{e.Failures[next].At - i, episode.Fatal, e.Failures[next].Cause}
	case e.End == episode.Safe:
		return Fate{Steps: e.Steps() - i, End: episode.Safe}
	}
	return Fate{Steps: e.Steps() - i, End: episode.Truncated}
}

// Before returns up to n of the states that lead to state i, oldest first. They may share the episode's memory.
func (e *Episode) Before(i, n int) episode.Rows {
	own := e.States.Slice(max(i-n, 0), i)
	earlier := e.Past.Slice(max(e.Past.Len()-(n-own.Len()), 0), e.Past.Len())
	if earlier.Len() == 0 {
		return own
	}
	return episode.Rows{Width: e.States.Width, Values: slices.Concat(earlier.Values, own.Values)}
}

// Failed reports whether the episode holds a failure.
func (e *Episode) Failed() bool { return len(e.Failures) > 0 }

// Scored returns the outcome by which a forecast of state i is judged. It is
// Unseen too where it is too late to warn: at a failure, and at the last state.
func (e *Episode) Scored(i, horizon int) Outcome {
	if fate := e.Fate(i); fate.Steps > 0 {
		return fate.Within(horizon)
	}
	return Unseen
}

// Survivors returns how many of the first states of a run without a failure are
// scored as Survived. Only an alert at one of those is a false alarm.
func Survivors(steps int, end episode.End, horizon int) int {
	if (Fate{Steps: 1, End: end}).Within(horizon) == Survived {
		return steps
	}
	return max(steps-horizon+1, 0)
}

// Peak returns the highest of the states' risks at which an alert would have been
// a false alarm. It returns false where the episode failed, or no survival was seen.
func (e *Episode) Peak(risks []float64, horizon int) (float64, bool) {
	if e.Failed() {
		return 0, false
	}
	survivors := Survivors(e.Steps(), e.End, horizon)
	if survivors == 0 {
		return 0, false
	}
	return slices.Max(risks[:survivors]), true
}

// Counts says how many scored states have each outcome.
type Counts struct{ Survived, Failed, Unseen int64 }

// Add counts an episode's states but the last.
func (c *Counts) Add(e *Episode, horizon int) {
	for i := range e.Steps() {
		switch fate := e.Fate(i); {
		case fate.Steps == 0:
		case fate.Within(horizon) == Failed:
			c.Failed++
		case fate.Within(horizon) == Survived:
			c.Survived++
		default:
			c.Unseen++
		}
	}
}
