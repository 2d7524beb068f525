package main

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/brink-rl/brink/internal/engine"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/client"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/logfile"
	"github.com/brink-rl/brink/pkg/spec"
)

// A share is one producer's batches.
type share struct {
	batches [][]episode.Segment
	steps   int
}

func (s *share) add(segment episode.Segment, batchSteps int) {
	for from := 0; from < segment.Steps(); {
		if s.steps%batchSteps == 0 {
			s.batches = append(s.batches, nil)
		}
		to := min(segment.Steps(), from+batchSteps-s.steps%batchSteps)
		last := &s.batches[len(s.batches)-1]
		*last = append(*last, segment.Slice(from, to))
		s.steps, from = s.steps+to-from, to
	}
}

// deal gives each episode of a log to the producer that has least so far.
func deal(log *logfile.Log, producers, batchSteps int) ([]share, error) {
	shares, owners := make([]share, producers), map[string]*share{}
	return shares, log.Source()(func(_ uint64, batch *episode.Batch) error {
		for _, segment := range batch.Segments {
			owner := owners[segment.Episode]
			if owner == nil {
				owner = &shares[0]
				for i := range shares {
					if shares[i].steps < owner.steps {
						owner = &shares[i]
					}
				}
				owners[segment.Episode] = owner
			}
			owner.add(segment, batchSteps)
		}
		return nil
	})
}

// settle waits until the server has no work left on a model.
func settle(ctx context.Context, m *client.Model) error {
	for {
		status, err := m.Wait(ctx, 0)
		if err != nil || !status.Calibrating && !status.Rebuilding && status.Lag == (api.Lag{}) {
			return err
		}
		time.Sleep(50 * time.Millisecond)
	}
}

// send times a log from its first batch until the last is in the graph that answers.
func send(ctx context.Context, m *client.Model, log *logfile.Log, producers, batchSteps int, epsilon float64) (figures, error) {
	settings := spec.Settings{Features: log.Features(), Scale: spec.MinMax, Epsilon: spec.FixedEpsilon(epsilon)}
	settings, err := engine.DeclareRange(ctx, settings, log.Source())
	if err != nil {
		return nil, err
	}
	shares, err := deal(log, producers, batchSteps)
	if err != nil {
		return nil, err
	}
	if _, err := m.Create(ctx, api.Settings{Settings: settings}); err != nil {
		return nil, err
	}
	if err := settle(ctx, m); err != nil {
		return nil, err
	}

	started, positions := time.Now(), make([]uint64, producers)
	var sending errgroup.Group
	for i, own := range shares {
		sending.Go(func() error {
			producer := m.Producer("bench")
			for _, segments := range own.batches {
				if err := producer.Send(ctx, segments...); err != nil {
					return err
				}
			}
			positions[i] = producer.Position()
			return nil
		})
	}
	if err := sending.Wait(); err != nil {
		return nil, err
	}
	status, err := m.WaitVisible(ctx, slices.Max(positions))
	return figures{"seconds": time.Since(started).Seconds(), "transitions": float64(status.Transitions), "nodes": float64(status.Nodes)}, err
}
