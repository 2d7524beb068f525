package engine

import (
	"context"
	"errors"

	"github.com/brink-rl/brink/pkg/dataset"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/forecast"
	"github.com/brink-rl/brink/pkg/spec"
)

// Fit fits a forecast to a sample. Where the log cannot teach one, it returns none, and the reason.
func Fit(ctx context.Context, settings spec.Settings, sample []*dataset.Episode, options forecast.Options) (f *forecast.Forecast, reason string, err error) {
	f, err = forecast.Fit(ctx, settings, sample, options)
	if errors.Is(err, forecast.ErrNoFailure) || errors.Is(err, forecast.ErrNoSurvival) {
		return nil, err.Error(), nil
	}
	return f, "", err
}

// WithForecast returns an explainer of the replica. The forecast may be nil.
func (r *Replica) WithForecast(f *forecast.Forecast, note string) *Explainer {
	e := &Explainer{Replica: r, Note: note}
	if f != nil {
		e.Forecast = f
	}
	return e
}

// FitTo fits a forecast to the log that the replica's graph was built from, as the risk service would.
func (r *Replica) FitTo(ctx context.Context, source episode.Source) (*Explainer, error) {
	sampler := dataset.NewSampler(r.schema)
	if err := sampler.AddAll(ctx, source); err != nil {
		return nil, err
	}
	f, reason, err := Fit(ctx, r.Settings(), sampler.Sample(), forecast.Options{Discrete: r.Discrete(), Position: r.Version()})
	return r.WithForecast(f, reason), err
}

// Analyze builds and labels the graph of a log, and fits its forecast.
func Analyze(ctx context.Context, settings spec.Settings, source episode.Source, options BuildOptions) (*Explainer, error) {
	w, err := Build(ctx, settings, source, options)
	if err != nil {
		return nil, err
	}
	return w.Label().FitTo(ctx, source)
}
