// Package actionrisk says which action is dangerous in a state, how low the risk
// could be with the best known actions, and where a fatal episode was lost.
//
// It counts what followed each action at each node of a cover, and solves the
// decision process that those counts make. The cover is coarser than the
// forecast's, because a node needs several steps for every action.
package actionrisk

import (
	"cmp"
	"context"
	"slices"

	"github.com/brink-rl/brink/internal/actions/experience"
	"github.com/brink-rl/brink/internal/engine/stategraph"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/dataset"
	"github.com/brink-rl/brink/pkg/episode"
)

// MinCount is how often the outcome of an action must have been seen at a node for its risk to be given.
const MinCount = 10

// A Table keeps nothing of its log but counts. It never changes, so goroutines may share it.
type Table struct {
	features []string
	horizon  int
	extent   api.Extent
	scale    stategraph.Scale
	cover    partition
	bins     bins
	nodes    []node
}

// A prospect is the chance of a failure within the horizon under the logged
// policy, and under the best choice among known actions.
type prospect struct {
	risk, lowest float64
	// unseen is the chance, under the logged policy, of getting to where the log
	// says nothing of what follows. The risks are those of the other cases.
	unseen float64
}

type node struct {
	prospect
	visits  int
	state   []float64 // the mean of those that the steps start from
	actions []action  // those that were taken, by bin
	best    *action   // nil where none is known to beat the logged policy
}

type action struct {
	prospect // of taking it first
	bin      int
	count    int
	failures int // the steps that a failure followed within the horizon
	// seen counts the steps whose outcome is known, from their own episode or, where states repeat, from others.
	seen    int
	squares float64 // the sum of the steps' squared lowest risks
}

// A step is a row of the log. That of a final state has no action.
type step struct {
	node   *node
	action *action
	// end is Fatal where the step leads to a failure, Safe or Truncated where it is its episode's last, and otherwise Open.
	end episode.End
}

// New counts a log's outcomes, and looks horizon steps ahead.
func New(ctx context.Context, log *experience.Log, horizon int) (*Table, error) {
	if err := log.CheckFailures(); err != nil {
		return nil, err
	}
	t := &Table{features: log.Features, horizon: horizon, extent: log.Extent, scale: log.Scale, bins: newBins(ctx, log)}
	outcomes := make([]dataset.Outcome, log.States.Len())
	for _, e := range log.Episodes {
		for row := e.First; row < e.Last; row++ {
			outcomes[row] = e.After(row).Within(horizon)
		}
	}
	var nodeOf []int32
	t.cover, nodeOf = newPartition(ctx, log, outcomes, 2*MinCount*min(max(t.bins.len(), 2), 8))
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	t.nodes = make([]node, t.cover.nodes)
	return t, t.solve(ctx, log, t.count(log, nodeOf, outcomes))
}

func (t *Table) count(log *experience.Log, nodeOf []int32, outcomes []dataset.Outcome) []step {
	steps, binOf := make([]step, len(nodeOf)), make([]int, len(nodeOf))
	for row, id := range nodeOf {
		steps[row].node = &t.nodes[id]
	}
	find := func(row int) (int, bool) {
		return slices.BinarySearchFunc(steps[row].node.actions, binOf[row], func(a action, bin int) int { return cmp.Compare(a.bin, bin) })
	}
	for _, row := range log.StepRows() {
		binOf[row] = t.bins.of(log.Actions.Row(row))
		if i, found := find(row); !found {
			steps[row].node.actions = slices.Insert(steps[row].node.actions, i, action{bin: binOf[row]})
		}
	}
	for _, e := range log.Episodes {
		for row := e.First; row < e.Last; row++ {
			s := &steps[row]
			i, _ := find(row)
			s.action = &s.node.actions[i]
			if fate := e.After(row); fate.Steps == 1 {
				s.end = fate.End
			}
			s.node.visit(log.States.Row(row))
			s.action.record(outcomes[row])
		}
	}
	return steps
}

func (n *node) visit(state []float32) {
	if n.state == nil {
		n.state = make([]float64, len(state))
	}
	n.visits++
	for j, value := range state {
		n.state[j] += (float64(value) - n.state[j]) / float64(n.visits)
	}
}

func (a *action) record(outcome dataset.Outcome) {
	a.count++
	if outcome != dataset.Unseen {
		a.seen++
	}
	if outcome == dataset.Failed {
		a.failures++
	}
}

func (a action) known() bool { return a.seen >= MinCount }

func (n *node) known() bool { return slices.ContainsFunc(n.actions, action.known) }

// locate returns the nearest node to a logged state, and whether the state is familiar.
func (t *Table) locate(state []float32) (int32, bool) {
	return t.cover.locate(t.scale.Append(nil, state))
}
