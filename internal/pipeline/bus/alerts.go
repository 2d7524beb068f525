package bus

import (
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
		decoded.Alert.ID = message.Position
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

// Latest returns up to limit of the latest alerts, oldest first.
func (a Alerts) Latest(ctx context.Context, limit int) ([]api.Alert, error) {
	state, err := a.bus.state(ctx, a.stream)
	latest := []api.Alert{}
	// Old marks leave holes of any size, so the windows grow as they go back.
	for end, span := state.Last.Position, uint64(limit); err == nil && end >= state.First && len(latest) < limit; span *= 2 {
		start := end - min(span, end)
		var window []api.Alert
		window, err = a.between(ctx, start, end)
		latest, end = append(window, latest...), start
	}
	return latest[max(len(latest)-limit, 0):], err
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
