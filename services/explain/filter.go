package explain

import (
	"context"

	"github.com/brink-rl/brink/internal/platform/httpapi"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/filter"
)

func (*Service) registerFilter(a *httpapi.API) {
	httpapi.Register(a, httpapi.Route{
		Pattern: "POST /v1/filter", MaxBytes: api.MaxFilterBytes,
		ID: "filter", Summary: "Bring up to 10,000 continuous actions within convex limits. It needs no model.",
	}, filterActions)
}

func filterActions(_ context.Context, in *struct{ Body api.FilterQuery }) (api.Filtered, error) {
	query := in.Body
	if len(query.Actions) > api.MaxStates {
		return api.Filtered{}, api.Errorf(api.TooLarge, "the query has %d actions; the limit is %d: ask in several parts", len(query.Actions), api.MaxStates)
	}
	limits, err := filter.New(query.Limits)
	if err != nil {
		return api.Filtered{}, api.Errorf(api.InvalidQuery, "limits: %v", err)
	}
	answer := api.Filtered{Results: make([]filter.Result, len(query.Actions))}
	for i, action := range query.Actions {
		if answer.Results[i], err = limits.Apply(action); err != nil {
			return api.Filtered{}, api.Errorf(api.InvalidQuery, "actions[%d]: %v", i, err)
		}
	}
	return answer, nil
}
