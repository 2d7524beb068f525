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
	"math"
	"slices"

	"github.com/brink-rl/brink/internal/actions/experience"
	"github.com/brink-rl/brink/internal/engine/stategraph"
	"github.com/brink-rl/brink/pkg/api"
)

// MinCount is how often an action must have been taken at a node for its risk to be given.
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
type prospect struct{ risk, lowest float64 }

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
	failures int     // the steps that a failure followed within the horizon
	squares  float64 // the sum of the steps' squared lowest risks
}

// A step is a row of the log. That of a final state has no action.
type step struct {
	node   *node
	action *action
}

// New counts a log's outcomes, and looks horizon steps ahead.
func New(ctx context.Context, log *experience.Log, horizon int) (*Table, error) {
	if !slices.Contains(log.Failed, true) {
		return nil, experience.ErrNoFailure
	}
	t := &Table{features: log.Features, horizon: horizon, extent: log.Extent, scale: log.Scale, bins: newBins(log)}
	doomed := doomedRows(log, horizon)
	var nodeOf []int32
	t.cover, nodeOf = newPartition(log, doomed, 2*MinCount*min(max(t.bins.len(), 2), 8))
	t.nodes = make([]node, t.cover.nodes)
	return t, t.solve(ctx, log, t.count(log, nodeOf, doomed))
}

// doomedRows says for each row whether a failure followed its step within the horizon.
func doomedRows(log *experience.Log, horizon int) []bool {
	doomed := make([]bool, len(log.Failed))
	for _, e := range log.Episodes {
		failure := math.MaxInt
		for row := e.Last - 1; row >= e.First; row-- {
			if log.Failed[row+1] {
				failure = row + 1
			}
			doomed[row] = failure-row <= horizon
		}
	}
	return doomed
}

func (t *Table) count(log *experience.Log, nodeOf []int32, doomed []bool) []step {
	steps, binOf, rows := make([]step, len(nodeOf)), make([]int, len(nodeOf)), log.StepRows()
	for row, id := range nodeOf {
		steps[row].node = &t.nodes[id]
	}
	find := func(row int) (int, bool) {
		return slices.BinarySearchFunc(steps[row].node.actions, binOf[row], func(a action, bin int) int { return cmp.Compare(a.bin, bin) })
	}
	for _, row := range rows {
		binOf[row] = t.bins.of(log.Actions.Row(row))
		if i, found := find(row); !found {
			steps[row].node.actions = slices.Insert(steps[row].node.actions, i, action{bin: binOf[row]})
		}
	}
	for _, row := range rows {
		i, _ := find(row)
		n := steps[row].node
		steps[row].action = &n.actions[i]
		if n.visits++; n.state == nil {
			n.state = make([]float64, log.States.Width)
		}
		for j, value := range log.States.Row(row) {
			n.state[j] += (float64(value) - n.state[j]) / float64(n.visits)
		}
		if n.actions[i].count++; doomed[row] {
			n.actions[i].failures++
		}
	}
	return steps
}

func (a action) known() bool { return a.count >= MinCount }

func (n *node) known() bool { return slices.ContainsFunc(n.actions, action.known) }

// locate returns the nearest node to a logged state, and whether the state is familiar.
func (t *Table) locate(state []float32) (int32, bool) {
	return t.cover.locate(t.scale.Append(nil, state))
}
