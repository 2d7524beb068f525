// Package explain follows what graph and risk publish into memory, and answers
// from there: status, explanations, and whatever else reads a model. It fits
// nothing. It also keeps the registry of models and relays their alerts. Any number of replicas may run.
//
// A handler reads a model through Service.read or Service.glance. A GET under /v1/ needs
// the read right and any other method admin, unless package access lists the route.
package explain

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/metric"

	"github.com/brink-rl/brink/internal/pipeline/bus"
	"github.com/brink-rl/brink/internal/pipeline/journal"
	"github.com/brink-rl/brink/internal/pipeline/replica"
	"github.com/brink-rl/brink/internal/platform/httpapi"
	"github.com/brink-rl/brink/internal/platform/instrument"
)

// heldBytes bounds the queries in memory.
const heldBytes = 64 << 20

// A Service is one replica of explain.
type Service struct {
	bus    *bus.Bus
	store  *journal.Store
	log    *slog.Logger
	budget *httpapi.Budget

	studies *studies

	mu        sync.Mutex
	followers map[string]*follower // by model id
	following sync.WaitGroup
	lends     bool // its followers to monitors

	// The context running ends when Run returns. The context accepting ends earlier, when Drain is called.
	running, accepting context.Context
	stop, drain        context.CancelFunc

	loaded      atomic.Bool
	storeDownAt atomic.Pointer[time.Time] // when the store last answered, or nil while it does

	explained metric.Int64Counter
	seconds   metric.Float64Histogram
}

// New returns a replica, which follows nothing before Run.
func New(b *bus.Bus, store *journal.Store, log *slog.Logger) *Service {
	s := &Service{
		bus: b, store: store, log: log, budget: httpapi.NewBudget(heldBytes), followers: map[string]*follower{},
		explained: instrument.Counter("brink.explain.states", "States explained"),
		seconds:   instrument.Seconds("brink.explain.duration", "The time to answer a query"),
	}
	s.running, s.stop = context.WithCancel(context.Background())
	s.accepting, s.drain = context.WithCancel(s.running)
	s.studies = newStudies(s)
	return s
}

// Register adds the service's routes. A zero Service can register them for their descriptions.
func (s *Service) Register(a *httpapi.API) {
	a = a.WithBudget(s.budget)
	s.registerStatus(a)
	s.registerSettings(a)
	s.registerDelete(a)
	s.registerQuery(a)
	s.registerProducers(a)
	s.registerAlerts(a)
	s.registerFilter(a)
	s.registerActions(a)
	s.registerCompare(a)
	s.registerViews(a)
	registerDashboard(a)
}

// ModelPath is the input of a route that names a model. huma only fills embedded types that are exported.
type ModelPath struct {
	Model string `path:"model"`
}

// Run follows the models until ctx ends.
func (s *Service) Run(ctx context.Context) {
	s.reportGauges(ctx)
	s.studies.reportBacklog(ctx)
	s.following.Go(func() { s.watchStore(ctx) })
	s.following.Go(func() { s.sweep(ctx) })
	s.bus.OnChange(ctx, s.follow)
	s.mu.Lock()
	s.stop()
	s.mu.Unlock()
	s.following.Wait()
}

// Drain ends the answers that would otherwise go on: streams of alerts, and waits for a position.
func (s *Service) Drain() { s.drain() }

// Ready returns an error until every model that there was at the start has been
// loaded, or found to have nothing usable. From then on the replica can answer
// from memory, whatever is down.
func (s *Service) Ready(context.Context) error {
	if s.loaded.Load() {
		return nil
	}
	for _, m := range s.bus.Models() {
		if !s.follower(m).Tried() {
			return errors.New("still loading the models")
		}
	}
	s.loaded.Store(true)
	return nil
}

// Lend returns the replica's follower of each model, for monitors in the same process. Call it before Run.
func (s *Service) Lend() func(*bus.Model) *replica.Follower {
	s.lends = true
	return func(m *bus.Model) *replica.Follower { return s.follower(m).Follower }
}

// follow keeps a follower for each model, and no other.
func (s *Service) follow(models []*bus.Model) {
	for _, m := range models {
		s.follower(m)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for id, f := range s.followers {
		if s.bus.ByID(id) == nil {
			f.stop()
			delete(s.followers, id)
		}
	}
}

// follower returns a model's follower, which it starts if need be.
func (s *Service) follower(m *bus.Model) *follower {
	s.mu.Lock()
	defer s.mu.Unlock()
	if f := s.followers[m.ID]; f != nil {
		return f
	}
	f := &follower{Follower: replica.NewFollower(s.bus, s.store, m), service: s, model: m, explaining: make(chan struct{}, queriesAtOnce)}
	f.ctx, f.stop = m.Context(s.running)
	if s.bus.ByID(m.ID) == nil || s.running.Err() != nil {
		f.stop()
		return f
	}
	if s.lends {
		f.KeepStart()
	}
	s.followers[m.ID] = f
	s.following.Go(func() { f.Run(f.ctx, "explain") })
	s.following.Go(f.followMonitor)
	s.following.Go(f.timeLag)
	return f
}

// watchStore notes since when answers have come from memory alone. The server logs the cause.
func (s *Service) watchStore(ctx context.Context) {
	for answered := time.Now(); ; {
		call, cancel := context.WithTimeout(ctx, 2*time.Second)
		err := s.store.Ping(call)
		cancel()
		if last := answered; err == nil {
			answered = time.Now()
			s.storeDownAt.Store(nil)
		} else if ctx.Err() == nil {
			s.storeDownAt.Store(&last)
		}
		if !bus.Await(ctx, nil, time.Second) {
			return
		}
	}
}
