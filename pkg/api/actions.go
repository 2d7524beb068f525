package api

import (
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/filter"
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

// A FilterQuery asks for actions to be brought within limits.
type FilterQuery struct {
	Limits  filter.Limits   `json:"limits"`
	Actions []filter.Vector `json:"actions"`
}

// Filtered answers a FilterQuery, with a result for each action.
type Filtered struct {
	Results []filter.Result `json:"results"`
}
