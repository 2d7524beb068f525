package risk

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/brink-rl/brink/internal/engine"
	"github.com/brink-rl/brink/internal/pipeline/bus"
	"github.com/brink-rl/brink/internal/pipeline/envelope"
	"github.com/brink-rl/brink/internal/pipeline/replica"
	"github.com/brink-rl/brink/internal/pipeline/stage"
	"github.com/brink-rl/brink/pkg/dataset"
	"github.com/brink-rl/brink/pkg/forecast"
)

// A sample is a model's sampler, with how far it has read the stream. It is safe for concurrent use.
type sample struct {
	mu      sync.Mutex
	sampler *dataset.Sampler // or nil
	recipe  envelope.Recipe
	reached bus.Anchor
	partial bool // the start of the log had been trimmed when the sampler began
}

func (s *sample) exists() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.sampler != nil
}

func (s *sample) drop() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sampler = nil
}

// readThrough brings the sampler up to the latest target, which it returns. It then calls use, unless that is nil.
func (s *sample) readThrough(ctx context.Context, b *bus.Bus, id string, latest func() *target, use func()) (*target, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	t, m, stream := latest(), b.ByID(id), b.Log(id)
	if m == nil {
		return nil, bus.ErrNoStream
	}
	state, err := stream.State(ctx)
	if err == nil && s.sampler != nil {
		err = stream.Verify(ctx, s.reached)
	}
	if err != nil && !errors.Is(err, bus.ErrRewound) {
		return nil, err
	}
	if err != nil || s.sampler == nil || s.recipe != t.recipe() || s.reached.Position > t.Learned || s.reached.Position+1 < state.First {
		s.sampler, s.recipe, s.partial = dataset.NewSampler(t.schema), t.recipe(), state.First > t.From
		s.reached = bus.Anchor{Position: min(max(state.First, t.From)-1, t.Learned)}
	}
	err = stream.Scan(ctx, s.reached.Position+1, t.Learned, func(message bus.Message) error {
		batches, _, err := stage.Batches(m.At(t.LogVersion), message)
		if err != nil {
			return err
		}
		for _, batch := range batches {
			s.sampler.Add(message.Position, batch.Batch)
		}
		s.reached = message.Anchor
		return ctx.Err()
	})
	if err == nil && use != nil {
		use()
	}
	return t, err
}

// fitLatest fits a forecast to the log of the latest target, and stores the position that it learns through.
func (f *fitter) fitLatest(ctx context.Context, previous *replica.Forecast, through *atomic.Uint64) (*replica.Forecast, error) {
	var episodes []*dataset.Episode
	var partial bool
	t, err := f.sample.readThrough(ctx, f.bus, f.model.ID, f.target.Load, func() {
		episodes, partial = f.sample.sampler.Sample(), f.sample.partial
	})
	if err != nil {
		return nil, err
	}
	through.Store(t.Grown)
	next := &replica.Forecast{Forecast: envelope.Forecast{Recipe: t.recipe(), Grown: t.Grown, Seen: t.Reached}}
	for _, e := range episodes {
		next.Failures += int64(len(e.Failures))
	}
	if partial {
		if previous != nil && previous.Recipe == next.Recipe && previous.Predictor != nil && next.Failures < min(previous.Failures/2, plenty) {
			next.Predictor, next.Failures, next.Note = previous.Predictor, previous.Failures, keptNote
			return next, nil
		}
		if episodes, err = f.makeUpForTrimming(ctx, t, episodes, next); err != nil {
			return nil, err
		}
	}

	started := time.Now()
	predictor, reason, err := engine.Fit(ctx, t.schema.Settings(), episodes, forecast.Options{Discrete: t.discrete, Position: t.Grown})
	if err != nil {
		return nil, err
	}
	f.fitSeconds.Record(ctx, time.Since(started).Seconds())
	f.log.Debug("fitted a forecast", "model", f.model.Name, "position", t.Grown, "took", time.Since(started).Round(time.Millisecond).String())
	next.Predictor, next.Note = predictor, cmp.Or(reason, next.Note)
	return next, nil
}

// What is left of a trimmed stream replaces a forecast if it has plenty of
// failures, or half as many as that learned. With fewer than few it cannot stand alone.
const plenty, few = 200, 20

const (
	keptNote   = "the forecast is not being fitted again, because the trimmed stream holds far fewer failures than it has learned"
	walkedNote = "the trimmed stream holds too few failures, so the forecast was fitted to random walks through the graph: " +
		"its scores and threshold are rough, and it names no causes or similar failures"
)

// makeUpForTrimming returns what to learn where the sample lacks the start of the log.
func (f *fitter) makeUpForTrimming(ctx context.Context, t *target, episodes []*dataset.Episode, next *replica.Forecast) ([]*dataset.Episode, error) {
	const walkedValues, walkedStates = 4_000_000, 200_000
	v, err := replica.Load(ctx, f.bus, f.store, f.model)
	if err != nil {
		return nil, err
	}
	if next.Failures < min(t.failures/2, few) || next.Failures == 0 && t.failures > 0 {
		next.Failures, next.Note = 2*few, walkedNote
		return v.Model.RandomWalks(min(walkedStates, walkedValues/len(t.schema.Features()))), nil
	}
	// The sampler has counted episodes from the middle of the log.
	type start struct {
		producer, name string
		position       uint64
	}
	ordinals := map[start]int64{}
	for _, e := range v.Model.Episodes() {
		ordinals[start{e.Producer, e.Name, e.LastPosition}] = e.Ordinal + 1
	}
	for _, e := range episodes {
		e.Ordinal = ordinals[start{e.Producer, e.Episode, e.LastPosition}] - 1
	}
	return episodes, nil
}
