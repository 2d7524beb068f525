package explain

import (
	"net/http"

	"github.com/brink-rl/brink/internal/platform/httpapi"
	"github.com/brink-rl/brink/pkg/api"
)

func (s *Service) producerRoutes() []httpapi.Route {
	return []httpapi.Route{{
		Pattern: "GET /v1/models/{model}/held", Handle: s.held,
		ID: "heldBatches", Summary: "How many of a producer's first batches need not be sent again.", Response: api.Held{},
		Parameters: []httpapi.Parameter{{Name: "producer", Type: "string", Description: "The producer's id."}},
	}, {
		Pattern: "GET /v1/models/{model}/logs", Handle: s.logs,
		ID: "heldLogs", Summary: "How much the model holds of each log file that has been loaded.", Response: api.Logs{},
	}}
}

// logs would rather fail than say too little, since a file that has grown would then count twice.
func (s *Service) logs(w http.ResponseWriter, r *http.Request) error {
	var held api.Logs
	var from View
	err := s.read(r.Context(), r.PathValue("model"), func(v View) error {
		held.Logs, from = v.Model.Logs(), v
		return nil
	})
	if err != nil {
		return err
	}
	if len(held.Logs) > 0 && !s.lasts(r, from) {
		return api.Errorf(api.Unavailable, "the model cannot tell which logs it holds until it has been rebuilt: try again then")
	}
	return httpapi.JSON(w, http.StatusOK, held)
}

// held may say too little, which costs a repeat, but never too much: a version
// that is stale may hold what its stream has lost.
func (s *Service) held(w http.ResponseWriter, r *http.Request) error {
	var held api.Held
	var from View
	err := s.glance(r.Context(), r.PathValue("model"), func(v View) error {
		held.Sequence, from = v.Model.Held(r.URL.Query().Get("producer")), v
		return nil
	})
	if err != nil && api.CodeOf(err) != api.Unavailable {
		return err
	}
	if held.Sequence > 0 && !s.lasts(r, from) {
		held.Sequence = 0
	}
	return httpapi.JSON(w, http.StatusOK, held)
}

// lasts reports whether the stream still holds a version's log, and the next generation will read all of it.
func (s *Service) lasts(r *http.Request, v View) bool {
	m := s.bus.ByID(v.ID)
	return m != nil && m.From == v.from && v.stream.Verify(r.Context(), v.reached) == nil
}
