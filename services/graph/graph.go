// Package graph merges each model's stream into its graph, raises its alerts,
// and commits the changes to its graph journal. Replicas share the models, and
// each model has one writer at a time, which a lease fences.
package graph

import (
	"context"
	"log/slog"
	"runtime"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/brink-rl/brink/internal/pipeline/bus"
	"github.com/brink-rl/brink/internal/pipeline/envelope"
	"github.com/brink-rl/brink/internal/pipeline/journal"
	"github.com/brink-rl/brink/internal/pipeline/lease"
	"github.com/brink-rl/brink/internal/platform/instrument"
)

// A Service is one replica of graph.
type Service struct {
	bus   *bus.Bus
	store *journal.Store
	log   *slog.Logger

	// builds bounds the rebuilds that run at once, and with them their memory.
	builds chan struct{}

	transitions, published, rebuilds, repairs metric.Int64Counter
	commitSeconds                             metric.Float64Histogram
}

func New(b *bus.Bus, store *journal.Store, log *slog.Logger) *Service {
	return &Service{
		bus: b, store: store, log: log, builds: make(chan struct{}, max(runtime.GOMAXPROCS(0), 2)),
		transitions:   instrument.Counter("brink.graph.transitions", "Transitions taken from the stream, repeats included"),
		published:     instrument.Counter("brink.alerts", "Alerts published"),
		rebuilds:      instrument.Counter("brink.graph.rebuilds", "Rebuilds that have ended, by outcome"),
		repairs:       instrument.Counter("brink.graph.repairs", "Times that a lost, rewound or corrupt journal was written anew"),
		commitSeconds: instrument.Seconds("brink.graph.commit.duration", "The time to commit to the graph journal"),
	}
}

// startCounters exports zeros, since Prometheus sees no increase in a series that first appears at 1.
func (s *Service) startCounters(ctx context.Context, model string) {
	s.published.Add(ctx, 0, instrument.Model(model))
	s.repairs.Add(ctx, 0, instrument.Model(model))
	s.rebuilds.Add(ctx, 0, instrument.Model(model, attribute.String("outcome", "failed")))
}

// Run writes this replica's share of the models until ctx ends, and returns once their leases are free.
func (s *Service) Run(ctx context.Context) {
	pool := lease.NewPool(s.store, "graph", s.log, s.write)
	var running sync.WaitGroup
	running.Go(func() {
		s.bus.OnChange(ctx, func(models []*bus.Model) { pool.Set(envelope.Journals(models, envelope.GraphJournal)) })
	})
	running.Go(func() { s.watchStore(ctx) })
	pool.Run(ctx)
	running.Wait()
}

// Ready returns an error while the replica cannot work.
func (s *Service) Ready(ctx context.Context) error {
	if err := s.bus.Ready(); err != nil {
		return err
	}
	return s.store.Ping(ctx)
}

// watchStore tells ingest, which knows nothing of journals, when a backlog is not the producers' doing.
func (s *Service) watchStore(ctx context.Context) {
	for bus.Await(ctx, nil, 500*time.Millisecond) {
		call, cancel := context.WithTimeout(ctx, time.Second)
		if s.store.Ping(call) != nil && ctx.Err() == nil {
			s.bus.AnnounceStoreDown()
		}
		cancel()
	}
}
