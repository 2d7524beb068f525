package api

import (
	"fmt"

	"github.com/brink-rl/brink/pkg/episode"
)

// The limits of questions about actions.
const (
	MaxActionStates  = 1000 // in one query
	MaxFollowedSteps = 2000 // of one episode
	MaxFilterBytes   = 1 << 20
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
	Answers []ActionAnswer `json:"answers"`
	Horizon int            `json:"horizon"`
	Studied
}

// An ActionSpace is what the logged actions range over. They are discrete if each is
// one whole number, and those span at most episode.MaxWidth values.
type ActionSpace struct {
	Discrete bool `json:"discrete"`
	// Size is the number of discrete actions, or of the values in a continuous one.
	Size int `json:"size"`
	// First is the number of the first discrete action: 0 unless some are negative.
	First int `json:"first,omitempty"`
}

// An Origin names a logged state.
type Origin struct {
	Producer string `json:"producer"`
	Agent    string `json:"agent"`
	Episode  string `json:"episode"`
	Ordinal  int64  `json:"ordinal"` // the episode's place in the log, from 0
	Step     int64  `json:"step"`
}

// An Extent says how much of a log was used.
type Extent struct {
	Episodes int `json:"episodes"`
	Steps    int `json:"steps"`
	Agents   int `json:"agents"`
	// Older counts the steps that were left out to bound the memory, and Newer those left out so as to keep some failures.
	Older int64 `json:"older_steps"`
	Newer int64 `json:"newer_steps"`
	// Unusable counts the steps with no action, or one of another size than the latest.
	Unusable int64 `json:"unusable_steps"`
}

// Notes says what a reader should know of the extent, a sentence for each thing.
func (e Extent) Notes() []string {
	notes := []string{}
	if e.Agents > 1 {
		notes = append(notes, fmt.Sprintf("The log holds %d agents, which are taken as one policy. If they differ, name one.", e.Agents))
	}
	if e.Newer > 0 {
		notes = append(notes, fmt.Sprintf("The latest %d steps hold too few failures, so only the %d before them are used.", e.Newer, e.Steps))
	} else if e.Older > 0 {
		notes = append(notes, fmt.Sprintf("Only the latest %d steps are used, and not the %d before them.", e.Steps, e.Older))
	}
	if e.Unusable > 0 {
		notes = append(notes, fmt.Sprintf("Steps with no action, or one of another size, are left out: %d.", e.Unusable))
	}
	return notes
}
