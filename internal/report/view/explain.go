package view

import (
	"context"
	"slices"

	"github.com/brink-rl/brink/internal/engine"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/forecast"
	"github.com/brink-rl/brink/pkg/spec"
)

// ofRisk asks for the forecast's direction of risk, which is local and quick, whatever a model's settings say.
var ofRisk = spec.Query{Objective: spec.ObjectiveRisk, Direction: spec.ByForecast}

// explain explains states as they are logged, each with up to so many changes that would halve its risk.
func (s Subject) explain(ctx context.Context, states episode.Rows, query spec.Query, changes int) ([]api.Explanation, error) {
	if states.Len() == 0 {
		return nil, nil
	}
	var explanations []api.Explanation
	err := s.Read(func(m *engine.Explainer) (err error) {
		explanations, err = m.ExplainBriefly(ctx, forecast.States{Rows: states}, query, changes)
		return err
	})
	return explanations, err
}

// explainRisk explains the excerpts' states together, since one of them is too short to keep several cores busy.
func (s Subject) explainRisk(ctx context.Context, excerpts []*excerpt) error {
	var joined excerpt
	for _, e := range excerpts {
		joined.states = append(joined.states, e.states...)
	}
	rest, err := s.explain(ctx, joined.rows(), ofRisk, 0)
	if err != nil {
		return err
	}
	for _, e := range excerpts {
		e.explanations, rest = rest[:len(e.states)], rest[len(e.states):]
	}
	return nil
}

// firstChange returns the first feature that can halve the risk, or none.
func firstChange(features []api.Feature) []api.Feature {
	at := slices.IndexFunc(features, func(f api.Feature) bool { return f.ToHalve != nil })
	if at < 0 {
		return nil
	}
	return features[at : at+1]
}
