// Package risk works out everything that is called risk, in loops that do not
// wait for each other. For each model a labeller follows the graph and commits
// its labels, a fitter publishes forecasts as the log grows, and a monitor scores
// deployed agents and raises their alerts. Replicas share the models by leases.
// Any replica takes any model's studies from a work queue.
package risk

import (
	"context"
	"log/slog"
	"sync"

	"go.opentelemetry.io/otel/metric"

	"github.com/brink-rl/brink/internal/pipeline/bus"
	"github.com/brink-rl/brink/internal/pipeline/jobs"
	"github.com/brink-rl/brink/internal/pipeline/journal"
	"github.com/brink-rl/brink/internal/pipeline/lease"
	"github.com/brink-rl/brink/internal/pipeline/replica"
	"github.com/brink-rl/brink/internal/platform/config"
	"github.com/brink-rl/brink/internal/platform/instrument"
)

// A Service is one replica of risk.
type Service struct {
	// Webhook is where alerts are sent, if it has a URL. It must be set before Run.
	Webhook config.Webhook
	// Borrow, if set before Run, gives a running follower of a model. A monitor then has no copy of its own to load.
	Borrow func(*bus.Model) *replica.Follower

	bus   *bus.Bus
	store *journal.Store
	log   *slog.Logger

	// refitting has room for the one fit at a time that nobody waits for.
	refitting chan struct{}

	alerts, drifts, deliveries metric.Int64Counter
	relabelSeconds, fitSeconds metric.Float64Histogram
}

// New returns a replica, which does nothing before Run.
func New(b *bus.Bus, store *journal.Store, log *slog.Logger) *Service {
	return &Service{
		bus: b, store: store, log: log, refitting: make(chan struct{}, 1),
		alerts:         instrument.Counter("brink.alerts", "Alerts of risk published"),
		drifts:         instrument.Counter("brink.drift.alerts", "Alerts of drift published"),
		deliveries:     instrument.Counter("brink.webhook.alerts", "Alerts that the webhook has delivered or given up on"),
		relabelSeconds: instrument.Seconds("brink.risk.relabel.duration", "The time to relabel and commit"),
		fitSeconds:     instrument.Seconds("brink.risk.fit.duration", "The time to fit a forecast"),
	}
}

// Run works on this replica's share of the models until ctx ends, and returns once their leases are free.
func (s *Service) Run(ctx context.Context) {
	var running sync.WaitGroup
	running.Go(func() { lease.Run(ctx, s.bus, s.store, "risk", s.log, s.labelAndFit) })
	running.Go(func() { lease.Run(ctx, s.bus, s.store, "monitor", s.log, s.monitor) })
	if s.Webhook.URL != "" {
		running.Go(func() { lease.Run(ctx, s.bus, s.store, "webhook", s.log, s.deliver) })
	}
	running.Go(func() { jobs.Work(ctx, s.bus, s.log, s.handleStudy) })
	running.Wait()
}

// Ready returns an error while the replica cannot work.
func (s *Service) Ready(ctx context.Context) error { return s.store.Ping(ctx) }
