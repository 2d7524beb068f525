package evaluate

import (
	"iter"

	"github.com/brink-rl/brink/pkg/dataset"
	"github.com/brink-rl/brink/pkg/episode"
)

// A state is what the model said of one, and what followed.
type state struct {
	risk float64 // 0 unless known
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
	failsAt int // how many states come before the first failure; -1 without one
	// safePeak is the highest risk at a state that is known to have survived, and -1 without one.
	safePeak float64
	causes   map[string]bool // of its failures

	// What judgeAlerts finds.
	alerted bool // raised a false alarm or, if the episode failed, an alert that was in force then
	lead    int
}

func (t *episodeTrace) failed() bool { return t.failsAt >= 0 }

// survived reports whether the episode could have raised a false alarm.
func (t *episodeTrace) survived() bool { return !t.failed() && t.safePeak >= 0 }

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

// extend adds an unbroken part of the episode, given the forecast of each of its states.
func (t *episodeTrace) extend(e *dataset.Episode, states []state, horizon int) {
	risks := make([]float64, len(states))
	for i, s := range states {
		risks[i] = s.risk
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
	if peak, seen := e.Peak(risks, horizon); seen {
		t.safePeak = max(t.safePeak, peak)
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
