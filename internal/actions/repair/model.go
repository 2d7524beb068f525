package repair

import (
	"cmp"
	"context"
	"slices"

	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/policy/bounds"
)

// The actions of the estimated model. Each logged step is shared out among them
// by its lift. That keeps both policies' transitions and their total variation.
// The agent's own actions would not
// do: within a node they go with different states.
const (
	shared  = iota // what both policies do
	dropped        // what only the logged one does
	added          // what only the repaired one does
	actions
)

// model estimates the process on the policy's nodes, with a reward of -1 for a failure.
func (p *problem) model(ctx context.Context, f *fit) (*api.EstimatedModel, error) {
	nodes := f.cover.Len()
	table := func(width int) [][]float64 { return slices.Collect(slices.Chunk(make([]float64, nodes*width), width)) }
	mdp := bounds.MDP{Reward: table(actions), Start: make([]float64, nodes), Discount: p.discount}
	counts, next, lifts := table(actions), table(actions*nodes), p.lifts(f)
	for _, trial := range p.trials {
		mdp.Start[f.cover.Node[trial.first]] += 1 / float64(len(p.trials))
		for row := trial.first; row < trial.last; row++ {
			node, lift := f.cover.Node[row], max(lifts(row), -1)
			for action, weight := range [actions]float64{shared: 1 + min(lift, 0), dropped: max(-lift, 0), added: max(lift, 0)} {
				counts[node][action] += weight
				if row+1 < trial.last || trial.end == episode.Truncated {
					next[node][action*nodes+int(f.cover.Node[row+1])] += weight
				} else {
					mdp.Reward[node][action] -= weight * trial.outcome()
				}
			}
		}
	}

	var old, tilted bounds.Policy
	mix := func(counts []float64, other int) []float64 {
		policy := make([]float64, actions)
		if total := counts[shared] + counts[other]; total > 0 {
			policy[other] = counts[other] / total
		}
		policy[shared] = 1 - policy[other]
		return policy
	}
	for node := range nodes {
		outcomes := make([][]bounds.Outcome, actions)
		for i, weight := range next[node] {
			if action := i / nodes; weight > 0 {
				outcomes[action] = append(outcomes[action], bounds.Outcome{State: i % nodes, Probability: weight / counts[node][action]})
			}
		}
		for action, count := range counts[node] {
			mdp.Reward[node][action] /= cmp.Or(count, 1)
		}
		mdp.Next, old, tilted = append(mdp.Next, outcomes), append(old, mix(counts[node], dropped)), append(tilted, mix(counts[node], added))
	}
	return compare(ctx, mdp, old, tilted)
}

func compare(ctx context.Context, mdp bounds.MDP, old, tilted bounds.Policy) (*api.EstimatedModel, error) {
	before, err := bounds.Evaluate(mdp, old)
	if err := cmp.Or(err, ctx.Err()); err != nil {
		return nil, err
	}
	c, err := before.Compare(tilted)
	if err := cmp.Or(err, ctx.Err()); err != nil {
		return nil, err
	}
	difference, err := before.Difference(tilted)
	if err := cmp.Or(err, ctx.Err()); err != nil {
		return nil, err
	}
	m := &api.EstimatedModel{Before: -before.Return, After: -before.Return - difference.Surrogate - difference.Remainder, Surrogate: c.Surrogate}
	m.Bounds = []api.Bound{
		{Name: "dynamics-aware", LeastGain: c.Guarantee(c.Dynamics)},
		{Name: "CPO", LeastGain: c.Guarantee(c.CPO)},
		{Name: "USPI", LeastGain: c.Guarantee(c.USPI)},
	}
	return m, nil
}
