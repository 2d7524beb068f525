package bus

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"

	"github.com/brink-rl/brink/pkg/api"
)

const alertFormat = 1

// Alerts is one model's stream of alerts. Among them stands one mark, which
// says how far the model's batches have been scored.
type Alerts struct {
	bus                              *Bus
	id, stream, subject, markSubject string
}

// Alerts returns the alerts of the model with the given id.
func (b *Bus) Alerts(id string) Alerts {
	return Alerts{b, id, "BRINK_ALERTS_" + id, "brink.alerts." + id, "brink.scored." + id}
}

// An alertMessage is an alert raised by the batch at the anchor, or else a mark.
type alertMessage struct {
	Format int        `json:"format"`
	Batch  Anchor     `json:"batch"`
	Alert  *api.Alert `json:"alert,omitempty"`
}

func decodeAlert(message stored) (alertMessage, bool) {
	var decoded alertMessage
	if json.Unmarshal(message.data, &decoded) != nil || decoded.Format != alertFormat {
		return alertMessage{}, false
	}
	if decoded.Alert != nil {
		decoded.Alert.ID, decoded.Alert.Kind = message.Position, cmp.Or(decoded.Alert.Kind, api.RiskAlert)
	}
	return decoded, true
}

// LastID returns an ID that no alert so far is above.
func (a Alerts) LastID(ctx context.Context) (uint64, error) {
	state, err := a.bus.state(ctx, a.stream)
	return state.Last.Position, err
}

// After returns up to limit of the alerts that follow an ID, and the ID to go on from.
func (a Alerts) After(ctx context.Context, id uint64, limit int) ([]api.Alert, uint64, error) {
	messages, err := a.bus.fetch(ctx, a.stream, a.subject, id+1, limit)
	alerts := make([]api.Alert, 0, len(messages))
	for _, message := range messages {
		if decoded, _ := decodeAlert(message); decoded.Alert != nil {
			alerts = append(alerts, *decoded.Alert)
		}
		id = message.Position
	}
	return alerts, id, err
}

// A Search says which alerts are wanted, and how many.
type Search struct {
	Limit int
	Keep  func(*api.Alert) bool
	// Earliest is a stream position before which no batch has raised a wanted alert.
	Earliest uint64
}

func (s Search) kept(alerts []api.Alert) []api.Alert {
	return slices.DeleteFunc(alerts, func(alert api.Alert) bool { return !s.Keep(&alert) })
}

// Next returns the first wanted alerts that follow an ID.
func (a Alerts) Next(ctx context.Context, id uint64, s Search) ([]api.Alert, error) {
	found := []api.Alert{}
	for count := s.Limit; len(found) < s.Limit; count = min(2*count, api.MaxAlerts) {
		alerts, next, err := a.After(ctx, id, count)
		if err != nil || next == id {
			return found, err
		}
		found, id = append(found, s.kept(alerts)...), next
	}
	return found[:s.Limit], nil
}

// Latest returns the last wanted alerts with IDs up to one, oldest first.
func (a Alerts) Latest(ctx context.Context, through uint64, s Search) ([]api.Alert, error) {
	state, err := a.bus.state(ctx, a.stream)
	latest := []api.Alert{}
	// Old marks leave holes of any size, so the windows grow as they go back.
	for end, span := min(state.Last.Position, through), uint64(s.Limit); err == nil && end >= state.First && end > 0 && len(latest) < s.Limit; span *= 2 {
		start := end - min(span, end)
		var window []api.Alert
		if window, err = a.between(ctx, start, end); len(window) > 0 && window[0].Position < s.Earliest {
			start = 0
		}
		latest, end = append(s.kept(window), latest...), start
	}
	return latest[max(len(latest)-s.Limit, 0):], err
}

// between returns the alerts with IDs above one and up to another.
func (a Alerts) between(ctx context.Context, after, through uint64) ([]api.Alert, error) {
	all := []api.Alert{}
	for after < through {
		alerts, next, err := a.After(ctx, after, int(min(through-after, api.MaxAlerts)))
		if err != nil || next == after {
			return all, err
		}
		all, after = append(all, slices.DeleteFunc(alerts, func(alert api.Alert) bool { return alert.ID > through })...), next
	}
	return all, nil
}
