package engine

import (
	"context"

	"github.com/brink-rl/brink/pkg/dataset"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/forecast"
	"github.com/brink-rl/brink/pkg/spec"
)

// FitAlone returns the forecast that Analyze would, and builds only as much of the
// graph as it takes to tell whether the model is discrete. A bad batch is an error.
func FitAlone(ctx context.Context, settings spec.Settings, source episode.Source) (*forecast.Forecast, error) {
	schema, err := spec.Compile(settings)
	if err != nil {
		return nil, err
	}
	var options forecast.Options
	sampler := dataset.NewSampler(schema)
	err = source(func(position uint64, batch *episode.Batch) error {
		if err := schema.Check(batch); err != nil {
			return err
		}
		sampler.Add(position, batch)
		options.Position = position
		return ctx.Err()
	})
	if err != nil {
		return nil, err
	}
	if settings.History == 0 { // a forecast with history never takes a chain
		if options.Discrete, err = isDiscreteLog(ctx, settings, source); err != nil {
			return nil, err
		}
	}
	return forecast.Fit(ctx, settings, sampler.Sample(), options)
}

func isDiscreteLog(ctx context.Context, settings spec.Settings, source episode.Source) (bool, error) {
	settings, err := DeclareRange(ctx, settings, source)
	if err != nil {
		return false, err
	}
	w, err := Build(ctx, settings, source, BuildOptions{Strict: true, whileExact: true})
	if err != nil {
		return false, err
	}
	return w.Discrete(), nil
}
