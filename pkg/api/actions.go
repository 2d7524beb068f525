package api

import (
	"github.com/brink-rl/brink/pkg/actionrisk"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/filter"
	"github.com/brink-rl/brink/pkg/prototype"
	"github.com/brink-rl/brink/pkg/repair"
)

// The limits of questions about actions.
const (
	MaxActionStates = 1000 // in one query
	MaxCourseSteps  = 2000 // of one episode
	MaxFilterBytes  = 1 << 20
)

// Studied says which version of a model an answer was worked out from. Such an
// answer reads the model's log, which takes seconds. Until it is ready the server
// answers 202 with Pending set, and the same request is to be sent again.
type Studied struct {
	Pending bool `json:"pending,omitempty"`
	// Version is the stream position of the last batch that was read.
	Version uint64 `json:"version,omitempty"`
	// Outdated says that the model has taken more since.
	Outdated bool `json:"outdated,omitempty"`
}

// An ActionQuery asks for the risk of each action in some states.
type ActionQuery struct {
	States episode.Rows `json:"states"`
	// Agent, if set, has the answer come from that agent's episodes alone.
	Agent string `json:"agent,omitempty"`
}

// ActionAnswers answers an ActionQuery.
type ActionAnswers struct {
	Answers []actionrisk.Answer `json:"answers"`
	Horizon int                 `json:"horizon"`
	Studied
}

// An ActionSummary says where in a model's log the choice of action matters.
type ActionSummary struct {
	actionrisk.Summary
	Studied
}

// A Course has the risk of each action along an episode, and the step where it was lost.
type Course struct {
	actionrisk.Course
	Studied
}

// Rules sum up the agent of a model's log.
type Rules struct {
	prototype.Set
	Studied
}

// A Repair is the report of a repair, with its overlay unless it was refused.
type Repair struct {
	repair.Report
	Studied
}

// A FilterQuery asks for actions to be brought within limits.
type FilterQuery struct {
	Limits  filter.Limits   `json:"limits"`
	Actions []filter.Vector `json:"actions"`
}

// Filtered answers a FilterQuery, with a result for each action.
type Filtered struct {
	Results []filter.Result `json:"results"`
}
