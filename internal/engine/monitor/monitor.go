// Package monitor scores monitored episodes with a forecast, raises their
// alerts, keeps each agent's threshold, and watches for drift. It does no I/O and reads no clock.
//
// A monitor reads learned batches too, so that it drops the same repeats as
// the graph's writer and gives episodes the same ordinals.
package monitor

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/brink-rl/brink/internal/engine"
	"github.com/brink-rl/brink/internal/engine/alert"
	"github.com/brink-rl/brink/internal/engine/drift"
	"github.com/brink-rl/brink/internal/engine/ledger"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/dataset"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/forecast"
	"github.com/brink-rl/brink/pkg/spec"
)

// A Monitor must be made by New, After or Open. It is for one goroutine.
type Monitor struct {
	schema *spec.Schema
	ledger *ledger.Ledger
	growth growth

	forecast engine.Predictor // nil while there is none
	// calibratedFor names the forecast that the agents' thresholds belong to.
	calibratedFor string
	fitted        uint64    // the last position that it learned from
	fallback      api.Level // its own threshold
	calibration   *alert.Calibration
	drift         *drift.Watch

	open    map[int64]*tracked // by ordinal
	unsaved map[int64]struct{} // the ordinals that have changed or ended since Changes
}

// tracked is a monitored episode that may go on.
type tracked struct {
	watch alert.Watch
	steps int64
	past  []float32 // its last states, as many as the forecast's history needs

	failed bool
	// uncounted says that the agent's tally must leave it out: a state had no
	// risk, or it was counted where its log was cut.
	uncounted bool
	// unfit says that no threshold may rest on it: two forecasts scored it, or the forecast has learned it.
	unfit bool
}

// New returns a monitor that stands before a log's first batch. It has no forecast yet.
func New(schema *spec.Schema) *Monitor {
	return &Monitor{
		schema: schema, ledger: ledger.New(), calibration: alert.NewCalibration(schema.Settings().FalseAlarmRate),
		fallback: api.Level{Threshold: alert.Uncalibrated, CalibratedOn: api.OnNothing}, drift: drift.New(len(schema.Settings().Features)),
		open: map[int64]*tracked{}, unsaved: map[int64]struct{}{},
	}
}

// After returns a monitor that stands after the batches of a ledger, none of which was monitored. It keeps the ledger.
func After(schema *spec.Schema, learned *ledger.Ledger) *Monitor {
	m := New(schema)
	m.ledger, m.growth = learned, growthOf(learned.Episodes())
	return m
}

// Schema returns the settings that the monitor works under.
func (m *Monitor) Schema() *spec.Schema { return m.schema }

// Agents reports on each monitored agent, by name.
func (m *Monitor) Agents() []api.AgentReport { return m.calibration.Agents(m.fallback) }

// A Raised alert has no explanation yet. Past holds the states before it, for the forecast's history.
type Raised struct {
	api.Alert
	Past episode.Rows
}

// Observe takes the log's next batch, which the stream holds at the given
// position, and returns the alerts that it raises. A batch that fails the
// schema's check changes nothing. After an error the monitor is unusable.
func (m *Monitor) Observe(ctx context.Context, position uint64, batch *episode.Batch) ([]Raised, error) {
	if accepted := m.schema.Check(batch) == nil; !accepted {
		return nil, nil
	}
	runs, abandoned := m.ledger.Admit(position, batch)
	if batch.Mode.Learns() {
		m.growth.add(position, runs)
	}
	var alerts []Raised
	if batch.Mode.Monitors() {
		var err error
		if alerts, err = m.score(ctx, position, batch, runs); err != nil {
			return nil, err
		}
	}
	for _, run := range runs {
		if run.IsLast() {
			m.close(run.Ordinal)
		}
	}
	for _, ordinal := range abandoned {
		m.close(ordinal)
	}
	return alerts, nil
}

func (m *Monitor) close(ordinal int64) {
	if m.open[ordinal] != nil {
		delete(m.open, ordinal)
		m.unsaved[ordinal] = struct{}{}
	}
}

// score works out the risks of the whole batch at once, and then follows each episode through them.
func (m *Monitor) score(ctx context.Context, position uint64, batch *episode.Batch, runs []ledger.Run) ([]Raised, error) {
	var pasts []episode.Rows
	states := forecast.States{Rows: episode.Rows{Width: len(m.schema.Settings().Features)}, Past: func(i int) episode.Rows { return pasts[i] }}
	for _, run := range runs {
		states.Values = append(states.Values, toScore(run).Values...)
		pasts = m.track(position, run).remember(pasts, run, m.schema.Settings().History)
	}
	var risks []float64
	var familiar []bool
	if m.forecast != nil && states.Len() > 0 {
		var err error
		if risks, familiar, err = m.forecast.Assess(ctx, states); err != nil {
			return nil, err
		}
	}

	var alerts []Raised
	var all []scored
	horizon, first := m.schema.Settings().Horizon, 0
	for _, run := range runs {
		e, level, count := m.open[run.Ordinal], m.calibration.Level(batch.Agent, m.fallback), toScore(run).Len()
		failures := m.schema.FindFailures(run.Segment)
		alertAt := func(i int) api.Alert { // among the run's states
			return api.Alert{
				Kind: api.RiskAlert, Producer: batch.Producer, Episode: run.Episode, Step: run.FirstStep + int64(i), Ordinal: run.Ordinal,
				Agent: batch.Agent, Position: position, Level: level, State: run.States.Row(i), Features: m.schema.Features(),
			}
		}
		all = append(all, scored{alertAt(max(run.Fresh()+count-1, 0)), first, first + count, run, len(failures) > 0})
		e.steps += int64(run.Steps())
		e.failed = e.failed || len(failures) > 0
		e.uncounted = e.uncounted || m.forecast == nil
		for _, failure := range failures {
			if i := failure.At - run.Fresh(); risks != nil && i >= 0 && i < count {
				risks[first+i] = 1 // a rule over the step's columns has matched, which the forecast cannot see
			}
		}
		for i := 0; i < count && risks != nil; i++ {
			if !e.watch.Observe(risks[first+i], level.Threshold, horizon) {
				continue
			}
			raised := Raised{Past: pasts[first+i], Alert: alertAt(run.Fresh() + i)}
			raised.Risk, raised.State = risks[first+i], slices.Clone(raised.State)
			if at := slices.IndexFunc(failures, func(f spec.Failure) bool { return f.At == run.Fresh()+i }); at >= 0 {
				raised.Cause = failures[at].Cause
			}
			alerts = append(alerts, raised)
		}
		if first += count; run.End != episode.Open {
			m.finish(batch.Agent, e, run.End)
		}
	}
	drifts, err := m.watchDrift(ctx, all, states, familiar)
	return append(alerts, drifts...), err
}

// toScore returns a run's fresh states, without a final one: there it is too late to warn.
func toScore(run ledger.Run) episode.Rows {
	end := run.States.Len()
	if run.End != episode.Open {
		end = max(end-1, run.Fresh())
	}
	return run.States.Slice(run.Fresh(), end)
}

func (m *Monitor) track(position uint64, run ledger.Run) *tracked {
	e := m.open[run.Ordinal]
	if e == nil {
		begun, _ := m.ledger.Episode(run.Ordinal)
		e = &tracked{uncounted: run.Continues, unfit: begun.Mode.Learns() && position <= m.fitted}
		m.open[run.Ordinal] = e
	}
	m.unsaved[run.Ordinal] = struct{}{}
	return e
}

// remember appends to pasts the states before each state of the run that is scored.
func (e *tracked) remember(pasts []episode.Rows, run ledger.Run, history int) []episode.Rows {
	count := toScore(run).Len()
	if history == 0 {
		return append(pasts, make([]episode.Rows, count)...)
	}
	if !run.Continues {
		e.past = nil
	}
	known := len(e.past) / run.States.Width
	all := episode.Rows{Width: run.States.Width, Values: slices.Concat(e.past, run.FreshStates().Values)}
	for i := known; i < known+count; i++ {
		pasts = append(pasts, all.Slice(max(i-history, 0), i))
	}
	e.past = slices.Clone(all.Slice(max(all.Len()-history, 0), all.Len()).Values)
	return pasts
}

// finish counts an episode that has ended. An alert whose outcome nobody saw is
// no false alarm, and the risks of those last states set no threshold.
func (m *Monitor) finish(agent string, e *tracked, end episode.End) {
	survivors := dataset.Survivors(int(e.steps), end, m.schema.Settings().Horizon)
	if e.uncounted || !e.failed && survivors == 0 {
		return
	}
	e.uncounted = true
	tally := m.calibration.Tally(agent)
	if e.failed {
		tally.Failed++
		if e.watch.RaisedWithin(e.watch.Seen()) {
			tally.Warned++
		}
		return
	}
	tally.Passed++
	if e.watch.RaisedWithin(survivors) {
		tally.FalseAlarms++
	}
	if !e.unfit {
		m.calibration.AddPeak(agent, e.watch.PeakWithin(survivors))
	}
}

// Explain returns the alerts with their explanations. The explainer must have the forecast that raised them.
func Explain(ctx context.Context, explainer *engine.Explainer, raised []Raised) ([]api.Alert, error) {
	states := forecast.States{Rows: episode.Rows{Width: len(explainer.Settings().Features)}, Past: func(i int) episode.Rows { return raised[i].Past }}
	for _, r := range raised {
		states.Values = append(states.Values, r.State...)
	}
	explanations, err := explainer.Explain(ctx, states, spec.Query{})
	if errors.Is(err, engine.ErrEmpty) { // states can move before anything has been learned
		explanations = slices.Repeat([]api.Explanation{{Verdict: api.Unknown, Warning: err.Error()}}, len(raised))
	} else if err != nil {
		return nil, err
	}
	alerts := make([]api.Alert, len(raised))
	for i, r := range raised {
		alerts[i] = r.Alert
		alerts[i].Explanation = explanations[i]
		switch {
		case r.Drift != nil:
			alerts[i].Risk = *cmp.Or(explanations[i].Risk, new(float64))
		case r.Cause == "":
			alerts[i].Cause = likeliest(explanations[i].RiskByCause)
		default: // the state is a failure
			alerts[i].Explanation.Risk, alerts[i].Explanation.Verdict = &alerts[i].Risk, api.High
		}
	}
	return alerts, nil
}

// likeliest returns the cause with the highest risk, and of equals the first by name.
func likeliest(risks map[string]float64) string {
	if len(risks) == 0 {
		return spec.UnnamedCause
	}
	return slices.MaxFunc(slices.Sorted(maps.Keys(risks)), func(a, b string) int { return cmp.Compare(risks[a], risks[b]) })
}
