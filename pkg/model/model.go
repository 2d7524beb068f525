// Package model builds one environment's model from a log, and explains states
// with it. A model is a graph of the logged states with its labels, and a forecast.
// It is the one that a server would make of the same log.
package model

import (
	"context"

	"github.com/brink-rl/brink/internal/engine"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/forecast"
	"github.com/brink-rl/brink/pkg/spec"
)

type (
	// Settings are all that a model depends on besides its log. A zero field takes its default.
	Settings = spec.Settings
	// A Query says what to explain. Its zero value asks for the risk and its direction.
	Query = spec.Query
)

// ErrEmpty is returned by Explain for a model that has learned no state.
var ErrEmpty = engine.ErrEmpty

// A Model never changes, and is safe for concurrent use.
type Model struct{ explainer *engine.Explainer }

// Build returns the model of a log, which it reads several times. A batch that
// does not fit the settings is an error. A min-max scale takes the whole log's range.
func Build(ctx context.Context, settings Settings, log episode.Source) (*Model, error) {
	settings, err := engine.DeclareRange(ctx, settings, log)
	if err != nil {
		return nil, err
	}
	explainer, err := engine.Analyze(ctx, settings, log, engine.BuildOptions{Strict: true})
	if err != nil {
		return nil, err
	}
	return &Model{explainer}, nil
}

// Settings returns the model's settings, with their defaults.
func (m *Model) Settings() Settings { return m.explainer.Settings() }

// Summary describes the graph and the forecast.
func (m *Model) Summary() api.Summary { return m.explainer.Summary() }

// Forecast returns nil where the log cannot teach one. The summary's warnings then say why.
func (m *Model) Forecast() *forecast.Forecast {
	f, _ := m.explainer.Forecast.(*forecast.Forecast)
	return f
}

// Explain explains each state, given as it is logged, using all cores.
func (m *Model) Explain(ctx context.Context, states forecast.States, query Query) ([]api.Explanation, error) {
	return m.explainer.Explain(ctx, states, query)
}

// Assess is Explain without the direction, the similar failures and the path, and is several times faster.
func (m *Model) Assess(ctx context.Context, states forecast.States) ([]api.Explanation, error) {
	return m.explainer.Assess(ctx, states)
}

// Learned returns a function that reports whether the model remembers learning a producer's episode.
func (m *Model) Learned() func(producer, episode string) bool { return m.explainer.Learned() }
