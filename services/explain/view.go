package explain

import (
	"context"
	"errors"

	"github.com/brink-rl/brink/internal/pipeline/bus"
	"github.com/brink-rl/brink/internal/pipeline/replica"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/episode"
)

// A View is one version of a model. Its Model may only be read, and only until
// the function that was given the view returns.
type View struct {
	*replica.Version
	// ID tells the model from an earlier one of its name.
	ID       string
	Position uint64 // of the last batch that the model has taken
	api.Staleness

	stream bus.Log
	record bus.Record // with the version's log
}

// Between returns the batches from one stream position through another. Reading
// a position that has been trimmed fails with bus.ErrTrimmed.
func (v View) Between(ctx context.Context, from, through uint64) episode.Source {
	return v.stream.Kept(ctx, v.record, from, min(through, v.Position))
}

// read calls use with the named model, which stays at one version meanwhile.
// Updates go on beside it. Its own errors are fit to return from a handler.
func (s *Service) read(ctx context.Context, name string, use func(View) error) error {
	return s.lend(ctx, name, use, func(f *follower, use func(*replica.Version) error) error { return f.Read(ctx, use) })
}

// glance is read for a caller that needs only milliseconds. It never waits behind a long read, and needs no copy of the model.
func (s *Service) glance(ctx context.Context, name string, use func(View) error) error {
	return s.lend(ctx, name, use, (*follower).Glance)
}

func (s *Service) lend(ctx context.Context, name string, use func(View) error, borrow func(*follower, func(*replica.Version) error) error) error {
	m, err := s.bus.Find(ctx, name)
	if err != nil {
		return err
	}
	f := s.follower(m)
	f.awaitLoaded(ctx)
	err = borrow(f, func(v *replica.Version) error {
		return use(View{v, m.ID, v.Reached.Position, f.staleness(), s.bus.Log(m.ID), m.At(v.LogVersion)})
	})
	if errors.Is(err, replica.ErrNotLoaded) {
		return api.Errorf(api.Unavailable, "model %q cannot answer yet: %s", name, f.staleness().StaleReason)
	}
	return err
}
