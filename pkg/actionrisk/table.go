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

	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/experience"
	"github.com/brink-rl/brink/pkg/nearest"
	"github.com/brink-rl/brink/pkg/stategraph"
)

// MinCount is how often an action must have been taken at a node for its risk to be given.
const MinCount = 10

// A Table keeps nothing of its log but counts. It never changes, so goroutines may share it.
type Table struct {
	features []string
	horizon  int
	extent   experience.Extent
	scale    stategraph.Scale
	index    *nearest.Index
	reach    float64 // the squared distance from a node within which a state is familiar
	exact    bool    // every node is one state
	bins     bins
	nodes    []node
}

// A prospect is the chance of a failure within the horizon under the logged
// policy, and under the best choice among known actions.
type prospect struct{ risk, lowest float64 }

type node struct {
	prospect
	visits  int
	actions []action // those that were taken, by bin
	best    *action  // nil where none is known to beat the logged policy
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
	waits := stepsToFailure(log)
	cover := log.Exact()
	if cover == nil {
		cover = t.cover(log, waits)
	}
	t.index, t.exact, t.nodes = cover.Index, cover.Exact, make([]node, cover.Len())
	for id := range int32(cover.Len()) {
		t.reach = max(t.reach, cover.Reach(id))
	}
	return t, t.solve(ctx, log, t.count(log, cover.Node, waits))
}

// stepsToFailure returns for each row the steps until the next failure of its episode, or MaxInt32.
func stepsToFailure(log *experience.Log) []int32 {
	waits := slices.Repeat([]int32{math.MaxInt32}, len(log.Failed))
	for _, e := range log.Episodes {
		for row := e.Last - 1; row >= e.First; row-- {
			if log.Failed[row+1] {
				waits[row] = 1
			} else if waits[row+1] < math.MaxInt32 {
				waits[row] = waits[row+1] + 1
			}
		}
	}
	return waits
}

// cover places the nodes by a sample that is half of steps shortly before a
// failure. Those are rare, and are where the answers matter.
func (t *Table) cover(log *experience.Log, waits []int32) *experience.Cover {
	const mostNodes, rounds = 4096, 6
	all := log.StepRows()
	near := slices.DeleteFunc(slices.Clone(all), func(row int) bool { return int(waits[row]) > 2*t.horizon })
	half := min(len(near), stategraph.SampleSize)
	var rows []int
	for _, from := range [][]int{near, all} {
		for _, i := range experience.Sample(len(from), half, 0) {
			rows = append(rows, from[i])
		}
	}
	stepsPerNode := max(2*MinCount*t.bins.len(), 4*MinCount)
	nodes := min((2*len(near))/stepsPerNode, len(all)/stepsPerNode, mostNodes)
	return experience.CoverLike(episode.Rows{Width: log.Scaled.Width, Values: experience.Gather(log.Scaled, rows)}, log.Scaled, nodes, rounds)
}

func (t *Table) count(log *experience.Log, nodeOf, waits []int32) []step {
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
		n.visits++
		if n.actions[i].count++; int(waits[row]) <= t.horizon {
			n.actions[i].failures++
		}
	}
	return steps
}

func (a action) known() bool { return a.count >= MinCount }

func (n *node) known() bool { return slices.ContainsFunc(n.actions, action.known) }

// locate returns the nearest node to a logged state, and whether the state is familiar.
func (t *Table) locate(state []float32) (int32, bool) {
	found, _ := t.index.Nearest(t.scale.Append(nil, state))
	return found.ID, found.Squared <= t.reach
}
