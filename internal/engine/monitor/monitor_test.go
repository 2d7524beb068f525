package monitor_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/brink-rl/brink/internal/engine"
	"github.com/brink-rl/brink/internal/engine/monitor"
	"github.com/brink-rl/brink/internal/testkit/drift"
	"github.com/brink-rl/brink/internal/testkit/testbed"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/forecast"
	"github.com/brink-rl/brink/pkg/spec"
)

var deployed = episode.Batch{Producer: "deployed", Agent: "v2", Mode: episode.Monitor}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func train(settings spec.Settings, episodes []episode.Segment) *engine.Explainer {
	settings.Features = drift.Features
	log := episode.Batches(drift.Batches(episode.Batch{Producer: "worker"}, episodes, 1000)...)
	return must(engine.Analyze(context.Background(), settings, log, engine.BuildOptions{}))
}

var trained = sync.OnceValue(func() *engine.Explainer { return train(spec.Settings{}, drift.Episodes(11, 400)) })

func newMonitor(m *engine.Explainer) *monitor.Monitor {
	watcher := monitor.New(m.Schema())
	watcher.Use(m.Forecast, nil)
	return watcher
}

func observe(watcher *monitor.Monitor, batches ...*episode.Batch) (raised []monitor.Raised) {
	for _, batch := range batches {
		raised = append(raised, must(watcher.Observe(context.Background(), 1000+batch.Sequence, batch))...)
	}
	return raised
}

func places(raised []monitor.Raised) (names []string) {
	for _, a := range raised {
		names = append(names, fmt.Sprint(a.Episode, "@", a.Step))
	}
	return names
}

// stay returns an episode that spends so many steps at each x in turn.
func stay(name string, end episode.End, xsAndSteps ...float32) episode.Segment {
	s := episode.Segment{Episode: name, States: episode.Rows{Width: 2}, End: end}
	for spell := range slices.Chunk(xsAndSteps, 2) {
		s.States.Values = append(s.States.Values, slices.Repeat([]float32{spell[0], 0}, int(spell[1]))...)
	}
	return s
}

func TestFalseAlarmsKeepToTheRateAcrossRefits(t *testing.T) {
	watcher, batches := newMonitor(trained()), drift.Batches(deployed, drift.Episodes(12, 900), 64)
	for third, m := range []*engine.Explainer{trained(), train(spec.Settings{}, drift.Episodes(13, 60)), train(spec.Settings{Seed: 1}, drift.Episodes(14, 200))} {
		from, to := third*len(batches)/3, (third+1)*len(batches)/3
		if !watcher.CalibratedFor(m.Forecast) {
			watcher.Use(m.Forecast, must(monitor.Rescore(t.Context(), m.Schema(), m.Forecast, episode.Batches(batches[:from]...))))
			if level := watcher.Agents()[0].Level; level.CalibratedOn != api.OnAgent || level.Episodes < 100 {
				t.Errorf("after a refit the agent has %+v", level)
			}
		}
		for _, a := range must(monitor.Explain(t.Context(), m, observe(watcher, batches[from:to]...))) {
			if a.Risk <= a.Threshold || *a.Explanation.Risk != a.Risk || a.Agent != "v2" || a.State[0] < 0.5 || a.Cause != spec.UnnamedCause {
				t.Fatalf("got %+v", a)
			}
		}
	}
	agent := watcher.Agents()[0]
	if rate := float64(agent.FalseAlarms) / float64(agent.Passed); rate < 0.025 || rate > 0.08 || agent.Warned < agent.Failed/2 {
		t.Errorf("got %+v", agent)
	}
}

func TestAnExcursionAlertsOnceAcrossBatchesTakeoversAndRebuilds(t *testing.T) {
	// Two visits to the edge, with a calm spell between them.
	watched := drift.Batches(deployed, []episode.Segment{stay("e", episode.Open, 0, 5, 0.99, 10, 0, 3, 0.99, 5, 0, 30, 0.99, 5)}, 8)
	m := train(spec.Settings{FalseAlarmRate: 0.2}, drift.Episodes(11, 200))
	for name, succeed := range map[string]func(*monitor.Monitor) *monitor.Monitor{
		"the same monitor": func(watcher *monitor.Monitor) *monitor.Monitor { return watcher },
		"a takeover": func(watcher *monitor.Monitor) *monitor.Monitor {
			successor := must(monitor.Open(newMonitor(m).Snapshot()))
			testbed.Check(t, successor.Apply(watcher.Changes()))
			successor.Use(m.Forecast, nil)
			return successor
		},
		"a rebuild": func(watcher *monitor.Monitor) *monitor.Monitor {
			successor := monitor.New(m.Schema())
			observe(successor, watched[0])
			successor.Use(m.Forecast, nil)
			successor.Inherit(watcher)
			return successor
		},
	} {
		watcher := newMonitor(m)
		alerts := places(observe(watcher, watched[0], watched[0]))
		alerts = append(alerts, places(observe(succeed(watcher), watched[1:]...))...)
		if !slices.Equal(alerts, []string{"e@5", "e@53"}) {
			t.Errorf("%s raised %q", name, alerts)
		}
	}
}

func TestAnEpisodeThatIsCutJustBeforeAFallIsNoFalseAlarm(t *testing.T) {
	var episodes []episode.Segment
	for i := range 30 {
		episodes = append(episodes, stay(fmt.Sprint(i), episode.Truncated, 0, 40, 0.99, 10), stay(fmt.Sprint("short", i), episode.Truncated, 0.99, 10))
	}
	watcher := newMonitor(trained())
	observe(watcher, drift.Batches(deployed, episodes, 7)...)
	calm := must(trained().Forecast.Risks(t.Context(), forecast.States{Rows: episode.Rows{Width: 2, Values: []float32{0, 0}}}))[0]
	want := api.AgentReport{Agent: "v2", Level: api.Level{Threshold: calm, CalibratedOn: api.OnAgent, Episodes: 30}, Tally: api.Tally{Passed: 30}}
	if diff := cmp.Diff(want, watcher.Agents()[0]); diff != "" {
		t.Error(diff)
	}
}

func TestAlertsNameTheCauseAndSeeThePast(t *testing.T) {
	episodes := drift.Episodes(15, 300)
	for i := range episodes { // now both edges are fatal
		if e := &episodes[i]; e.End != episode.Truncated {
			e.Cause, e.End = map[episode.End]string{episode.Fatal: "right", episode.Safe: "left"}[e.End], episode.Fatal
		}
	}
	m := train(spec.Settings{History: 3, FalseAlarmRate: 0.3}, episodes)
	watched := []episode.Segment{stay("l", episode.Open, 0, 4, -0.5, 1, -0.99, 3), stay("r", episode.Open, 0, 4, 0.5, 1, 0.99, 3)}
	alerts := must(monitor.Explain(t.Context(), m, observe(newMonitor(m), drift.Batches(deployed, watched, 1)...)))
	if len(alerts) != 2 {
		t.Fatalf("got %+v", alerts)
	}
	for i, a := range alerts {
		whole := must(m.Forecast.Risks(t.Context(), forecast.Consecutive(watched[i].States, 0)))
		if a.Cause != []string{"left", "right"}[i] || a.Risk != whole[a.Step] || *a.Explanation.Risk != a.Risk {
			t.Errorf("the episode's risks are %v, and the alert is %+v", whole, a)
		}
	}
}

func TestAForecastMustHaveSeenAQuarterOfTheLog(t *testing.T) {
	watcher := newMonitor(trained())
	var steps []int // through each position
	for _, batch := range drift.Batches(episode.Batch{Producer: "worker"}, drift.Episodes(16, 100), 50) {
		must(watcher.Observe(t.Context(), batch.Sequence, batch))
		steps = append(steps, 50*int(batch.Sequence))
		if needed := watcher.Needs(); needed == 0 || 4*steps[needed-1] < steps[len(steps)-1] {
			t.Fatalf("at position %d, position %d is said to be enough", batch.Sequence, needed)
		}
	}
	if watcher.Needs() == uint64(len(steps)) {
		t.Error("the monitor would wait for every batch to be learned")
	}
}

func TestAMonitorThatStartsFromALedgerEqualsOneThatReadTheLog(t *testing.T) {
	m, learned := trained(), drift.Batches(episode.Batch{Producer: "worker"}, drift.Episodes(11, 400), 1000)
	reader, started := newMonitor(m), monitor.After(m.Schema(), m.Ledger().Clone())
	started.Use(m.Forecast, nil)
	for i, batch := range learned {
		must(reader.Observe(t.Context(), uint64(i+1), batch))
	}
	if got, least := started.Needs(), reader.Needs(); got < least || got >= uint64(len(learned)) {
		t.Errorf("it needs position %d of %d, and the reader %d", got, len(learned), least)
	}

	repeat := *learned[0]
	repeat.Mode = episode.Monitor
	later := append(drift.Batches(deployed, drift.Episodes(17, 60), 100), &repeat)
	want := observe(reader, later...)
	if diff := cmp.Diff(want, observe(started, later...)); diff != "" || len(want) == 0 {
		t.Errorf("of %d alerts:\n%s", len(want), diff)
	}
}
