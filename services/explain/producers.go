package explain

import (
	"context"

	"github.com/brink-rl/brink/internal/platform/httpapi"
	"github.com/brink-rl/brink/pkg/api"
)

func (s *Service) registerProducers(a *httpapi.API) {
	httpapi.Register(a, httpapi.Route{
		Pattern: "GET /v1/models/{model}/held",
		ID:      "heldBatches", Summary: "How many of a producer's first batches need not be sent again.",
	}, s.held)
	httpapi.Register(a, httpapi.Route{
		Pattern: "GET /v1/models/{model}/logs",
		ID:      "heldLogs", Summary: "How much the model holds of each log file that has been loaded.",
	}, s.logs)
	s.registerLog(a)
}

// logs would rather fail than say too little, since a file that has grown would then count twice.
func (s *Service) logs(ctx context.Context, in *ModelPath) (api.Logs, error) {
	var held api.Logs
	var from View
	err := s.read(ctx, in.Model, func(v View) error {
		held.Logs, from = v.Model.Logs(), v
		return nil
	})
	if err != nil {
		return held, err
	}
	if len(held.Logs) > 0 && !s.lasts(ctx, from) {
		return held, api.Errorf(api.Unavailable, "the model cannot tell which logs it holds until it has been rebuilt: try again then")
	}
	return held, nil
}

type heldInput struct {
	ModelPath
	Producer string `query:"producer" doc:"The producer's id."`
}

// held may say too little, which costs a repeat, but never too much: a version
// that is stale may hold what its stream has lost.
func (s *Service) held(ctx context.Context, in *heldInput) (api.Held, error) {
	var held api.Held
	var from View
	err := s.glance(ctx, in.Model, func(v View) error {
		held.Sequence, from = v.Model.Held(in.Producer), v
		return nil
	})
	if err != nil && api.CodeOf(err) != api.Unavailable {
		return held, err
	}
	if held.Sequence > 0 && !s.lasts(ctx, from) {
		held.Sequence = 0
	}
	return held, nil
}

// lasts reports whether the stream still holds a version's log, and the next generation will read all of it.
func (s *Service) lasts(ctx context.Context, v View) bool {
	m := s.bus.ByID(v.ID)
	return m != nil && m.LogVersion() == v.LogVersion && v.stream.Verify(ctx, v.Reached) == nil
}
