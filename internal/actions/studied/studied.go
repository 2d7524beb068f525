// Package studied holds the answers to questions about actions.
package studied

import (
	"github.com/brink-rl/brink/internal/actions/actionrisk"
	"github.com/brink-rl/brink/internal/actions/prototype"
	"github.com/brink-rl/brink/internal/actions/repair"
	"github.com/brink-rl/brink/pkg/api"
)

// ActionAnswers answers an ActionQuery.
type ActionAnswers struct {
	Answers []actionrisk.Answer `json:"answers"`
	Horizon int                 `json:"horizon"`
	api.Studied
}

// An ActionSummary says where in a model's log the choice of action matters.
type ActionSummary struct {
	actionrisk.Summary
	api.Studied
}

// A Course has the risk of each action along an episode, and the step where it was lost.
type Course struct {
	actionrisk.Course
	api.Studied
}

// Rules sum up the agent of a model's log.
type Rules struct {
	prototype.Set
	api.Studied
}

// A Repair is the report of a repair, with its overlay unless it was refused.
type Repair struct {
	repair.Report
	api.Studied
}
