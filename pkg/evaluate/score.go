package evaluate

import (
	"context"
	"maps"
	"slices"

	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/compare"
	"github.com/brink-rl/brink/pkg/dataset"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/forecast"
	"github.com/brink-rl/brink/pkg/spec"
)

// A scorer has a model judge episodes, many at a time, since one may be too short to keep the cores busy.
type scorer struct {
	model    Model
	settings spec.Settings
	causes   []string // the forecast's
	horizons []int
	outcomes *compare.Collector

	waiting []*dataset.Episode
	states  int // in those
	traces  map[int64]*episodeTrace
}

// batchStates is how many states are assessed at once.
const batchStates = 4096

// trace scores every episode of a log that has a state to score, and returns them in the log's order.
func (s *scorer) trace(ctx context.Context, log episode.Source, options Options) ([]*episodeTrace, error) {
	schema, err := spec.Compile(s.settings)
	if err != nil {
		return nil, err
	}
	s.traces, s.outcomes = map[int64]*episodeTrace{}, compare.NewCollector(schema)
	var transitions int64
	err = dataset.Read(ctx, schema, log, dataset.Options{Strict: options.Strict}, func(e *dataset.Episode) error {
		s.outcomes.Add(e)
		s.waiting = append(s.waiting, e)
		s.states += e.States.Len()
		transitions += int64(e.Steps())
		if s.states < batchStates {
			return nil
		}
		defer options.report(Scoring, transitions)
		return s.flush(ctx)
	})
	if err != nil {
		return nil, err
	}
	if err := s.flush(ctx); err != nil {
		return nil, err
	}
	options.report(Scoring, transitions)
	var traces []*episodeTrace
	for _, ordinal := range slices.Sorted(maps.Keys(s.traces)) {
		if t := s.traces[ordinal]; len(t.states) > 0 {
			traces = append(traces, t)
		}
	}
	return traces, nil
}

// flush scores the waiting episodes, and adds them to their traces.
func (s *scorer) flush(ctx context.Context) error {
	var places []place
	for _, e := range s.waiting {
		for i := range e.States.Len() {
			places = append(places, place{e, i})
		}
	}
	states, risks := make([]state, 0, len(places)), make([][]float64, len(s.horizons))
	for batch := range slices.Chunk(places, batchStates) {
		explanations, err := s.model.Assess(ctx, s.withPast(batch))
		if err != nil {
			return err
		}
		for i := range explanations {
			scored := s.stateOf(&explanations[i])
			for bin := range risks {
				if curve := explanations[i].RiskByHorizon; curve != nil {
					scored.farRisk = curve[bin].Risk
				}
				risks[bin] = append(risks[bin], scored.farRisk)
			}
			states = append(states, scored)
		}
	}
	for _, e := range s.waiting {
		if s.traces[e.Ordinal] == nil {
			s.traces[e.Ordinal] = &episodeTrace{
				producer: e.Producer, name: e.Episode, agent: e.Agent, failsAt: -1, causes: map[string]bool{},
				curves: make([][]float64, len(s.horizons)), safePeaks: slices.Repeat([]float64{-1}, len(s.horizons)),
			}
		}
		s.traces[e.Ordinal].extend(e, states[:e.States.Len()], s.settings.Horizon, s.horizons, risks)
		states = states[e.States.Len():]
		for bin := range risks {
			risks[bin] = risks[bin][e.States.Len():]
		}
	}
	s.waiting, s.states = nil, 0
	return nil
}

// A place is a state of an episode.
type place struct {
	episode *dataset.Episode
	index   int
}

func (s *scorer) withPast(places []place) forecast.States {
	rows := episode.Rows{Width: len(s.settings.Features), Values: make([]float32, 0, len(places)*len(s.settings.Features))}
	for _, p := range places {
		rows.Values = append(rows.Values, p.episode.States.Row(p.index)...)
	}
	past := func(i int) episode.Rows { return places[i].episode.Before(places[i].index, s.settings.History) }
	return forecast.States{Rows: rows, Past: past}
}

func (s *scorer) stateOf(e *api.Explanation) state {
	scored := state{known: e.Risk != nil, familiar: e.Familiar, risky: e.Risky, graded: e.GradedRisk}
	if e.Risk != nil {
		scored.risk = *e.Risk
	}
	if e.HopsToRisk != nil {
		scored.nearness = 1 / float64(1+*e.HopsToRisk)
	}
	for _, cause := range s.causes {
		scored.byCause = append(scored.byCause, e.RiskByCause[cause])
	}
	return scored
}
