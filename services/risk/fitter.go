package risk

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/brink-rl/brink/internal/pipeline/bus"
	"github.com/brink-rl/brink/internal/pipeline/envelope"
	"github.com/brink-rl/brink/internal/pipeline/replica"
	"github.com/brink-rl/brink/internal/pipeline/stage"
	"github.com/brink-rl/brink/pkg/spec"
)

const (
	// A fit that nobody waits for starts this long after the log has grown. While the log grows by
	// a quarter in that time, as during a load, it is put off, but no more than so many times.
	refitAfter, mostDelays = time.Second, 30
	// The replica then rests restRatio times as long as it took, so such fits take a fifth of its time.
	restRatio = 4
	// keepSampleFor is how long a sample stays in memory after a fit. The next then reads only what is new.
	keepSampleFor = 2 * time.Minute
)

// A target is a labelled version of the graph, whose log a forecast is to be fitted to.
type target struct {
	envelope.Graph
	schema   *spec.Schema
	discrete bool
	failures int64
}

func (t *target) recipe() envelope.Recipe { return envelope.RecipeOf(t.schema, t.LogVersion) }

// A fitter keeps a model's published forecast up with its graph.
type fitter struct {
	*Service
	model *bus.Model
	hold  func(context.Context) error // fails once the lease has ended

	target atomic.Pointer[target] // nil until the labeller has one
	sample sample

	// The rest is for run alone.
	published *replica.Forecast // nil if there is none
	checked   *target           // for which published was last read, and found to be of this stream
	obsolete  bool              // published is of a history that the stream has lost
	wanted    uint64            // the position that someone waits for
	running   *fit
}

// A fit is one attempt to publish a forecast.
type fit struct {
	*stage.Task[*replica.Forecast]
	recipe  envelope.Recipe
	awaited bool
	through atomic.Uint64 // the position that it learns through; 0 until it has its sample
}

// aim tells the fitter of a new version of the graph.
func (f *fitter) aim(t *target) {
	f.target.Store(t)
	f.model.Fitting.Notify()
}

func (f *fitter) run(ctx context.Context) error {
	defer f.stop()
	for {
		wake := f.model.Fitting.Next()
		if err := f.bus.Retry(ctx, f.model.ID, "forecast", func() error { return f.step(ctx) }); err != nil {
			return err
		}
		if f.running != nil || f.trims() || !f.sample.exists() {
			bus.Wait(ctx, wake)
		} else if started := time.Now(); bus.Await(ctx, wake, keepSampleFor) && time.Since(started) >= keepSampleFor {
			f.sample.drop()
		}
		if ctx.Err() != nil {
			return nil
		}
	}
}

// trims reports whether the model's stream is trimmed as it grows, so that the sample cannot be read again.
func (f *fitter) trims() bool {
	m := f.bus.ByID(f.model.ID)
	return m != nil && m.KeepBytes() > 0
}

func (f *fitter) stop() {
	if f.running != nil {
		f.running.Stop()
		f.running = nil
	}
}

// step starts, replaces or finishes a fit.
func (f *fitter) step(ctx context.Context) error {
	t := f.target.Load()
	if t == nil {
		return nil
	}
	if f.trims() {
		read, err := f.sample.readThrough(ctx, f.bus, f.model.ID, f.target.Load, nil)
		if err != nil {
			return err
		}
		f.bus.AnnounceSampled(f.model.ID, read.Learned)
	}
	if f.running != nil && f.running.Ended() {
		published, err := f.running.Result()
		f.running = nil
		if err != nil {
			return err
		}
		f.published, f.obsolete = published, false
	}
	if err := f.check(ctx, t); err != nil {
		return err
	}

	var have envelope.Forecast
	if f.published != nil {
		have = f.published.Forecast
	}
	replaced := f.published != nil && (f.obsolete || have.Recipe != t.recipe())
	awaited := replaced || f.wanted > have.Grown
	if r := f.running; r != nil && (r.recipe != t.recipe() || awaited && !r.awaited && r.through.Load() < max(f.wanted, 1)) {
		f.stop()
	}
	if f.running == nil && (replaced || have.Grown < t.Grown) {
		f.start(ctx, t, awaited)
	}
	return nil
}

// check takes in what is wanted. It reads the published forecast again where
// that may not be what the fitter believes: at the start, after the graph has gone
// back, and when someone asks for what should be there.
func (f *fitter) check(ctx context.Context, t *target) error {
	position, asked := f.model.TakeWanted()
	f.wanted = min(max(f.wanted, position), t.Reached.Position)
	missed := asked && position > 0 && f.published != nil && position <= f.published.Grown
	if f.checked != nil && !missed && t.Generation == f.checked.Generation && t.Reached.Position >= f.checked.Reached.Position {
		f.checked = t
		return nil
	}
	published, err := replica.LatestForecast(ctx, f.bus, f.model.ID, f.published)
	if err == nil && published != nil {
		err = f.bus.Log(f.model.ID).Verify(ctx, published.Seen)
	}
	f.obsolete = errors.Is(err, bus.ErrRewound)
	if err != nil && !f.obsolete {
		return err
	}
	f.published, f.checked = published, t
	return nil
}

func (f *fitter) start(ctx context.Context, t *target, awaited bool) {
	r, previous := &fit{recipe: t.recipe(), awaited: awaited}, f.published
	if f.obsolete {
		previous = nil
	}
	r.Task = stage.StartLong(ctx, f.model.Fitting.Notify, func(ctx context.Context) (*replica.Forecast, error) {
		if !awaited {
			release, err := f.awaitTurn(ctx, previous == nil)
			if err != nil {
				return nil, err
			}
			defer release()
		}
		next, err := f.fitLatest(ctx, previous, &r.through)
		if err != nil {
			return nil, err
		}
		// The forecast is worth keeping while there is no room for it.
		return next, stage.Persevere(ctx, f.bus, f.model.ID, "publishing the forecast", func() error {
			if err := f.hold(ctx); err != nil {
				return err
			}
			return next.Publish(ctx, f.bus, f.model.ID)
		})
	})
	f.running = r
}

// awaitTurn waits until no other fit of this replica runs unasked, or is resting.
// A model's first fit needs no rest after it, since the models that queue behind it may have none either.
func (f *fitter) awaitTurn(ctx context.Context, first bool) (release func(), err error) {
	for range mostDelays {
		before, _, _ := f.model.Positions()
		bus.Await(ctx, nil, refitAfter)
		if acknowledged, _, _ := f.model.Positions(); acknowledged < before+max(before/4, stage.Backlog) {
			break
		}
	}
	select {
	case f.refitting <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	started := time.Now()
	return func() {
		rest := restRatio * time.Since(started)
		if first {
			rest = 0
		}
		time.AfterFunc(rest, func() { <-f.refitting })
	}, nil
}
