package explain

import (
	"net/http"

	"github.com/brink-rl/brink/internal/platform/httpapi"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/filter"
)

func (s *Service) filterRoutes() []httpapi.Route {
	return []httpapi.Route{{
		Pattern: "POST /v1/filter", Handle: s.filter,
		ID: "filter", Summary: "Bring up to 10,000 continuous actions within convex limits. It needs no model.",
		Request: api.FilterQuery{}, Response: api.Filtered{},
	}}
}

func (s *Service) filter(w http.ResponseWriter, r *http.Request) error {
	release, err := s.budget.Admit(w, r, api.MaxFilterBytes)
	if err != nil {
		return err
	}
	defer release()
	var query api.FilterQuery
	if err := httpapi.Decode(w, r, api.MaxFilterBytes, api.InvalidQuery, &query); err != nil {
		return err
	}
	if len(query.Actions) > api.MaxStates {
		return api.Errorf(api.TooLarge, "the query has %d actions; the limit is %d: ask in several parts", len(query.Actions), api.MaxStates)
	}
	limits, err := filter.New(query.Limits)
	if err != nil {
		return api.Errorf(api.InvalidQuery, "limits: %v", err)
	}
	answer := api.Filtered{Results: make([]filter.Result, len(query.Actions))}
	for i, action := range query.Actions {
		if answer.Results[i], err = limits.Apply(action); err != nil {
			return api.Errorf(api.InvalidQuery, "actions[%d]: %v", i, err)
		}
	}
	return httpapi.JSON(w, http.StatusOK, answer)
}
