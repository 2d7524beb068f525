package client

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/brink-rl/brink/pkg/api"
)

// A Model is a handle on one model of a server, which need not exist yet.
type Model struct {
	client *Client
	name   string
	alerts api.AlertKind
}

// Model returns a handle. It makes no request.
func (c *Client) Model(name string) *Model { return &Model{c, name, api.RiskAlert} }

// Name returns the model's name.
func (m *Model) Name() string { return m.name }

func (m *Model) request(method, route, query string) request {
	address := m.client.server.JoinPath("v1/models", m.name, route)
	address.RawQuery = query
	return request{method: method, url: address, err: api.CheckName(m.name)}
}

func (m *Model) status(ctx context.Context, r request) (api.Status, error) {
	var status api.Status
	err := m.client.call(ctx, r, &status)
	return status, err
}

// Create creates the model. It succeeds too if the model exists with equal settings.
func (m *Model) Create(ctx context.Context, settings api.Settings) (api.Status, error) {
	return m.status(ctx, m.request(http.MethodPut, "", "").withJSON(settings))
}

// Status describes the model.
func (m *Model) Status(ctx context.Context) (api.Status, error) {
	return m.status(ctx, m.request(http.MethodGet, "", ""))
}

// Delete removes the model and all its data.
func (m *Model) Delete(ctx context.Context) error {
	r := m.request(http.MethodDelete, "", "")
	r.once = true
	return m.client.call(ctx, r, nil)
}

// Rebuild starts a new generation. The old one answers until Wait returns.
func (m *Model) Rebuild(ctx context.Context, changes api.Changes) (api.Status, error) {
	if changes == nil {
		changes = api.Changes{}
	}
	return m.status(ctx, m.request(http.MethodPost, "rebuild", "").withJSON(changes))
}

// Wait returns once answers and alerts take in the batch at the given position,
// for which the server fits a forecast at once, and any
// rebuild that was under way has ended. It fails if that cannot happen because
// a rebuild has failed.
func (m *Model) Wait(ctx context.Context, position uint64) (api.Status, error) {
	return m.wait(ctx, position, "wait_for=", func(s api.Status) uint64 { return s.Queryable })
}

// WaitVisible is Wait for the graph and the counts alone. It has no forecast fitted.
func (m *Model) WaitVisible(ctx context.Context, position uint64) (api.Status, error) {
	return m.wait(ctx, position, "wait_for_visible=", func(s api.Status) uint64 { return s.Visible })
}

func (m *Model) wait(ctx context.Context, position uint64, parameter string, reached func(api.Status) uint64) (api.Status, error) {
	const pause = 50 * time.Millisecond
	status, err := m.Status(ctx)
	for generation := max(status.NextGeneration, 1); err == nil; {
		rebuilt := status.Generation >= generation || !status.Rebuilding && status.Generation > 0
		switch {
		case reached(status) >= position && rebuilt:
			return status, nil
		case status.RebuildError != "" && !status.Rebuilding && status.Visible < position && status.Lag.Graph+status.Lag.Risk+status.Lag.Explain == 0:
			return status, fmt.Errorf("%s cannot take in its latest batches: %s", m.name, status.RebuildError)
		case reached(status) >= position:
			time.Sleep(pause)
		}
		status, err = m.status(ctx, m.request(http.MethodGet, "", fmt.Sprint(parameter, position)))
	}
	return status, err
}

// Explain explains up to api.MaxStates states.
func (m *Model) Explain(ctx context.Context, query api.Query) (api.Explanations, error) {
	var answer api.Explanations
	err := m.client.call(ctx, m.request(http.MethodPost, "explain", "").withJSON(query), &answer)
	return answer, err
}
