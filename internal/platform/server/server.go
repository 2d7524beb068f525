// Package server wires the services to their stores and to one HTTP listener:
// all four in a process, or one as a replica of a fleet.
package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/brink-rl/brink/internal/platform/access"
	"github.com/brink-rl/brink/internal/platform/config"
	"github.com/brink-rl/brink/internal/platform/httpapi"
	"github.com/brink-rl/brink/internal/platform/instrument"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/services/explain"
	"github.com/brink-rl/brink/services/graph"
	"github.com/brink-rl/brink/services/ingest"
	"github.com/brink-rl/brink/services/risk"
)

// Services names the services, in the order that a batch passes through them.
var Services = []string{"ingest", "graph", "risk", "explain"}

// drainTimeout is how long requests under way have to finish at a shutdown.
const drainTimeout = 12 * time.Second

// Options say what to serve.
type Options struct {
	config.Config
	Service string // one of Services, or "" for all
	Version string
	Logger  *slog.Logger
	Metrics http.Handler // may be nil
}

func (o Options) runs(service string) bool { return o.Service == "" || o.Service == service }

// A Server has its stores open and its address bound. Run must be called, and closes them.
type Server struct {
	options  Options
	listener net.Listener
	guard    *access.Guard
	*stores

	api     *httpapi.API
	checks  []func(context.Context) error
	workers []func(context.Context)
	explain *explain.Service // or nil
}

// Open opens the stores and binds the address.
func Open(ctx context.Context, options Options) (*Server, error) {
	s := &Server{options: options, stores: &stores{}}
	// The folder is locked first: its refusal says more than that of the address.
	err := s.lock(options)
	if err == nil {
		s.listener, s.guard, err = access.Listen(options.Config)
	}
	if err == nil {
		if err = s.open(ctx, options); err != nil {
			s.listener.Close()
		}
	}
	if err != nil {
		return nil, errors.Join(err, s.close())
	}
	s.wire()
	return s, nil
}

// URL returns the address at which the server answers.
func (s *Server) URL() string {
	if s.options.TLS.Cert != "" {
		return "https://" + s.listener.Addr().String()
	}
	return "http://" + s.listener.Addr().String()
}

func (s *Server) wire() {
	o := s.options
	instrument.TrackModels(func(name string) bool { return s.bus.ByName(name) != nil })
	if s.journals != nil {
		s.workers = append(s.workers, s.watchJournals, s.sweepPositions)
	}
	s.api = httpapi.New(o.Version, o.Logger)
	if o.runs("ingest") {
		service := ingest.New(s.bus, o.MaxBacklog)
		service.Register(s.api)
		s.checks = append(s.checks, service.Ready)
	} else {
		// The document is the whole API's, since one address usually fronts both services.
		new(ingest.Service).Register(s.api.DocumentOnly())
	}
	if o.runs("graph") {
		service := graph.New(s.bus, s.journals, o.Logger)
		s.workers, s.checks = append(s.workers, service.Run), append(s.checks, service.Ready)
	}
	if o.runs("explain") {
		s.explain = explain.New(s.bus, s.journals, o.Logger)
		s.workers, s.checks = append(s.workers, s.explain.Run, s.applyLimits), append(s.checks, s.explain.Ready)
		s.explain.Register(s.api)
	} else {
		new(explain.Service).Register(s.api.DocumentOnly())
	}
	if o.runs("risk") {
		service := risk.New(s.bus, s.journals, o.Logger)
		service.Webhook = o.Webhook
		if s.explain != nil {
			service.Borrow = s.explain.Lend()
		}
		s.workers, s.checks = append(s.workers, service.Run), append(s.checks, service.Ready)
	}
	s.api.Handle("GET /healthz", healthy)
	s.api.Handle("GET /readyz", s.ready)
	if o.Metrics != nil {
		s.api.Handle("GET /metrics", func(w http.ResponseWriter, r *http.Request) error {
			o.Metrics.ServeHTTP(w, r)
			return nil
		})
	}
}

func healthy(w http.ResponseWriter, _ *http.Request) error {
	return httpapi.JSON(w, http.StatusOK, map[string]string{"status": "ok"})
}

func (s *Server) ready(w http.ResponseWriter, r *http.Request) error {
	ctx, cancel := context.WithTimeout(r.Context(), 2*time.Second)
	defer cancel()
	for _, check := range s.checks {
		if err := check(ctx); err != nil {
			// Anyone may ask, and the cause can name an address.
			s.options.Logger.Debug("not ready", "error", err)
			return api.Errorf(api.Unavailable, "not ready: a store cannot be reached, or the models are still loading")
		}
	}
	return healthy(w, r)
}

// Run serves until ctx ends. It then finishes the requests under way, lets the
// stages commit what they hold and give up their leases, and closes the stores.
func (s *Server) Run(ctx context.Context) error {
	working, stopWork := context.WithCancel(context.WithoutCancel(ctx))
	var workers sync.WaitGroup
	for _, work := range s.workers {
		workers.Go(func() { work(working) })
	}
	s.reportProgress(working)

	log := s.options.Logger
	server := &http.Server{
		Handler:           s.guard.Wrap(s.api),
		ReadHeaderTimeout: 30 * time.Second, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10,
		ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}
	if s.explain != nil {
		server.RegisterOnShutdown(s.explain.Drain)
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(s.listener) }()
	var err error
	select {
	case err = <-failed:
		err = fmt.Errorf("serve HTTP: %w", err)
	case <-ctx.Done():
	}

	draining, cancel := context.WithTimeout(working, drainTimeout)
	defer cancel()
	if server.Shutdown(draining) != nil {
		log.Warn("cutting off the requests that have not finished")
		server.Close()
	}
	stopWork()
	workers.Wait()
	return errors.Join(err, s.close())
}

// reportProgress has every process report each stage's lag and stalls, so that they are known while that stage is dead.
func (s *Server) reportProgress(ctx context.Context) {
	instrument.Gauge(ctx, "brink.stalled.seconds", "How long some work on a model has been unable to go on", func(see func(float64, metric.MeasurementOption)) {
		for _, m := range s.bus.Models() {
			seconds := map[string]float64{"graph": 0} // so that a healthy model has a series too
			for _, stall := range m.Stalls() {
				seconds[stall.Work] = time.Since(stall.Since).Seconds()
			}
			for work, value := range seconds {
				see(value, instrument.Model(m.Name, attribute.String("work", work)))
			}
		}
	})
	instrument.Gauge(ctx, "brink.lost.records", "Records of models that NATS cannot read", func(see func(float64, metric.MeasurementOption)) {
		see(float64(s.bus.LostRecords()), metric.WithAttributes())
	})
	const description = "Stream positions that a stage is behind the one before it"
	instrument.Gauge(ctx, "brink.lag.batches", description, func(see func(float64, metric.MeasurementOption)) {
		for _, m := range s.bus.Models() {
			acknowledged, merged, labelled := m.Positions()
			see(float64(acknowledged-merged), instrument.Stage(m.Name, "graph"))
			see(float64(merged-labelled), instrument.Stage(m.Name, "risk"))
			if s.explain != nil {
				see(float64(s.explain.Lag(m)), instrument.Stage(m.Name, "explain"))
			}
		}
	})
}
