package repair

import (
	"cmp"
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"

	"github.com/brink-rl/brink/internal/actions/experience"
	"github.com/brink-rl/brink/pkg/policy/more"
)

const (
	// spent is the share of the budget that is spent on the logged states. The
	// rest is for the repaired agent's visiting them in other proportions.
	spent = 0.9
	// nodeBudget is how many times the budget one node may take, which bounds what those proportions can do.
	nodeBudget = 10
)

// tilt spends the budget on a choice's advantages.
func (p *problem) tilt(ctx context.Context, trials []trial, c choice) (policy, error) {
	t := policy{cover: c.cover, tilts: make([][]float64, c.cover.Len()), exponent: 1}
	for node, visits := range c.evidence.visits {
		shares := slices.Clone(c.evidence.at(c.evidence.taken, node))
		if visits == 0 {
			floats.AddConst(1, shares)
		}
		floats.Scale(1/floats.Sum(shares), shares)
		t.shares = append(t.shares, shares)
	}
	if floats.Norm(c.advantage, 1) == 0 {
		return t, nil
	}
	p.evenOut(c)

	rows, budget := rowsOf(trials), spent*p.options.KL
	// The update sees a sample of the steps at most, so its result is checked on them all.
	for target := budget; target > budget/1e4; {
		if err := cmp.Or(p.update(&t, c, rows, target), ctx.Err()); err != nil {
			return t, err
		}
		switch cost := p.cost(t, rows); {
		case cost.KL > 1.02*budget:
			target *= budget / cost.KL
		case cost.after < p.options.Entropy*cost.before-1e-9:
			target *= 0.7
		default:
			return t, nil
		}
	}
	clear(t.tilts)
	return t, nil
}

// evenOut scales down the advantages of any node that would take more than nodeBudget times the mean KL.
func (p *problem) evenOut(c choice) {
	e := c.evidence
	variances := make([]float64, len(e.visits))
	for node, visits := range e.visits {
		if visits > 0 {
			variances[node] = stat.PopVariance(e.at(c.advantage, node), e.at(e.taken, node))
		}
	}
	// Lowering the highest lowers the mean too. Few rounds, since where nearly all nodes have no advantage there is no end to that.
	for range 5 {
		most := nodeBudget * stat.Mean(variances, e.visits)
		for node, variance := range variances {
			if variance > most {
				floats.Scale(math.Sqrt(most/variance), e.at(c.advantage, node))
				variances[node] = most
			}
		}
	}
}

// update sets the tilts that gain most within a KL.
func (p *problem) update(t *policy, c choice, rows []int, kl float64) error {
	solution, err := p.solve(*t, c, rows, kl)
	if err != nil {
		return err
	}
	e, scale := c.evidence, 1/(solution.Eta+solution.Omega)
	t.exponent = solution.Eta / (solution.Eta + solution.Omega)
	// Where the budget is more than the greedy policy needs, the update has no bound of its own.
	const mostLogit = 5
	scale = min(scale, math.MaxFloat32)
	for node := range t.tilts {
		tilt := floats.ScaleTo(make([]float64, e.size), scale, e.at(c.advantage, node))
		excess := floats.Norm(tilt, math.Inf(1)) / mostLogit
		floats.Scale(1/max(excess, 1), tilt)
		if excess > 0 {
			t.tilts[node] = tilt
		}
	}
	return nil
}

// solve runs the discrete update on the agent's probabilities, or failing those on each node's frequencies.
func (p *problem) solve(t policy, c choice, rows []int, kl float64) (more.DiscreteSolution, error) {
	var old, advantages [][]float64
	if !p.logged() {
		for node := range t.tilts {
			advantages = append(advantages, c.evidence.at(c.advantage, node))
		}
		// Flattening probabilities that are unknown would cost an unknown KL, so the floor is kept by a smaller tilt alone.
		return more.Discrete(t.shares, advantages, c.evidence.visits, kl, 0)
	}
	const values = 20_000
	entropy := 0.0
	for _, i := range experience.Sample(len(rows), max(values/p.Space.Size, 500), 0) {
		own := make([]float64, p.Space.Size)
		p.probabilities(own, rows[i])
		old, advantages = append(old, own), append(advantages, c.evidence.at(c.advantage, int(c.cover.Node[rows[i]])))
		entropy += stat.Entropy(own)
	}
	const margin = 1.01
	return more.Discrete(old, advantages, nil, kl, min(margin*p.options.Entropy, 1)*entropy/float64(len(old)))
}
