package actionrisk

import (
	"context"
	"math"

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
				value, a := t.after(row, steps, values), steps[row].action
				a.add(value)
				a.squares += (1 - value.unseen) * value.lowest * value.lowest
				moved = max(moved, value.risk-values[row].risk, value.lowest-values[row].lowest, value.unseen-values[row].unseen)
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
func (t *Table) after(row int, steps []step, values []prospect) prospect {
	now, next := steps[row], steps[row+1]
	switch {
	case now.end == episode.Fatal:
		return prospect{risk: 1, lowest: 1}
	case now.end == episode.Safe:
		return prospect{}
	case next.node.visits == 0, now.end == episode.Truncated && !t.cover.exact && !next.node.known():
		return prospect{unseen: 1}
	case now.end == episode.Truncated || t.cover.exact:
		return next.node.prospect
	case next.node.best != nil && next.node.best != next.action:
		return prospect{values[row+1].risk, next.node.lowest, values[row+1].unseen}
	}
	return values[row+1]
}

// add adds a step to a sum, as far as its outcome is known.
func (p *prospect) add(step prospect) {
	p.risk += (1 - step.unseen) * step.risk
	p.lowest += (1 - step.unseen) * step.lowest
	p.unseen += step.unseen
}

// over turns the sum of so many steps into their mean.
func (p *prospect) over(count float64) prospect {
	seen := count - p.unseen
	if seen < 1e-6 {
		return prospect{unseen: 1}
	}
	return prospect{min(p.risk/seen, 1), min(p.lowest/seen, 1), p.unseen / count}
}

// decide turns the actions' sums into means, and chooses the best action.
//
// To act as the logged agent did is a known policy too, so the lowest risk is
// never above the logged one. Among lumped states an action must beat that by
// more than chance would, since steps of one episode share their outcome.
func (n *node) decide(exact bool) {
	var sum prospect
	squares := 0.0
	n.best = nil
	for i := range n.actions {
		a := &n.actions[i]
		sum = prospect{sum.risk + a.risk, sum.lowest + a.lowest, sum.unseen + a.unseen}
		squares += a.squares
		if exact {
			a.seen = a.count - int(math.Round(a.unseen))
		}
		a.prospect = a.over(float64(a.count))
		if a.known() && (n.best == nil || a.lowest < n.best.lowest) {
			n.best = a
		}
	}
	n.prospect = sum.over(float64(n.visits))
	if n.best == nil {
		return
	}
	const deviations = 2
	seen, seenOfBest := float64(n.visits)-sum.unseen, float64(n.best.count)*(1-n.best.unseen)
	gain, variance := n.lowest-n.best.lowest, (squares/seen-n.lowest*n.lowest)*(1/seenOfBest-1/seen)
	if gain > 0 && (exact || gain*gain > deviations*deviations*variance) {
		n.lowest = n.best.lowest
	} else {
		n.best = nil
	}
	n.lowest = min(n.lowest, n.risk)
}
