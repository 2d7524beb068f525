package client

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/brink-rl/brink/pkg/api"
)

// WithAlerts returns a handle whose Alerts and Watch give another kind than those of risk.
func (m *Model) WithAlerts(kind api.AlertKind) *Model { return &Model{m.client, m.name, kind} }

// Alerts returns up to limit of the latest alerts, oldest first.
func (m *Model) Alerts(ctx context.Context, limit int) ([]api.Alert, error) {
	var list api.Alerts
	err := m.client.call(ctx, m.get("alerts", map[string]any{"limit": limit, "kind": m.alerts}), &list)
	return list.Alerts, err
}

// Watch calls each with every alert whose ID is above after, as it is raised.
// It resumes where it was after a broken connection, and ends only with an
// error: the context's, one from each, or the server's.
func (m *Model) Watch(ctx context.Context, after uint64, each func(api.Alert) error) error {
	const pause = 200 * time.Millisecond
	for {
		err := m.client.retry(ctx, func() error {
			return m.watch(ctx, after, func(alert api.Alert) error {
				after = alert.ID
				return each(alert)
			})
		})
		if err != nil {
			return err
		}
		time.Sleep(pause)
	}
}

// watch follows one connection, and returns nil when it breaks.
func (m *Model) watch(ctx context.Context, after uint64, each func(api.Alert) error) error {
	// The server sends a comment every few seconds, so silence means that it has gone.
	connected, hangUp := context.WithCancel(ctx)
	defer hangUp()
	silence := time.AfterFunc(attemptTimeout, hangUp)
	defer silence.Stop()

	response, err := m.client.send(connected, m.get("alerts/stream", map[string]any{"after": after, "kind": m.alerts}))
	if err != nil {
		return err
	}
	defer response.Body.Close()
	for lines := bufio.NewReader(response.Body); ; silence.Reset(attemptTimeout) {
		line, err := lines.ReadBytes('\n')
		if err != nil {
			return ctx.Err()
		}
		if data, ok := bytes.CutPrefix(line, []byte("data:")); ok {
			var alert api.Alert
			if err := json.Unmarshal(data, &alert); err != nil {
				return fmt.Errorf("an alert could not be read: %w", err)
			}
			if err := each(alert); err != nil {
				return err
			}
		}
	}
}
