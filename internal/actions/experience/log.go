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
	"github.com/brink-rl/brink/pkg/dataset"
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
	*dataset.Episode
	// Its states are the rows from First through Last.
	First, Last int
}

// After returns what followed the step that starts at a row.
func (e Episode) After(row int) dataset.Fate {
	fate := e.Fate(row + 1 - e.First)
	fate.Steps++
	return fate
}

// Origin names an episode's state number i.
func Origin(e *dataset.Episode, i int) api.Origin {
	return api.Origin{Producer: e.Producer, Agent: e.Agent, Episode: e.Episode, Ordinal: e.Ordinal, Step: e.FirstStep + int64(i)}
}

// FirstFailure returns the number of the first state that a step of an episode fails at, or false.
func FirstFailure(e *dataset.Episode) (int, bool) {
	fate := e.Fate(1)
	return 1 + fate.Steps, fate.End == episode.Fatal
}

// Failures counts the episodes in which a step leads to a failure.
func (l *Log) Failures() (count int) {
	for _, e := range l.Episodes {
		if _, failed := FirstFailure(e.Episode); failed {
			count++
		}
	}
	return count
}

// CheckFailures returns an Unsuited unless a step of the log leads to a failure.
func (l *Log) CheckFailures() error {
	if l.Failures() > 0 {
		return nil
	}
	if l.Extent.Older > 0 {
		return Unsuitedf("only the latest %d steps are used, and they hold no failure. Name an agent that failed, or give an earlier part of the log", l.Extent.Steps)
	}
	return Unsuited("the log holds no failure, so it says nothing of risk. Add a log with failures, or say what counts as one with a fatal or a risky rule")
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
