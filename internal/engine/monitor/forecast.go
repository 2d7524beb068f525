package monitor

import (
	"cmp"
	"context"
	"math/bits"
	"slices"

	"github.com/brink-rl/brink/internal/engine"
	"github.com/brink-rl/brink/internal/engine/alert"
	"github.com/brink-rl/brink/internal/engine/ledger"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/dataset"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/forecast"
	"github.com/brink-rl/brink/pkg/spec"
)

// growth notes where the learned log has doubled, in its steps or in its fatal ends.
type growth struct {
	steps, failures doubling
}

// A doubling has the positions at which a count last passed a power of two, and the one before.
type doubling struct{ count, last, previous uint64 }

func (g *growth) add(position uint64, runs []ledger.Run) {
	for _, run := range runs {
		g.steps.add(position, run.Steps())
		if run.End == episode.Fatal {
			g.failures.add(position, 1)
		}
	}
}

// growthOf counts each episode at its last position, so it asks no less of a forecast than add would have.
func growthOf(episodes []ledger.Episode) (g growth) {
	slices.SortFunc(episodes, func(a, b ledger.Episode) int { return cmp.Compare(a.LastPosition, b.LastPosition) })
	for _, e := range episodes {
		g.steps.add(e.LastPosition, int(e.Steps))
		if e.End == episode.Fatal {
			g.failures.add(e.LastPosition, 1)
		}
	}
	return g
}

func (d *doubling) add(position uint64, more int) {
	before := bits.Len64(d.count)
	d.count += uint64(more)
	for range bits.Len64(d.count) - before {
		d.previous, d.last = d.last, position
	}
}

// Needs returns the position that a fit must have reached before the next batch
// is worth scoring, for a batch is scored only once. A forecast that has reached
// it has seen at least a quarter of the log so far.
func (m *Monitor) Needs() uint64 {
	if m.forecast == nil {
		return max(m.growth.steps.last, m.growth.failures.last)
	}
	return max(m.growth.steps.previous, m.growth.failures.previous)
}

// Peaks are the peak risks of each agent's latest episodes without a failure, oldest first.
type Peaks map[string][]float64

// CalibratedFor reports whether the agents' thresholds belong to the forecast, which may be nil.
func (m *Monitor) CalibratedFor(f engine.Predictor) bool { return m.calibratedFor == idOf(f) }

func idOf(f engine.Predictor) string {
	if f == nil {
		return ""
	}
	return f.Info().ID
}

// Use makes the monitor score with a forecast, which may be nil.
// Unless the monitor is CalibratedFor it already, the agents' thresholds then rest on the given peaks.
func (m *Monitor) Use(f engine.Predictor, peaks Peaks) {
	if !m.CalibratedFor(f) {
		m.calibration.Replace(peaks)
		for ordinal, e := range m.open {
			e.unfit, m.unsaved[ordinal] = true, struct{}{}
		}
	}
	m.forecast, m.calibratedFor = f, idOf(f)
	m.fitted, m.fallback = 0, api.Level{Threshold: alert.Uncalibrated, CalibratedOn: api.OnNothing}
	if f != nil {
		m.fitted, m.fallback = f.Info().Position, f.Info().Alerting
	}
}

// rescoredValues bounds the part of the log that is read again for a new forecast.
const rescoredValues = 64 << 20

// RescoreFrom returns the first stream position that Rescore needs, and false
// where no episode could give a threshold to a forecast that has learned through a position.
func (m *Monitor) RescoreFrom(fitted uint64) (from uint64, needed bool) {
	settings := m.schema.Settings()
	room, found := int64(rescoredValues/len(settings.Features)), map[string]int{}
	for _, e := range slices.Backward(m.ledger.Episodes()) {
		room -= e.Steps
		if room < 0 {
			break
		}
		if unlearned(e.Mode, e.Positions[0], fitted) && e.End != episode.Fatal && found[e.Agent] < alert.WindowSize(settings.FalseAlarmRate) {
			from, needed = e.Positions[0], true
			found[e.Agent]++
		}
	}
	return from, needed
}

// unlearned reports whether an episode that began at a position was monitored, and is new to a forecast.
func unlearned(mode episode.Mode, began, fitted uint64) bool {
	return mode.Monitors() && (!mode.Learns() || began > fitted)
}

// Rescore scores the whole monitored episodes in a part of the log that a forecast has not learned.
func Rescore(ctx context.Context, schema *spec.Schema, f engine.Predictor, source episode.Source) (Peaks, error) {
	peaks, fitted := Peaks{}, f.Info().Position
	options := dataset.Options{StatesOnly: true, Keep: func(e *dataset.Episode) bool {
		return e.FirstStep == 0 && unlearned(e.Mode, e.Position, fitted)
	}}
	return peaks, dataset.Read(ctx, schema, source, options, func(e *dataset.Episode) error {
		if e.Failed() || e.End == episode.Open {
			return nil
		}
		risks, err := f.Risks(ctx, forecast.Consecutive(e.States, 0))
		if err != nil {
			return err
		}
		if peak, seen := e.Peak(risks, schema.Settings().Horizon); seen {
			peaks[e.Agent] = append(peaks[e.Agent], peak)
		}
		return nil
	})
}
