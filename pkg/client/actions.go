package client

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/brink-rl/brink/pkg/api"
)

// The methods in this file have the server read the model's log, and wait while
// it does. An agent of "" stands for all that the model has learned from.

// Actions says where the choice of action matters, and where episodes were lost.
func (m *Model) Actions(ctx context.Context, agent string) (api.ActionSummary, error) {
	var answer api.ActionSummary
	err := m.study(ctx, m.get("actions", map[string]any{"agent": agent}), &answer, &answer.Studied)
	return answer, err
}

// ActionRisks gives the risk of each action in up to api.MaxActionStates states.
func (m *Model) ActionRisks(ctx context.Context, query api.ActionQuery) (api.ActionAnswers, error) {
	var answer api.ActionAnswers
	err := m.study(ctx, m.request(http.MethodPost, "actions", "").withJSON(query), &answer, &answer.Studied)
	return answer, err
}

// Course follows the episode with the given ordinal, and names the step where it was lost.
func (m *Model) Course(ctx context.Context, agent string, ordinal int64) (api.EpisodeActions, error) {
	var answer api.EpisodeActions
	err := m.study(ctx, m.get(fmt.Sprint("actions/episodes/", ordinal), map[string]any{"agent": agent}), &answer, &answer.Studied)
	return answer, err
}

// Rules sums an agent up.
func (m *Model) Rules(ctx context.Context, agent string, options api.RuleOptions) (api.Rules, error) {
	var answer api.Rules
	r := m.get("rules", map[string]any{"agent": agent, "count": options.Count, "seed": options.Seed})
	err := m.study(ctx, r, &answer, &answer.Studied)
	return answer, err
}

// Repair repairs an agent. mean names the columns that hold its mean action, if
// there are any. A refusal is no error: it is in the report, which then has no overlay.
func (m *Model) Repair(ctx context.Context, agent string, mean []string, options api.RepairOptions) (api.Repair, error) {
	var answer api.Repair
	r := m.get("repair", map[string]any{
		"agent": agent, "mean": strings.Join(mean, ","), "kl": options.KL, "entropy": options.Entropy,
		"min_count": options.MinCount, "seed": options.Seed, "force": options.Force,
	})
	err := m.study(ctx, r, &answer, &answer.Studied)
	return answer, err
}

// Guard makes an untried guard for an agent. guard.Read opens the answer's file.
func (m *Model) Guard(ctx context.Context, agent string) (api.GuardAnswer, error) {
	var answer api.GuardAnswer
	err := m.study(ctx, m.get("guard", map[string]any{"agent": agent}), &answer, &answer.Studied)
	return answer, err
}

// Filter has the server bring actions within limits. Package filter does the same without one.
func (c *Client) Filter(ctx context.Context, query api.FilterQuery) (api.Filtered, error) {
	var answer api.Filtered
	err := c.call(ctx, request{method: http.MethodPost, url: c.server.JoinPath("v1/filter")}.withJSON(query), &answer)
	return answer, err
}

func (m *Model) get(route string, parameters map[string]any) request {
	query := url.Values{}
	for name, value := range parameters {
		query.Set(name, fmt.Sprint(value))
	}
	return m.request(http.MethodGet, route, query.Encode())
}

// study asks until the answer is ready. The server holds each request for a while, so there is no need to pause.
func (m *Model) study(ctx context.Context, r request, answer any, studied *api.Studied) error {
	for {
		studied.Pending = false
		if err := m.client.call(ctx, r, answer); err != nil || !studied.Pending {
			return err
		}
	}
}
