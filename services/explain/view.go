package explain

import (
	"context"
	"time"

	"github.com/brink-rl/brink/internal/engine"
	"github.com/brink-rl/brink/internal/pipeline/bus"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/episode"
)

// loadPatience is how long a request waits for a model that has just been created.
const loadPatience = 3 * time.Second

// A View is one version of a model.
type View struct {
	// Model may only be read, and only until the function that was given the view returns.
	Model *engine.Model
	// ID tells the model from an earlier one of its name. With Generation and
	// Position it names this version, and so can key a cache.
	ID         string
	Generation uint64
	Position   uint64 // of the last batch that the model has taken
	api.Staleness

	stream  bus.Log
	from    uint64
	reached bus.Anchor
}

// Source returns the log that the version was built from, as it was sent:
// ledger.Runs drops its repeats. It stays usable after the read has returned. For a
// trimmed model it is what the stream has left.
func (v View) Source(ctx context.Context) (episode.Source, error) {
	state, err := v.stream.State(ctx)
	return v.stream.Source(ctx, max(v.from, state.First), v.Position), err
}

// Between returns the batches from one stream position through another. Reading
// a position that has been trimmed fails with bus.ErrTrimmed.
func (v View) Between(ctx context.Context, from, through uint64) episode.Source {
	return v.stream.Source(ctx, from, min(through, v.Position))
}

// read calls use with the named model, which stays at one version meanwhile.
// Other readers go on, but the model takes no update, so do slow work such as
// reading the stream afterwards. Its own errors are fit to return from a handler.
func (s *Service) read(ctx context.Context, name string, use func(View) error) error {
	return s.lend(ctx, name, false, use)
}

// glance is read for a caller that needs only milliseconds. It never waits behind a long read.
func (s *Service) glance(ctx context.Context, name string, use func(View) error) error {
	return s.lend(ctx, name, true, use)
}

func (s *Service) lend(ctx context.Context, name string, brief bool, use func(View) error) error {
	m, err := s.bus.Find(ctx, name)
	if err != nil {
		return err
	}
	f := s.follower(m)
	f.await(ctx, loadPatience, 0)

	lock := f.pin.RLocker()
	if brief {
		lock = f.brief.RLocker()
	}
	lock.Lock()
	defer lock.Unlock()
	shown := f.shown.Load()
	if shown == nil {
		return api.Errorf(api.Unavailable, "model %q cannot answer yet: %s", name, f.staleness().StaleReason)
	}
	return use(View{shown.model, m.ID, shown.Generation, shown.Reached.Position, f.staleness(), s.bus.Log(m.ID), shown.From, shown.Reached})
}

// await waits, for at most the given time, until a version that has learned from the position is shown.
func (f *follower) await(ctx context.Context, atMost time.Duration, position uint64) {
	var timeout <-chan time.Time
	for {
		moved := f.moved.Next()
		shown := f.shown.Load()
		if shown != nil && shown.Learned >= position || position == 0 && f.service.storeDownAt.Load() != nil {
			return
		}
		if timeout == nil {
			timeout = time.After(atMost)
		}
		select {
		case <-moved:
			continue
		case <-timeout:
		case <-ctx.Done():
		case <-f.lasting.Done():
		case <-f.service.open.Done():
		}
		return
	}
}
