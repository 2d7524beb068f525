package actionrisk

import (
	"context"

	"github.com/brink-rl/brink/pkg/episode"
)

// solve fills in the risks by value iteration, each round looking one step further ahead.
func (t *table) solve(ctx context.Context, edges []edge, counts map[edge]float64, horizon int) error {
	weights := make([]float64, len(edges))
	for i, e := range edges {
		weights[i] = counts[e]
	}
	for range horizon {
		for _, e := range edges {
			e.action.Prospect = prospect{}
		}
		for i, e := range edges {
			e.action.Prospect.add(e.after(), weights[i])
		}
		moved := 0.0
		for i := range t.nodes {
			n := &t.nodes[i]
			before := n.Prospect
			n.decide()
			moved = max(moved, n.Prospect.Risk-before.Risk, n.Prospect.Lowest-before.Lowest, n.Prospect.Unseen-before.Unseen)
		}
		if moved < 1e-9 || ctx.Err() != nil {
			break
		}
	}
	return ctx.Err()
}

// after returns the prospect after an edge's step, from the round before.
func (e edge) after() prospect {
	switch {
	case e.end == episode.Fatal:
		return prospect{Risk: 1, Lowest: 1}
	case e.end == episode.Safe:
		return prospect{}
	case e.to.Visits == 0:
		return prospect{Unseen: 1}
	}
	return e.to.Prospect
}

// add adds so many steps to a sum, as far as their outcome is known.
func (p *prospect) add(step prospect, count float64) {
	p.Risk += count * (1 - step.Unseen) * step.Risk
	p.Lowest += count * (1 - step.Unseen) * step.Lowest
	p.Unseen += count * step.Unseen
}

// over turns the sum of so many steps into their mean.
func (p *prospect) over(count float64) prospect {
	seen := count - p.Unseen
	if seen < 1e-6 {
		return prospect{Unseen: 1}
	}
	return prospect{min(p.Risk/seen, 1), min(p.Lowest/seen, 1), p.Unseen / count}
}

// decide turns the actions' sums into means, and chooses the best action. To act
// as the logged agent did is a known policy too, so the lowest risk is never above the logged one.
func (n *node) decide() {
	if n.Visits == 0 {
		return
	}
	var sum prospect
	lowest := 1.0
	for i := range n.Actions {
		a := &n.Actions[i]
		sum = prospect{sum.Risk + a.Prospect.Risk, sum.Lowest + a.Prospect.Lowest, sum.Unseen + a.Prospect.Unseen}
		a.Prospect = a.Prospect.over(float64(a.Count))
		if a.known() {
			lowest = min(lowest, a.Prospect.Lowest)
		}
	}
	n.Prospect = sum.over(float64(n.Visits))
	n.Prospect.Lowest = min(n.Prospect.Lowest, n.Prospect.Risk, lowest)
}
