package actionrisk

import (
	"context"

	"github.com/brink-rl/brink/internal/actions/experience"
	"github.com/brink-rl/brink/pkg/episode"
)

// solve fills in the risks round by round, each looking one step further ahead.
//
// Where a node is one state, all that follows a step is known from the next
// node, and this is value iteration. Where it lumps states together, that would
// let a doomed state take on the prospects of the others in its node at every
// step, and nothing would be a dead end. There a step is followed along its own
// episode, and takes the node's value only where the policy would act otherwise.
func (t *Table) solve(ctx context.Context, log *experience.Log, steps []step) error {
	// By row, for as many steps as there have been rounds.
	values := make([]prospect, len(steps))
	for range t.horizon {
		for i := range t.nodes {
			for j := range t.nodes[i].actions {
				t.nodes[i].actions[j].prospect, t.nodes[i].actions[j].squares = prospect{}, 0
			}
		}
		moved := 0.0
		for _, e := range log.Episodes {
			for row := e.First; row < e.Last; row++ {
				value, a := t.after(log, e, row, steps, values), steps[row].action
				a.risk, a.lowest, a.squares = a.risk+value.risk, a.lowest+value.lowest, a.squares+value.lowest*value.lowest
				moved = max(moved, value.risk-values[row].risk, value.lowest-values[row].lowest)
				values[row] = value
			}
		}
		for i := range t.nodes {
			t.nodes[i].decide(t.cover.exact)
		}
		if moved < 1e-9 || ctx.Err() != nil {
			break
		}
	}
	return ctx.Err()
}

// after returns the prospect after a row's step, from the values of the round before.
func (t *Table) after(log *experience.Log, e experience.Episode, row int, steps []step, values []prospect) prospect {
	next, ends := steps[row+1], row+1 == e.Last
	switch {
	case log.Failed[row+1]:
		return prospect{1, 1}
	case ends && e.End == episode.Safe:
		return prospect{}
	case next.node.visits == 0:
		return steps[row].node.prospect // nothing is known of the next node, which does not make it safe
	case ends || t.cover.exact:
		return next.node.prospect
	case next.node.best != nil && next.node.best != next.action:
		return prospect{values[row+1].risk, next.node.lowest}
	}
	return values[row+1]
}

// decide turns the actions' sums into means, and chooses the best action.
//
// To act as the logged agent did is a known policy too, so the lowest risk is
// never above the logged one. Among lumped states an action must beat that by
// more than chance would, since steps of one episode share their outcome.
func (n *node) decide(exact bool) {
	var sum prospect
	squares, visits := 0.0, float64(max(n.visits, 1))
	n.best = nil
	for i := range n.actions {
		a := &n.actions[i]
		sum, squares = prospect{sum.risk + a.risk, sum.lowest + a.lowest}, squares+a.squares
		a.prospect = prospect{a.risk / float64(a.count), a.lowest / float64(a.count)}
		if a.known() && (n.best == nil || a.lowest < n.best.lowest) {
			n.best = a
		}
	}
	n.prospect = prospect{sum.risk / visits, sum.lowest / visits}
	if n.best == nil {
		return
	}
	const deviations = 2
	gain, variance := n.lowest-n.best.lowest, (squares/visits-n.lowest*n.lowest)*(1/float64(n.best.count)-1/visits)
	if gain > 0 && (exact || gain*gain > deviations*deviations*variance) {
		n.lowest = n.best.lowest
	} else {
		n.best = nil
	}
	n.lowest = min(n.lowest, n.risk)
}
