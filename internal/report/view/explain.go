package view

import (
	"context"

	"github.com/brink-rl/brink/internal/actions/experience"
	"github.com/brink-rl/brink/internal/engine"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/dataset"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/forecast"
	"github.com/brink-rl/brink/pkg/spec"
)

// ofRisk asks for the forecast's direction of risk, which is quick, whatever a model's settings say.
var ofRisk = spec.Query{Objective: spec.ObjectiveRisk, Direction: spec.ByForecast}

// directionOnly is for a view that shows nothing of an explanation but its figures and its direction.
var directionOnly = engine.Brief{NoPath: true, NoSimilarFailures: true}

func (s Subject) explain(ctx context.Context, states forecast.States, query spec.Query, brief engine.Brief) (explanations []api.Explanation, err error) {
	if states.Len() == 0 {
		return nil, nil
	}
	err = s.Read(func(m *engine.Explainer) (err error) {
		explanations, err = m.ExplainBriefly(ctx, states, query, brief)
		return err
	})
	return explanations, err
}

// statesAt returns an episode's states at the given indices, each with its past.
func (s Subject) statesAt(e *dataset.Episode, indices []int) forecast.States {
	history := s.Schema.Settings().History
	return forecast.States{
		Rows: episode.Rows{Width: e.States.Width, Values: experience.Gather(e.States, indices)},
		Past: func(i int) episode.Rows { return e.Before(indices[i], history) },
	}
}
