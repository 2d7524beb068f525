// Package experience holds a log's latest episodes in memory, with their
// actions, for the methods that ask what an agent did and not only where it was.
//
// Files and live models are both read as an [episode.Source], so both give the
// same answers. Only logged features count: whatever is built on them can be
// applied to an observation without evaluating a derived feature.
package experience

import (
	"github.com/brink-rl/brink/internal/engine/stategraph"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/episode"
)

// A Log has a row for each state, an episode's final one included. The row
// describes the step that starts there, and is zero for a final state.
// A Log never changes, so goroutines may share it.
type Log struct {
	Features []string
	Episodes []Episode // oldest first

	States  episode.Rows
	Scale   stategraph.Scale // standard
	Scaled  episode.Rows
	Failed  []bool // the state ends a fatal episode, or matches the risky rule
	Actions episode.Rows
	// Expected holds the agent's probabilities or, for a continuous action, its
	// mean. It is absent unless every step has it.
	Expected episode.Rows
	Rewards  []float32 // nil unless every step has one

	Space  Space
	Extent api.Extent
}

// An Episode is an unbroken run of at least one step.
type Episode struct {
	api.Origin
	End episode.End
	// Its states are the rows from First through Last.
	First, Last int
}

// At names the state in one of the episode's rows.
func (e Episode) At(row int) api.Origin {
	e.Step += int64(row - e.First)
	return e.Origin
}

// Failure returns the row of the first failure that a step of the episode leads to, or false.
func (l *Log) Failure(e Episode) (int, bool) {
	for row := e.First + 1; row <= e.Last; row++ {
		if l.Failed[row] {
			return row, true
		}
	}
	return 0, false
}

// StepRows returns the rows from which a step starts.
func (l *Log) StepRows() []int {
	rows := make([]int, 0, l.Extent.Steps)
	for _, e := range l.Episodes {
		for row := e.First; row < e.Last; row++ {
			rows = append(rows, row)
		}
	}
	return rows
}
