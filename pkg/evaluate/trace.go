package evaluate

import (
	"slices"

	"github.com/brink-rl/brink/internal/engine"
	"github.com/brink-rl/brink/internal/engine/ledger"
	"github.com/brink-rl/brink/internal/engine/stategraph"
	"github.com/brink-rl/brink/internal/kernel/parallel"
	"github.com/brink-rl/brink/pkg/episode"
)

// A state is what the model said of one, and what followed.
type state struct {
	risk            float64 // 0 unless known
	node            stategraph.NodeID
	known, familiar bool
	failure         bool
	doomed          bool // a failure follows within the horizon
}

// An episodeTrace holds the scored states of one episode, in order.
type episodeTrace struct {
	producer, name, agent string

	states  []state
	stretch int // where the latest unbroken run of states starts
	failsAt int // how many states come before the first failure; -1 without one

	// What judgeAlerts finds.
	alerted bool // raised an alert; if the episode failed, one that was in force then
	lead    int
}

func (t *episodeTrace) failed() bool { return t.failsAt >= 0 }

func (t *episodeTrace) peak() float64 {
	peak := 0.0
	for _, s := range t.states {
		peak = max(peak, s.risk)
	}
	return peak
}

// trace scores every episode of a log that has a state to score.
func trace(m *engine.Model, log reader, options Options) ([]*episodeTrace, error) {
	var traces []*episodeTrace
	var transitions int64
	err := log.read(func(batch *episode.Batch, runs []ledger.Run) error {
		scored := forecastRuns(m, runs)
		for _, run := range runs {
			if int(run.Ordinal) == len(traces) {
				traces = append(traces, &episodeTrace{producer: batch.Producer, name: run.Episode, agent: batch.Agent})
			}
			fresh := run.States.Len() - run.Fresh()
			traces[run.Ordinal].extend(run, scored[:fresh], log.schema.Failures(run.Segment), m.Settings().Horizon)
			scored = scored[fresh:]
			transitions += int64(run.Steps())
		}
		options.report(Scoring, transitions)
		return nil
	})
	for _, t := range traces {
		t.failsAt = slices.IndexFunc(t.states, func(s state) bool { return s.failure })
		t.states = slices.DeleteFunc(t.states[:len(t.states)-1], func(s state) bool { return s.failure })
	}
	return slices.DeleteFunc(traces, func(t *episodeTrace) bool { return len(t.states) == 0 }), err
}

// forecastRuns scores the fresh states of the runs, one after another.
func forecastRuns(m *engine.Model, runs []ledger.Run) []state {
	z := episode.Rows{Width: m.Graph().Width()}
	for _, run := range runs {
		z.Values = m.Scale().Append(z.Values, m.Schema().Extend(run.FreshStates()).Values)
	}
	states := make([]state, z.Len())
	parallel.For(len(states), 32, func(i int) {
		e := m.Forecaster().At(z.Row(i))
		states[i] = state{risk: e.Risk, node: e.Nearest.ID, known: e.Known, familiar: e.Familiar}
	})
	return states
}

// extend adds a run's fresh states, and dooms those that its failures follow.
func (t *episodeTrace) extend(run ledger.Run, fresh []state, failures []bool, horizon int) {
	if !run.Continues {
		t.stretch = len(t.states)
	}
	t.states = append(t.states, fresh...)
	first := len(t.states) - len(failures)
	for i, failure := range failures {
		if !failure {
			continue
		}
		at := first + i
		t.states[at].failure = true
		for before := at; before >= max(at-horizon, t.stretch) && !t.states[before].doomed; before-- {
			t.states[before].doomed = true
		}
	}
}

func count(traces []*episodeTrace) Counts {
	c := Counts{Episodes: len(traces)}
	for _, t := range traces {
		c.FailedEpisodes += int(indicator(t.failed()))
		c.States += len(t.states)
		for _, s := range t.states {
			c.Doomed += int(indicator(s.doomed))
			c.Unfamiliar += int(indicator(!s.familiar))
			c.Unknown += int(indicator(!s.known))
		}
	}
	return c
}
