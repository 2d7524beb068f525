package explain

import (
	"context"
	"time"

	"github.com/brink-rl/brink/internal/pipeline/bus"
	"github.com/brink-rl/brink/internal/platform/httpapi"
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
	WaitFor uint64 `query:"wait_for" doc:"Hold the answer, for up to 30 s, until this position is queryable. Compare queryable with it."`
}

func (s *Service) get(ctx context.Context, in *statusInput) (api.Status, error) {
	return s.awaitStatus(ctx, in.Model, in.WaitFor)
}

// awaitStatus returns the status of the named model, once the position is queryable.
func (s *Service) awaitStatus(ctx context.Context, name string, position uint64) (api.Status, error) {
	m, err := s.bus.Find(ctx, name)
	if err != nil {
		return api.Status{}, err
	}
	patience := loadPatience
	if position > 0 && m.Failure == "" {
		patience = api.MaxWait
	}
	s.follower(m).await(ctx, patience, position)

	s.refresh(ctx)
	if m, err = s.bus.Find(ctx, name); err != nil {
		return api.Status{}, err
	}
	s.follower(m).askStream(ctx)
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
	shown := f.shown.Load()
	if shown == nil {
		shown = &version{summary: api.Summary{Features: m.Settings.AllFeatures(), Agents: []api.AgentReport{}, Warnings: []string{}}}
	}
	status := api.Status{
		Name: m.Name, Summary: shown.summary, Settings: m.Settings, Created: m.Created,
		Generation: shown.Generation, RebuildError: m.Failure, Calibrating: shown.Uncalibrated && shown.summary.Nodes > 0,
		Queryable: shown.Learned, Lag: lag, Staleness: f.staleness(),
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
	if stream := f.stream.Load(); stream != nil {
		status.StreamBytes, status.Trimmed = stream.Bytes, stream.First > 1
	}
	return status
}
