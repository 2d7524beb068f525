package explain

import (
	"context"
	"errors"
	"time"

	"github.com/brink-rl/brink/internal/pipeline/bus"
	"github.com/brink-rl/brink/internal/pipeline/envelope"
	"github.com/brink-rl/brink/internal/platform/httpapi"
)

const (
	sweepEvery = 5 * time.Second
	// A tombstone outlasts any writer that has not yet heard of it, and might write its journal again.
	tombstoneLife = 2 * time.Minute
)

func (s *Service) registerDelete(a *httpapi.API) {
	httpapi.Register(a, httpapi.Route{
		Pattern: "DELETE /v1/models/{model}",
		ID:      "deleteModel", Summary: "Remove a model with its batches, graph and alerts.",
	}, s.delete)
}

func (s *Service) delete(ctx context.Context, in *ModelPath) (done httpapi.NoContent, err error) {
	m, err := s.bus.Delete(ctx, in.Model)
	if err != nil {
		return done, err
	}
	s.log.Info("deleted", "model", m.Name)
	if err := s.purge(ctx, m); err != nil {
		s.log.Warn("some of a deleted model's data is left; it will go once its store is back", "model", m.Name, "error", err)
	}
	return done, nil
}

func (s *Service) purge(ctx context.Context, deleted bus.Record) error {
	err := s.bus.Purge(ctx, deleted)
	ctx, cancel := context.WithTimeout(ctx, sweepEvery)
	defer cancel()
	for _, journal := range []func(id string) string{envelope.GraphJournal, envelope.RiskJournal, envelope.MonitorJournal, envelope.WebhookJournal} {
		err = errors.Join(err, s.store.Delete(ctx, journal(deleted.ID)))
	}
	return err
}

// sweep finishes the deletions that a crash or an outage has cut short. It goes
// by tombstones, never by what the registry lacks: that may be the registry's loss.
func (s *Service) sweep(ctx context.Context) {
	for bus.Await(ctx, nil, sweepEvery) {
		// A tombstone in memory may be gone from NATS, if that was restored from a backup.
		if len(s.bus.Deleted()) == 0 || s.bus.Refresh(ctx) != nil {
			continue
		}
		for _, deleted := range s.bus.Deleted() {
			err := s.purge(ctx, deleted)
			if err == nil && time.Since(deleted.Created) > tombstoneLife {
				err = s.bus.Forget(ctx, deleted)
			}
			if err != nil {
				s.log.Debug("a deleted model's data is still there", "model", deleted.Name, "error", err)
			}
		}
	}
}
