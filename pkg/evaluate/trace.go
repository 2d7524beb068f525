package evaluate

import (
	"iter"
	"slices"

	"github.com/brink-rl/brink/pkg/dataset"
	"github.com/brink-rl/brink/pkg/episode"
)

// A state is what the model said of one, and what followed.
type state struct {
	risk    float64 // 0 unless known
	farRisk float64 // at the longest horizon
	// The paper's labels of the nearest node. Nearness is 1 / (1 + hops), and 0 with no path.
	risky            bool
	graded, nearness float64
	known, familiar  bool
	outcome          dataset.Outcome
	cause            string    // of the failure, where the outcome is one
	byCause          []float64 // the risk of each of the forecast's causes
}

func riskOf(s state) float64 { return s.risk }

func (s state) doomed() bool { return s.outcome == dataset.Failed }

// An episodeTrace holds the states of one episode at which a warning would be in time, in order.
type episodeTrace struct {
	producer, name, agent string

	states  []state
	failsAt int             // how many states come before the first failure; -1 without one
	causes  map[string]bool // of its failures

	// These have an entry for each horizon. A curve holds the risks of the states before the first failure.
	// A safe peak is the highest risk at a state that is known to have survived, and -1 without one.
	curves    [][]float64
	safePeaks []float64
}

func (t *episodeTrace) failed() bool { return t.failsAt >= 0 }

// survived reports whether the episode could have raised a false alarm.
func (t *episodeTrace) survived() bool {
	return !t.failed() && slices.ContainsFunc(t.states, func(s state) bool { return s.outcome == dataset.Survived })
}

func (t *episodeTrace) beforeFailure() []state {
	if t.failed() {
		return t.states[:t.failsAt]
	}
	return t.states
}

func outcome(failed bool) dataset.Outcome {
	if failed {
		return dataset.Failed
	}
	return dataset.Survived
}

// seen returns the states whose outcome is known.
func (t *episodeTrace) seen() iter.Seq[state] {
	return func(yield func(state) bool) {
		for _, s := range t.states {
			if s.outcome != dataset.Unseen && !yield(s) {
				return
			}
		}
	}
}

// extend adds an unbroken part of the episode, given the forecast of each of its states, and their risks at each horizon.
func (t *episodeTrace) extend(e *dataset.Episode, states []state, horizon int, horizons []int, risks [][]float64) {
	hadFailed, before := t.failed(), len(t.states)
	for i, s := range states {
		switch fate := e.Fate(i); {
		case fate.Steps > 0:
			s.outcome, s.cause = e.Scored(i, horizon), fate.Cause
			t.states = append(t.states, s)
		case fate.End == episode.Fatal && !t.failed():
			t.failsAt = len(t.states)
		}
	}
	for _, failure := range e.Failures {
		t.causes[failure.Cause] = true
	}
	for bin := 0; bin < len(horizons) && !hadFailed; bin++ {
		if peak, seen := e.Peak(risks[bin], horizons[bin]); seen {
			t.safePeaks[bin] = max(t.safePeaks[bin], peak)
		}
		if t.failed() || !e.IsLast() {
			t.curves[bin] = append(t.curves[bin], risks[bin][:len(t.beforeFailure())-before]...)
		}
	}
}

func count(traces []*episodeTrace) Counts {
	c := Counts{Episodes: len(traces)}
	for _, t := range traces {
		c.FailedEpisodes += int(indicator(t.failed()))
		c.UnseenEpisodes += int(indicator(!t.failed() && !t.survived()))
		c.States += len(t.states)
		for _, s := range t.states {
			c.Doomed += int(indicator(s.doomed()))
			c.Unseen += int(indicator(s.outcome == dataset.Unseen))
			c.Unfamiliar += int(indicator(!s.familiar))
			c.Unknown += int(indicator(!s.known))
		}
	}
	return c
}
