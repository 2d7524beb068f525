package monitor

import (
	"context"
	"slices"

	"github.com/brink-rl/brink/internal/engine/drift"
	"github.com/brink-rl/brink/internal/engine/ledger"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/forecast"
)

// A scored run has its states in those of its batch, from first up to end.
type scored struct {
	api.Alert  // that its last state would raise
	first, end int
	steps      ledger.Run
	failed     bool
}

// watchDrift adds a batch's runs to their agent's checks, and returns an alert for each drift that
// shows. It stands at the last state of the run that brought it out. Familiar is nil without a forecast.
func (m *Monitor) watchDrift(ctx context.Context, runs []scored, states forecast.States, familiar []bool) (alerts []Raised, err error) {
	var excesses drift.Excesses
	var stretch int // the steps that the forecast's longest horizon covers
	if m.forecast != nil {
		excesses, stretch = m.forecast.Excesses, slices.Max(m.forecast.Info().Horizons)
	}
	for _, run := range runs {
		if e := m.drift.Follow(run.Agent, run.Ordinal, !run.steps.Continues, run.end-run.first); e != nil {
			unfamiliar := 0
			for i := run.first; i < run.end && familiar != nil; i++ {
				if !familiar[i] {
					unfamiliar++
				}
				if (e.States()+i-run.first)%stretch != 0 {
					continue
				}
				one := forecast.States{Rows: states.Slice(i, i+1), Past: func(int) episode.Rows { return states.Past(i) }}
				risks, err := m.forecast.RisksWithin(ctx, one, stretch)
				if err != nil {
					return nil, err
				}
				e.Expect(risks[0])
			}
			e.Add(states.Slice(run.first, run.end), unfamiliar)
			e.AddSteps(run.steps.States.Slice(0, run.steps.Fresh()+run.end-run.first), run.steps.Actions)
			e.Note(run.failed, run.steps.End)
		}
		for _, found := range m.drift.Check(run.Agent, len(m.open), m.schema.Settings().Features, excesses) {
			alert := Raised{Alert: run.Alert}
			alert.Kind, alert.Drift, alert.State = api.DriftAlert, &found, slices.Clone(run.State)
			if run.end > run.first {
				alert.Past = states.Past(run.end - 1)
			}
			alerts = append(alerts, alert)
		}
	}
	return alerts, nil
}
