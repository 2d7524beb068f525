package explain

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"strconv"
	"time"

	"github.com/brink-rl/brink/internal/pipeline/bus"
	"github.com/brink-rl/brink/internal/platform/httpapi"
	"github.com/brink-rl/brink/pkg/api"
)

const (
	defaultAlerts = 100
	// heartbeat keeps proxies from closing a quiet stream, and makes up for a lost notice.
	heartbeat = 3 * time.Second
)

func (s *Service) alertRoutes() []httpapi.Route {
	after := httpapi.Parameter{Name: "after", Type: "integer", Description: "Start after the alert with this id; 0 is the oldest that is kept."}
	return []httpapi.Route{{
		Pattern: "GET /v1/models/{model}/alerts", Handle: s.listAlerts,
		ID: "listAlerts", Summary: "The latest alerts, or those after an id, oldest first.", Response: api.Alerts{},
		Parameters: []httpapi.Parameter{after, {Name: "limit", Type: "integer", Description: "At most so many: 100 by default, up to 1,000."}},
	}, {
		Pattern: "GET /v1/models/{model}/alerts/stream", Handle: s.streamAlerts,
		ID: "streamAlerts", Summary: "Alerts from now on, as server-sent events. Last-Event-ID resumes them.",
		Parameters: []httpapi.Parameter{after}, Response: api.Alert{}, Produces: "text/event-stream",
	}}
}

func (s *Service) listAlerts(w http.ResponseWriter, r *http.Request) error {
	ctx := r.Context()
	m, err := s.bus.Find(ctx, r.PathValue("model"))
	if err != nil {
		return err
	}
	limit, err := httpapi.Number(r, "limit", defaultAlerts, api.MaxAlerts)
	if err != nil {
		return err
	}
	after, err := httpapi.Number(r, "after", 0, math.MaxInt64)
	if err != nil {
		return err
	}
	list := api.Alerts{Alerts: []api.Alert{}}
	if !r.URL.Query().Has("after") {
		list.Alerts, err = s.bus.Alerts(m.ID).Latest(ctx, int(limit))
	} else if limit > 0 {
		list.Alerts, _, err = s.bus.Alerts(m.ID).After(ctx, after, int(limit))
	}
	if err != nil {
		return err
	}
	return httpapi.JSON(w, http.StatusOK, list)
}

func (s *Service) streamAlerts(w http.ResponseWriter, r *http.Request) error {
	release, err := s.budget.Admit(w, r, 0)
	if err != nil {
		return err
	}
	defer release()
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	defer context.AfterFunc(s.open, cancel)()
	m, err := s.bus.Find(ctx, r.PathValue("model"))
	if err != nil {
		return err
	}
	alerts := s.bus.Alerts(m.ID)
	after, err := resumeAt(r, alerts)
	if err != nil {
		return err
	}

	w.Header().Set("Content-Type", "text/event-stream")
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Accel-Buffering", "no")
	// An id with no data is no event, but lets a client that has had none yet resume without a gap.
	fmt.Fprintf(w, "retry: 1000\nid: %d\n\n", after)
	for flusher := http.NewResponseController(w); flusher.Flush() == nil && s.bus.ByID(m.ID) != nil; {
		alerted := m.Alerted.Next()
		next, reached, err := alerts.After(ctx, after, defaultAlerts)
		if err != nil || reached == after {
			if !bus.Await(ctx, alerted, heartbeat) {
				break
			}
		}
		httpapi.Prolong(w)
		writeEvents(w, next)
		after = reached
	}
	return nil
}

// resumeAt returns the id after which a stream starts.
func resumeAt(r *http.Request, alerts bus.Alerts) (uint64, error) {
	latest, err := alerts.LastID(r.Context())
	if err != nil {
		return 0, err
	}
	after, err := httpapi.Number(r, "after", latest, math.MaxInt64)
	if resumed := r.Header.Get("Last-Event-ID"); resumed != "" {
		if after, err = strconv.ParseUint(resumed, 10, 63); err != nil {
			return 0, api.Errorf(api.InvalidQuery, "Last-Event-ID must be an alert's id, not %.40q", resumed)
		}
	}
	if after > latest { // the id is from an earlier model of this name
		after = 0
	}
	return after, err
}

func writeEvents(w http.ResponseWriter, alerts []api.Alert) {
	if len(alerts) == 0 {
		fmt.Fprint(w, ":\n\n")
	}
	for _, alert := range alerts {
		data, _ := json.Marshal(alert) // it has just been read from JSON
		fmt.Fprintf(w, "id: %d\ndata: %s\n\n", alert.ID, data)
	}
}
