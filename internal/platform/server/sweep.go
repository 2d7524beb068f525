package server

import (
	"context"
	"errors"
	"maps"
	"time"

	"github.com/brink-rl/brink/internal/pipeline/bus"
	"github.com/brink-rl/brink/internal/pipeline/envelope"
	"github.com/brink-rl/brink/internal/retry"
)

// watchJournals tells ingest, which knows nothing of journals, when a backlog is not the producers' doing.
func (s *Server) watchJournals(ctx context.Context) {
	var last retry.LastError
	for bus.Await(ctx, nil, time.Second) {
		call, cancel := context.WithTimeout(ctx, time.Second)
		err := s.journals.Ping(call)
		cancel()
		changed := last.Changed(err)
		if err == nil || ctx.Err() != nil {
			continue
		}
		s.bus.AnnounceStoreDown()
		if changed {
			s.options.Logger.Warn("the journals cannot be used", "error", err)
		}
	}
}

// sweepPositions makes up for lost notices of progress, and for stages that are not there to send any.
func (s *Server) sweepPositions(ctx context.Context) {
	for {
		_ = retry.Store.Do(ctx, func() error { // watchJournals logs an outage
			return errors.Join(s.sweepStage(ctx, bus.Graph, envelope.GraphJournal), s.sweepStage(ctx, bus.Risk, envelope.RiskJournal))
		})
		if !bus.Await(ctx, nil, bus.SweepEvery) {
			return
		}
	}
}

func (s *Server) sweepStage(ctx context.Context, stage bus.Stage, journal func(id string) string) error {
	models := s.bus.Models()
	names, before := make([]string, len(models)), make([]uint64, len(models))
	for i, m := range models {
		names[i], before[i] = journal(m.ID), m.Position(stage)
	}
	heads, err := s.journals.Heads(ctx, names)
	positions := map[string]uint64{}
	for i, m := range models {
		// A notice that has come meanwhile is newer.
		if head, sound := heads[names[i]]; sound && m.Position(stage) == before[i] {
			m.Observe(stage, head.Offset)
			positions[m.ID] = head.Offset
		}
	}
	// A journal that is being written anew is no reason for ingest to refuse batches.
	maps.DeleteFunc(positions, func(_ string, position uint64) bool { return position == 0 })
	s.bus.AnnounceAll(stage, positions)
	return err
}

// applyLimits gives the streams that exist the size that this process would give a new one.
func (s *Server) applyLimits(ctx context.Context) {
	for _, m := range s.bus.Models() {
		if err := s.bus.Log(m.ID).ApplyLimit(ctx); err != nil && ctx.Err() == nil {
			s.options.Logger.Warn("could not apply the stream's size limit", "model", m.Name, "error", err)
		}
	}
}
