package explain

import (
	"context"
	"math"
	"net/http"
	"time"

	"github.com/brink-rl/brink/internal/pipeline/bus"
	"github.com/brink-rl/brink/internal/platform/httpapi"
	"github.com/brink-rl/brink/pkg/api"
)

func (s *Service) statusRoutes() []httpapi.Route {
	return []httpapi.Route{{
		Pattern: "GET /v1/models", Handle: s.list,
		ID: "listModels", Summary: "The status of every model.", Response: api.Models{},
	}, {
		Pattern: "GET /v1/models/{model}", Handle: s.get,
		ID: "getModel", Summary: "A model's summary, settings and lag.", Response: api.Status{},
		Parameters: []httpapi.Parameter{{Name: "wait_for", Type: "integer",
			Description: "Hold the answer, for up to 30 s, until this position is queryable. Compare `queryable` with it."}},
	}}
}

func (s *Service) list(w http.ResponseWriter, r *http.Request) error {
	s.refresh(r.Context())
	list := api.Models{Models: []api.Status{}}
	for _, m := range s.bus.Models() {
		list.Models = append(list.Models, s.status(m))
	}
	return httpapi.JSON(w, http.StatusOK, list)
}

func (s *Service) get(w http.ResponseWriter, r *http.Request) error {
	position, err := httpapi.Number(r, "wait_for", 0, math.MaxInt64)
	if err != nil {
		return err
	}
	return s.answerStatus(w, r, http.StatusOK, position)
}

// answerStatus answers with the status of the request's model, once the position is queryable.
func (s *Service) answerStatus(w http.ResponseWriter, r *http.Request, code int, position uint64) error {
	ctx, name := r.Context(), r.PathValue("model")
	m, err := s.bus.Find(ctx, name)
	if err != nil {
		return err
	}
	patience := loadPatience
	if position > 0 && m.Failure == "" {
		patience = api.MaxWait
	}
	s.follower(m).await(ctx, patience, position)

	s.refresh(ctx)
	if m, err = s.bus.Find(ctx, name); err != nil {
		return err
	}
	s.follower(m).askStream(ctx)
	return httpapi.JSON(w, code, s.status(m))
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
