package explain

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"slices"
	"time"

	"github.com/brink-rl/brink/internal/pipeline/bus"
	"github.com/brink-rl/brink/internal/pipeline/replica"
	"github.com/brink-rl/brink/internal/platform/httpapi"
	"github.com/brink-rl/brink/pkg/api"
)

const (
	alertsPerRead = 100
	// heartbeat keeps proxies from closing a quiet stream, and makes up for a lost notice.
	heartbeat = 3 * time.Second
)

func (s *Service) registerAlerts(a *httpapi.API) {
	httpapi.Register(a, httpapi.Route{
		Pattern: "GET /v1/models/{model}/alerts",
		ID:      "listAlerts", Summary: "The latest alerts, or those after an id, oldest first.",
	}, s.listAlerts)
	httpapi.Register(a, httpapi.Route{
		Pattern: "GET /v1/models/{model}/alerts/stream",
		ID:      "streamAlerts", Summary: "Alerts from now on, as server-sent events. Last-Event-ID resumes them.",
	}, s.streamAlerts)
}

// AlertsInput is what both routes have.
type AlertsInput struct {
	ModelPath
	After httpapi.Optional[uint64] `query:"after" doc:"Start after the alert with this id; 0 is the oldest that is kept."`
	Kind  api.AlertKind            `query:"kind" enum:"risk,drift,all" default:"risk"`
	Agent string                   `query:"agent" doc:"Only this agent's."`
}

func (in *AlertsInput) wants(alert *api.Alert) bool {
	return in.Kind.Includes(alert) && (in.Agent == "" || api.IsAgent(in.Agent, alert.Agent))
}

type alertsInput struct {
	AlertsInput
	Before  httpapi.Optional[uint64] `query:"before" doc:"Only those with a lower id."`
	Cause   string                   `query:"cause" doc:"Only those with this cause."`
	Ordinal httpapi.Optional[uint64] `query:"ordinal" doc:"Only those of this episode."`
	Limit   uint                     `query:"limit" default:"100" maximum:"1000" doc:"At most so many."`
}

func (s *Service) listAlerts(ctx context.Context, in *alertsInput) (list api.Alerts, err error) {
	m, err := s.bus.Find(ctx, in.Model)
	if err != nil {
		return list, err
	}
	through := uint64(math.MaxInt64)
	if in.Before.Set {
		through = max(in.Before.Value, 1) - 1
	}
	search := bus.Search{Limit: int(in.Limit), Keep: func(alert *api.Alert) bool {
		return in.wants(alert) && alert.ID <= through && (in.Cause == "" || alert.Cause == in.Cause) && (!in.Ordinal.Set || uint64(alert.Ordinal) == in.Ordinal.Value)
	}}
	if in.Ordinal.Set {
		_ = s.follower(m).Glance(func(v *replica.Version) error { // without the model, all alerts are searched
			if e, found := v.Model.Episode(int64(in.Ordinal.Value)); found {
				search.Earliest = e.Positions[0]
			}
			return nil
		})
	}
	if in.After.Set {
		list.Alerts, err = s.bus.Alerts(m.ID).Next(ctx, min(in.After.Value, math.MaxInt64), search)
	} else {
		list.Alerts, err = s.bus.Alerts(m.ID).Latest(ctx, through, search)
	}
	return list, err
}

type alertStreamInput struct {
	AlertsInput
	LastEventID httpapi.Optional[uint64] `header:"Last-Event-ID" doc:"The same as after, and it comes first."`
}

func (s *Service) streamAlerts(ctx context.Context, in *alertStreamInput) (httpapi.Events[api.Alert], error) {
	if err := httpapi.Reserve(ctx, httpapi.RequestBytes); err != nil {
		return nil, err
	}
	m, err := s.bus.Find(ctx, in.Model)
	if err != nil {
		return nil, err
	}
	latest, err := s.bus.Alerts(m.ID).LastID(ctx)
	if err != nil {
		return nil, err
	}
	return func(w http.ResponseWriter) { s.relayAlerts(ctx, w, m, in.resumeAt(latest), in.wants) }, nil
}

// relayAlerts writes the model's alerts after an id, until the client leaves, the model is deleted or the service drains.
func (s *Service) relayAlerts(ctx context.Context, w http.ResponseWriter, m *bus.Model, after uint64, wants func(*api.Alert) bool) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.accepting, cancel)()
	alerts := s.bus.Alerts(m.ID)
	// An id with no data is no event, but lets a client that has had none yet resume without a gap.
	fmt.Fprintf(w, "retry: 1000\nid: %d\n\n", after)
	for flusher := http.NewResponseController(w); flusher.Flush() == nil && s.bus.ByID(m.ID) != nil; {
		alerted := m.Alerted.Next()
		next, reached, err := alerts.After(ctx, after, alertsPerRead)
		if err != nil || reached == after {
			if !bus.Await(ctx, alerted, heartbeat) {
				break
			}
		}
		httpapi.Prolong(w)
		writeEvents(w, slices.DeleteFunc(next, func(alert api.Alert) bool { return !wants(&alert) }))
		after = reached
	}
}

// resumeAt returns the id after which a stream starts.
func (in *alertStreamInput) resumeAt(latest uint64) uint64 {
	after := latest
	if in.LastEventID.Set {
		after = in.LastEventID.Value
	} else if in.After.Set {
		after = in.After.Value
	}
	if after > latest { // the id is from an earlier model of this name
		return 0
	}
	return after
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
