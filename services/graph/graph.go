// Package graph merges each model's stream into its graph, rebuilds it, and
// commits the changes to its graph journal. It scores nothing. Replicas share the
// models, and each model has one writer at a time, which a lease fences.
package graph

import (
	"context"
	"log/slog"

	"go.opentelemetry.io/otel/metric"

	"github.com/brink-rl/brink/internal/kernel/parallel"
	"github.com/brink-rl/brink/internal/pipeline/bus"
	"github.com/brink-rl/brink/internal/pipeline/journal"
	"github.com/brink-rl/brink/internal/pipeline/lease"
	"github.com/brink-rl/brink/internal/platform/instrument"
)

// A Service is one replica of graph.
type Service struct {
	bus   *bus.Bus
	store *journal.Store
	log   *slog.Logger

	// builds has a slot for each rebuild that may run at once without waiting.
	builds chan struct{}

	transitions, rebuilds, repairs metric.Int64Counter
	commitSeconds                  metric.Float64Histogram
}

// New returns a replica, which does nothing before Run.
func New(b *bus.Bus, store *journal.Store, log *slog.Logger) *Service {
	return &Service{
		bus: b, store: store, log: log, builds: make(chan struct{}, max(parallel.Cores(), 2)),
		transitions:   instrument.Counter("brink.graph.transitions", "Transitions taken from the stream, repeats included"),
		rebuilds:      instrument.Counter("brink.graph.rebuilds", "Rebuilds that have ended, by outcome"),
		repairs:       instrument.Counter("brink.graph.repairs", "Times that a lost, rewound or corrupt journal was written anew"),
		commitSeconds: instrument.Seconds("brink.graph.commit.duration", "The time to commit to the graph journal"),
	}
}

// Run writes this replica's share of the models until ctx ends, and returns once their leases are free.
func (s *Service) Run(ctx context.Context) { lease.Run(ctx, s.bus, s.store, "graph", s.log, s.write) }

// Ready returns an error while the replica cannot work.
func (s *Service) Ready(ctx context.Context) error {
	if err := s.bus.Ready(); err != nil {
		return err
	}
	return s.store.Ping(ctx)
}
