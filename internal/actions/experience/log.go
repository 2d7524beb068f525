// Package experience holds a log's latest episodes in memory, with their
// actions, for the methods that ask what an agent did and not only where it was.
//
// Files and live models are both read as an [episode.Source], so both give the
// same answers. Only logged features count: whatever is built on them can be
// applied to an observation without evaluating a derived feature.
package experience

import (
	"fmt"

	"github.com/brink-rl/brink/internal/engine/stategraph"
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
	Extent Extent
}

// An Episode is an unbroken run of at least one step.
type Episode struct {
	Origin
	End episode.End
	// Its states are the rows from First through Last.
	First, Last int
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
	// Older counts the steps that were left out to bound the memory.
	Older int64 `json:"older_steps"`
	// Unusable counts the steps with no action, or one of another size than the latest.
	Unusable int64 `json:"unusable_steps"`
}

// Notes says what a reader should know of the extent, a sentence for each thing.
func (e Extent) Notes() []string {
	notes := []string{}
	if e.Agents > 1 {
		notes = append(notes, fmt.Sprintf("The log holds %d agents, which are taken as one policy. If they differ, name one.", e.Agents))
	}
	if e.Older > 0 {
		notes = append(notes, fmt.Sprintf("Only the latest %d steps are used, and not the %d before them.", e.Steps, e.Older))
	}
	if e.Unusable > 0 {
		notes = append(notes, fmt.Sprintf("Steps with no action, or one of another size, are left out: %d.", e.Unusable))
	}
	return notes
}

// At names the state in one of the episode's rows.
func (e Episode) At(row int) Origin {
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
