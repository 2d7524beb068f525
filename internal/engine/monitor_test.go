package engine_test

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/brink-rl/brink/internal/engine"
	"github.com/brink-rl/brink/internal/testkit/drift"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/episode"
)

var deployed = episode.Batch{Producer: "deployed", Agent: "v2", Mode: episode.Monitor}

func calibrated(batches ...*episode.Batch) *engine.Model {
	return must(engine.Build(context.Background(), fixed, episode.Batches(batches...), engine.BuildOptions{Calibrate: true}))
}

// alertsOf merges batches after the model's position, and names the alerts that they raise.
func alertsOf(m *engine.Model, batches ...*episode.Batch) []string {
	var names []string
	for _, batch := range batches {
		for _, a := range must(m.Merge(m.Position()+1, batch)) {
			names = append(names, fmt.Sprint(a.Episode, "@", a.Step))
		}
	}
	return names
}

func TestMonitoringKeepsToTheFalseAlarmRateAndLearnsNothing(t *testing.T) {
	m := calibrated(drift.Batches(worker, drift.Episodes(11, 400), 1000)...)
	before := m.Summary()
	if before.Alerting.CalibratedOn != api.OnTraining {
		t.Errorf("the training log gave %+v", before.Alerting)
	}
	for _, batch := range drift.Batches(deployed, drift.Episodes(12, 700), 64) {
		for _, a := range must(m.Merge(m.Position()+1, batch)) {
			if a.Risk <= a.Threshold || *a.Explanation.Risk != a.Risk || a.Agent != "v2" || a.State[0] < 0.5 {
				t.Fatalf("got %+v", a)
			}
		}
	}
	after := m.Summary()
	agent := after.Agents[0]
	if rate := float64(agent.FalseAlarms) / float64(agent.Passed); rate < 0.025 || rate > 0.08 || agent.Warned < agent.Failed/2 || agent.CalibratedOn != api.OnAgent {
		t.Errorf("got %+v", agent)
	}
	if after.Transitions != before.Transitions || after.Version != before.Version || after.Monitored == 0 {
		t.Errorf("monitoring changed %+v to %+v", before, after)
	}
}

func TestAnExcursionAlertsOnceAcrossBatchesTakeoversAndRebuilds(t *testing.T) {
	// Two visits to the edge, with a calm spell between them.
	var xs []float32
	for _, spell := range []struct {
		x     float32
		steps int
	}{{0, 5}, {0.99, 10}, {0, 3}, {0.99, 5}, {0, 30}, {0.99, 5}} {
		xs = append(xs, slices.Repeat([]float32{spell.x, 0}, spell.steps)...)
	}
	training := drift.Batches(worker, drift.Episodes(11, 400), 1000)
	watched := drift.Batches(deployed, []episode.Segment{{Episode: "e", States: episode.Rows{Width: 2, Values: xs}}}, 8)

	for name, succeed := range map[string]func(*engine.Model) *engine.Model{
		"the same model": func(m *engine.Model) *engine.Model { return m },
		"a takeover":     func(m *engine.Model) *engine.Model { return must(engine.Open(m.Snapshot())) },
		"a rebuild": func(m *engine.Model) *engine.Model {
			successor := build(fixed, append(slices.Clip(training), watched[0])...)
			successor.Inherit(m)
			return successor
		},
	} {
		m := calibrated(training...)
		alerts := alertsOf(m, watched[0], watched[0])
		alerts = append(alerts, alertsOf(succeed(m), watched[1:]...)...)
		if !slices.Equal(alerts, []string{"e@5", "e@53"}) {
			t.Errorf("%s raised %q", name, alerts)
		}
	}
}

func TestMonitoringWithLearningGivesTheSameGraphAsLearning(t *testing.T) {
	episodes, both := drift.Episodes(13, 60), worker
	both.Mode = episode.MonitorAndLearn
	m := calibrated()
	alerts := alertsOf(m, drift.Batches(both, episodes, 50)...)
	m.Relabel()
	got, want := m.Summary(), build(fixed, drift.Batches(worker, episodes, 50)...).Summary()
	if len(alerts) == 0 || got.Nodes != want.Nodes || got.Edges != want.Edges || got.RiskyNodes != want.RiskyNodes || got.Monitored != want.Transitions {
		t.Errorf("%d alerts and %+v, want %+v", len(alerts), got, want)
	}
}

func TestAModelThatHasOnlySeenFailuresSetsNoThreshold(t *testing.T) {
	var failed, survived []episode.Segment
	for _, e := range drift.Episodes(11, 400) {
		if e.End == episode.Fatal {
			failed = append(failed, e)
		} else {
			survived = append(survived, e)
		}
	}
	settings := fixed
	settings.FalseAlarmRate = 0.5 // for which one episode is enough
	log := episode.Batches(drift.Batches(worker, append(failed, survived[:10]...), 20)...)
	m := must(engine.Build(context.Background(), settings, log, engine.BuildOptions{Calibrate: true}))
	if level := m.Summary().Alerting; level.CalibratedOn != api.OnNothing {
		t.Errorf("got %+v", level)
	}
}
