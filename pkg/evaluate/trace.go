package evaluate

import (
	"context"
	"iter"
	"maps"
	"slices"

	"github.com/brink-rl/brink/pkg/dataset"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/forecast"
	"github.com/brink-rl/brink/pkg/spec"
)

// A state is what the model said of one, and what followed.
type state struct {
	risk float64 // 0 unless known
	// The paper's labels of the nearest node. Nearness is 1 / (1 + hops), and 0 with no path.
	risky            bool
	graded, nearness float64
	known, familiar  bool
	outcome          dataset.Outcome
}

func (s state) doomed() bool { return s.outcome == dataset.Failed }

// An episodeTrace holds the states of one episode at which a warning would be in time, in order.
type episodeTrace struct {
	producer, name, agent string

	states  []state
	failsAt int // how many states come before the first failure; -1 without one
	// safePeak is the highest risk at a state that is known to have survived, and -1 without one.
	safePeak float64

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

// trace scores every episode of a log that has a state to score, and returns them in the log's order.
func trace(ctx context.Context, m Model, log episode.Source, options Options) ([]*episodeTrace, error) {
	byOrdinal := map[int64]*episodeTrace{}
	var transitions int64
	schema, err := spec.Compile(m.Settings())
	if err != nil {
		return nil, err
	}
	err = dataset.Read(ctx, schema, log, options.reading(), func(e *dataset.Episode) error {
		if byOrdinal[e.Ordinal] == nil {
			byOrdinal[e.Ordinal] = &episodeTrace{producer: e.Producer, name: e.Episode, agent: e.Agent, failsAt: -1, safePeak: -1}
		}
		states, err := forecastStates(ctx, m, e)
		if err != nil {
			return err
		}
		byOrdinal[e.Ordinal].extend(e, states, m.Settings().Horizon)
		transitions += int64(e.Steps())
		options.report(Scoring, transitions)
		return ctx.Err()
	})
	var traces []*episodeTrace
	for _, ordinal := range slices.Sorted(maps.Keys(byOrdinal)) {
		if t := byOrdinal[ordinal]; len(t.states) > 0 {
			traces = append(traces, t)
		}
	}
	return traces, err
}

func forecastStates(ctx context.Context, m Model, e *dataset.Episode) ([]state, error) {
	explanations, err := m.ExplainBriefly(ctx, forecast.Consecutive(e.States, 0), spec.Query{Direction: spec.ByForecast}, 0)
	states := make([]state, len(explanations))
	for i, x := range explanations {
		states[i] = state{known: x.Risk != nil, familiar: x.Familiar, risky: x.Risky, graded: x.GradedRisk}
		if x.Risk != nil {
			states[i].risk = *x.Risk
		}
		if x.HopsToRisk != nil {
			states[i].nearness = 1 / float64(1+*x.HopsToRisk)
		}
	}
	return states, err
}

// extend adds an unbroken part of the episode, given the forecast of each of its states.
func (t *episodeTrace) extend(e *dataset.Episode, states []state, horizon int) {
	risks := make([]float64, len(states))
	for i, s := range states {
		risks[i] = s.risk
		switch fate := e.Fate(i); {
		case fate.Steps > 0:
			s.outcome = e.Scored(i, horizon)
			t.states = append(t.states, s)
		case fate.End == episode.Fatal && !t.failed():
			t.failsAt = len(t.states)
		}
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
