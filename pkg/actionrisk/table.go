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
	"maps"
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
	bins     bins
	nodes    []node
}

type node struct {
	visits int
	// risk is the chance of a failure within the horizon under the logged
	// policy, and lowest that under the best choice among known actions.
	risk, lowest float64
	actions      []action // those that were taken, by bin
}

type action struct {
	bin, count int
	fatal      int // the steps that failed at once
	failures   int // the steps that a failure followed within the horizon
	next       []edge
	// Either takes this action first, and goes on as the node's does.
	risk, lowest float64
}

type edge struct{ node, count int32 }

// New counts a log's outcomes, and looks horizon steps ahead.
func New(ctx context.Context, log *experience.Log, horizon int) (*Table, error) {
	if !slices.Contains(log.Failed, true) {
		return nil, experience.ErrNoFailure
	}
	t := &Table{features: log.Features, horizon: horizon, extent: log.Extent, scale: log.Scale, bins: newBins(log)}
	cover := log.Exact()
	if cover == nil {
		// A cover of one radius gives most nodes far less than the mean.
		const stepsPerAction, mostNodes = 5 * MinCount, 4096
		cover = experience.NewCover(log.Scaled, min(log.Extent.Steps/(stepsPerAction*t.bins.len()), mostNodes), 0)
	}
	t.index, t.nodes = cover.Index, make([]node, cover.Len())
	for id := range int32(cover.Len()) {
		t.reach = max(t.reach, cover.Reach(id))
	}
	t.count(log, cover.Node)
	return t, t.solve(ctx)
}

func (t *Table) count(log *experience.Log, nodeOf []int32) {
	type key struct{ node, bin int32 }
	actions, edges := map[key]*action{}, map[key]map[int32]int32{}
	for _, row := range log.StepRows() {
		t.nodes[nodeOf[row]].visits++
	}
	for _, e := range log.Episodes {
		failure := math.MaxInt
		for row := e.Last - 1; row >= e.First; row-- {
			at := key{nodeOf[row], int32(t.bins.of(log.Actions.Row(row)))}
			if actions[at] == nil {
				actions[at], edges[at] = &action{bin: int(at.bin)}, map[int32]int32{}
			}
			a, next := actions[at], nodeOf[row+1]
			switch a.count++; {
			case log.Failed[row+1]:
				a.fatal++
				failure = row + 1
			case row+1 == e.Last && e.End == episode.Safe:
			case t.nodes[next].visits == 0:
				edges[at][at.node]++ // nothing is known of that node, which does not make it safe
			default:
				edges[at][next]++
			}
			if failure-row <= t.horizon {
				a.failures++
			}
		}
	}
	for at, a := range actions {
		for _, next := range slices.Sorted(maps.Keys(edges[at])) {
			a.next = append(a.next, edge{next, edges[at][next]})
		}
		t.nodes[at.node].actions = append(t.nodes[at.node].actions, *a)
	}
	for _, n := range t.nodes {
		slices.SortFunc(n.actions, func(a, b action) int { return cmp.Compare(a.bin, b.bin) })
	}
}

// solve looks one step further ahead in each round.
func (t *Table) solve(ctx context.Context) error {
	risk, lowest := make([]float64, len(t.nodes)), make([]float64, len(t.nodes))
	for range t.horizon {
		for i := range t.nodes {
			t.nodes[i].backUp(risk, lowest)
		}
		moved := 0.0
		for i, n := range t.nodes {
			moved = max(moved, n.risk-risk[i], n.lowest-lowest[i])
			risk[i], lowest[i] = n.risk, n.lowest
		}
		if moved < 1e-12 || ctx.Err() != nil {
			break
		}
	}
	return ctx.Err()
}

// backUp takes the next nodes' values. Acting as the logged agent did is a known
// policy too, so the lowest risk is never above its risk, and is defined where no action is known.
func (n *node) backUp(risk, lowest []float64) {
	var riskSum, lowestSum float64
	best := 1.0
	for i := range n.actions {
		a := &n.actions[i]
		a.risk, a.lowest = float64(a.fatal), float64(a.fatal)
		for _, e := range a.next {
			a.risk += float64(e.count) * risk[e.node]
			a.lowest += float64(e.count) * lowest[e.node]
		}
		riskSum, lowestSum = riskSum+a.risk, lowestSum+a.lowest
		if a.risk, a.lowest = a.risk/float64(a.count), a.lowest/float64(a.count); a.known() {
			best = min(best, a.lowest)
		}
	}
	visits := float64(max(n.visits, 1))
	n.risk, n.lowest = riskSum/visits, min(best, lowestSum/visits)
}

func (a action) known() bool { return a.count >= MinCount }

func (n *node) known() bool { return slices.ContainsFunc(n.actions, action.known) }

// locate returns the nearest node to a logged state, and whether the state is familiar.
func (t *Table) locate(state []float32) (int32, bool) {
	found, _ := t.index.Nearest(t.scale.Append(nil, state))
	return found.ID, found.Squared <= t.reach
}
