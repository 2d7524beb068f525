package replica

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/brink-rl/brink/internal/engine"
	"github.com/brink-rl/brink/internal/onnx"
	"github.com/brink-rl/brink/internal/pipeline/bus"
	"github.com/brink-rl/brink/internal/pipeline/envelope"
	"github.com/brink-rl/brink/internal/pipeline/objects"
	"github.com/brink-rl/brink/pkg/forecast"
)

// A Forecast is the published outcome of a fit. It never changes once it is published.
type Forecast struct {
	envelope.Forecast
	// Predictor is nil where the log cannot teach one. File is its ONNX form.
	Predictor *forecast.Forecast
	File      []byte

	object objects.Info // that it was read from
}

func forecastsOf(b *bus.Bus, id string) objects.Bucket {
	return b.Objects(bus.Forecasts, id)
}

// Publish stores the forecast as a model's latest. The one before it goes only
// afterwards, since a trimmed stream could not make that again.
func (f *Forecast) Publish(ctx context.Context, b *bus.Bus, id string) (err error) {
	if f.Predictor != nil && f.File == nil {
		if f.File, err = f.Predictor.MarshalBinary(); err != nil {
			return err
		}
	}
	data, err := envelope.Seal(f.Forecast, f.File)
	if err != nil {
		return err
	}
	bucket := forecastsOf(b, id)
	older, err := bucket.List(ctx)
	if err != nil {
		return err
	}
	var number uint64
	if len(older) > 0 {
		number, _ = strconv.ParseUint(older[len(older)-1].Name, 10, 64)
	}
	// A name is never used twice: see Bucket.Replace for one whose entry is damaged.
	number = max(number+1, uint64(time.Now().UnixNano()))
	err = bucket.Put(ctx, fmt.Sprintf("%020d", number), data)
	for i := 0; i < len(older) && err == nil; i++ {
		err = bucket.Delete(ctx, older[i].Name)
	}
	return err
}

// LatestForecast returns a model's latest forecast, or nil if it has none that can
// be read. It returns known, which may be nil, where that is still the latest.
func LatestForecast(ctx context.Context, b *bus.Bus, id string, known *Forecast) (*Forecast, error) {
	bucket := forecastsOf(b, id)
	for missed := ""; ; {
		stored, err := bucket.List(ctx)
		if err != nil || len(stored) == 0 {
			return nil, err
		}
		f := &Forecast{object: stored[len(stored)-1]}
		if known != nil && known.object.ID == f.object.ID {
			return known, nil
		}
		data, err := bucket.Get(ctx, f.object.Name)
		switch {
		case errors.Is(err, objects.ErrNotFound) && missed != f.object.ID:
			missed = f.object.ID // a later one may have replaced it
			continue
		case errors.Is(err, objects.ErrNotFound):
			return nil, nil
		case err != nil:
			return nil, err
		}
		return f.decode(data)
	}
}

// decode returns no forecast for a damaged object, so that the fitter makes
// another. One that a newer release wrote is an error, and is left alone.
func (f *Forecast) decode(data []byte) (_ *Forecast, err error) {
	f.Forecast, f.File, err = envelope.Open[envelope.Forecast](data)
	if err == nil && len(f.File) > 0 {
		f.Predictor, err = forecast.Read(f.File)
	}
	if err == nil && f.Predictor != nil { // an earlier release's graph may not compute what this one answers
		f.File, err = f.Predictor.MarshalBinary()
	}
	switch {
	case errors.Is(err, engine.ErrNewerFormat), errors.Is(err, onnx.ErrNewerVersion):
		return nil, err
	case err != nil:
		return nil, nil //nolint:nilerr // as the comment says
	}
	return f, nil
}
