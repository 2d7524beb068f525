package explain

import (
	"context"
	"time"

	"go.opentelemetry.io/otel/metric"

	"github.com/brink-rl/brink/internal/pipeline/bus"
	"github.com/brink-rl/brink/internal/pipeline/replica"
	"github.com/brink-rl/brink/internal/platform/httpapi"
	"github.com/brink-rl/brink/internal/platform/instrument"
	"github.com/brink-rl/brink/pkg/api"
)

func (s *Service) registerStatus(a *httpapi.API) {
	httpapi.Register(a, httpapi.Route{Pattern: "GET /v1/models", ID: "listModels", Summary: "The status of every model."}, s.list)
	httpapi.Register(a, httpapi.Route{Pattern: "GET /v1/models/{model}", ID: "getModel", Summary: "A model's summary, settings and lag."}, s.get)
}

func (s *Service) list(ctx context.Context, _ *struct{}) (api.Models, error) {
	s.refresh(ctx)
	list := api.Models{Models: []api.Status{}}
	for _, m := range s.bus.Models() {
		list.Models = append(list.Models, s.status(m))
	}
	return list, nil
}

type statusInput struct {
	ModelPath
	WaitFor        uint64 `query:"wait_for" doc:"Hold the answer, for up to 30 s, until this position is queryable, and fit a forecast to it at once. Compare queryable with it."`
	WaitForVisible uint64 `query:"wait_for_visible" doc:"The same, until it is in the graph and the counts, which needs no fit. Compare visible with it."`
}

func (s *Service) get(ctx context.Context, in *statusInput) (api.Status, error) {
	m, err := s.bus.Find(ctx, in.Model)
	if err != nil {
		return api.Status{}, err
	}
	if f := s.follower(m); in.WaitFor > 0 || in.WaitForVisible > 0 {
		f.await(ctx, api.MaxWait, func(v *replica.Version) bool {
			f.Want(in.WaitFor)
			latest := s.bus.ByID(m.ID)
			hopeless := latest == nil || latest.Failure != "" && v.Learned < min(v.Reached.Position, max(in.WaitFor, in.WaitForVisible))
			return hopeless || f.queryable(v) >= in.WaitFor && v.Learned >= in.WaitForVisible
		})
	}
	return s.freshStatus(ctx, in.Model)
}

// freshStatus returns the status of the named model, with what NATS says of it now.
func (s *Service) freshStatus(ctx context.Context, name string) (api.Status, error) {
	s.refresh(ctx)
	m, err := s.bus.Find(ctx, name)
	if err != nil {
		return api.Status{}, err
	}
	s.follower(m).awaitLoaded(ctx)
	asking, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	_, _ = s.bus.Log(m.ID).State(asking) // if NATS does not say soon, what was known stands
	return s.status(m), nil
}

// refresh takes in what other replicas have changed. If NATS does not say soon, what was known stands.
func (s *Service) refresh(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	_ = s.bus.Refresh(ctx)
}

// status describes a model from memory alone.
func (s *Service) status(m *bus.Model) api.Status {
	f := s.follower(m)
	lag := f.lag() // first, so that no lag means that what is shown is all there is
	shown := f.Shown()
	if shown == nil {
		shown = &replica.Version{Summary: api.Summary{Features: m.Settings.AllFeatures(), Agents: []api.AgentReport{}, Warnings: []string{}}}
	}
	status := api.Status{
		Name: m.Name, Summary: shown.Summary, Settings: m.Settings, Created: m.Created,
		Generation: shown.Generation, RebuildError: m.Failure, Calibrating: shown.Published == nil && shown.Grown > 0,
		Queryable: f.queryable(shown), Visible: shown.Learned, Lag: lag, Staleness: f.staleness(), Stalled: m.Stalls(),
	}
	if monitor := f.monitor.Load(); monitor != nil && monitor.Recipe == shown.Recipe && shown.LastMonitored > 0 {
		status.Agents = monitor.Agents
	}
	status.Position, _, _ = m.Positions()
	status.Position = max(status.Position, shown.Reached.Position)
	switch {
	case m.Err != nil:
		status.Stale, status.StaleReason = true, m.Err.Error()
	case m.Failure != "" && m.Reason == api.Outgrown: // only this failure keeps an outgrown model from being rebuilt
	case m.Failure == "" && m.Generation > max(shown.Generation, 1):
		status.Rebuilding, status.NextGeneration, status.RebuildReason = true, m.Generation, m.Reason
	case shown.Learned < shown.Reached.Position:
		status.Rebuilding, status.NextGeneration, status.RebuildReason = true, shown.Generation+1, api.Outgrown
	}
	stream, _ := m.Stream()
	status.StreamBytes, status.Trimmed = stream.Bytes, stream.First > 1
	return status
}

func (s *Service) reportGauges(ctx context.Context) {
	gauge := func(name, description string, value func(api.Status) float64) {
		instrument.Gauge(ctx, name, description, func(see func(float64, metric.MeasurementOption)) {
			for _, m := range s.bus.Models() {
				see(value(s.status(m)), instrument.Model(m.Name))
			}
		})
	}
	flag := map[bool]float64{true: 1}
	gauge("brink.nodes", "Nodes in the graph", func(s api.Status) float64 { return float64(s.Nodes) })
	gauge("brink.edges", "Edges in the graph", func(s api.Status) float64 { return float64(s.Edges) })
	gauge("brink.stream.bytes", "The size of the model's stream", func(s api.Status) float64 { return float64(s.StreamBytes) })
	gauge("brink.stale.seconds", "How far answers may be behind", func(s api.Status) float64 { return s.StaleSeconds })
	gauge("brink.rejected.batches", "Acknowledged batches that the graph has left out", func(s api.Status) float64 { return float64(s.Rejected) })
	gauge("brink.unmerged.transitions", "Transitions that await a rebuild or a larger node budget", func(s api.Status) float64 { return float64(s.Unmerged) })
	gauge("brink.rebuilding", "1 while a rebuild is due or under way", func(s api.Status) float64 { return flag[s.Rebuilding] })
	gauge("brink.forecast.lag.batches", "Stream positions that the forecast is behind the graph", func(s api.Status) float64 { return float64(s.Lag.Forecast) })
	gauge("brink.monitor.lag.batches", "Stream positions that the monitor is behind the graph", func(s api.Status) float64 { return float64(s.Lag.Monitor) })
}
