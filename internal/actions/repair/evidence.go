package repair

import (
	"cmp"
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/brink-rl/brink/internal/actions/experience"
	"github.com/brink-rl/brink/internal/kernel/parallel"
	"github.com/brink-rl/brink/pkg/episode"
)

// evidence is what some steps say of the actions at each node of a cover. Its tables are by node, then action.
type evidence struct {
	size int
	// slope sums residual times advantage: the policy gradient.
	slope []float64
	// spread sums the squared residual.
	spread []float64
	// taken counts each action.
	taken []float64
	// residual sums the residual.
	residual []float64
	// visits and advantage are by node: the steps, and the sum of their advantages.
	visits, advantage []float64
}

func newEvidence(nodes, size int) *evidence {
	table := func() []float64 { return make([]float64, nodes*size) }
	return &evidence{size, table(), table(), table(), table(), make([]float64, nodes), make([]float64, nodes)}
}

// at returns a node's part of a table.
func (e *evidence) at(table []float64, node int) []float64 { return table[node*e.size:][:e.size] }

// covariance is a slope less what the node's means alone would give. A node whose
// residuals lean one way shows an error of the regression, and not an effect.
func (e *evidence) covariance(node, action int) float64 {
	i := node*e.size + action
	return e.slope[i] - e.residual[i]*e.advantage[node]/max(e.visits[node], 1)
}

func (e *evidence) add(factor float64, other *evidence) {
	floats.AddScaled(e.slope, factor, other.slope)
	floats.AddScaled(e.spread, factor, other.spread)
	floats.AddScaled(e.taken, factor, other.taken)
	floats.AddScaled(e.residual, factor, other.residual)
	floats.AddScaled(e.advantage, factor, other.advantage)
	floats.AddScaled(e.visits, factor, other.visits)
}

// gather returns the evidence of each fold that has trials.
func (p *problem) gather(cover *experience.Cover, trials []trial, residuals episode.Rows, advantages []float64) []*evidence {
	byFold := make([]*evidence, folds)
	for _, t := range trials {
		e := byFold[t.fold]
		if e == nil {
			e = newEvidence(cover.Len(), p.Space.Size)
			byFold[t.fold] = e
		}
		for row := t.first; row < t.last; row++ {
			node := int(cover.Node[row])
			slope, spread, taken := e.at(e.slope, node), e.at(e.spread, node), e.at(e.taken, node)
			for i, residual := range residuals.Row(row) {
				slope[i] += float64(residual) * advantages[row]
				spread[i] += float64(residual * residual)
			}
			addScaled(e.at(e.residual, node), 1, residuals.Row(row))
			e.advantage[node] += advantages[row]
			e.visits[node]++
			taken[p.Choice(row)]++
		}
	}
	return slices.DeleteFunc(byFold, func(e *evidence) bool { return e == nil })
}

// estimate returns the advantage of each action: the natural gradient,
// as if prior further steps had shown no advantage.
// It also returns the sum over the steps of that advantage's variance under the
// logged policy, which for a small tilt is twice the KL.
func (p *problem) estimate(e *evidence, prior float64) (advantage []float64, variance float64) {
	advantage = make([]float64, len(e.slope))
	for node, visits := range e.visits {
		own, taken, spread := e.at(advantage, node), e.at(e.taken, node), e.at(e.spread, node)
		// Of the variety in a node's discrete actions, this share is chance, and the rest follows from the state.
		chance := 0.0
		if variety := visits - floats.Dot(taken, taken)/visits; variety > 1e-9 {
			chance = floats.Sum(spread) / variety
		}
		mean := 0.0
		for i := range own {
			if taken[i] < float64(p.options.MinCount) {
				continue
			}
			information := chance * taken[i]
			own[i] = e.covariance(node, i) / (information + prior)
			variance += information * own[i] * own[i]
			mean += own[i] * taken[i] / visits
		}
		variance -= chance * visits * mean * mean
	}
	return advantage, variance
}

// A choice is a cover with its estimates.
type choice struct {
	cover     *experience.Cover
	evidence  *evidence
	advantage []float64
	score     float64
}

// choose returns the cover and prior whose estimates carry over best from some
// folds to another: they gain most there, to first order, for the same KL.
func (p *problem) choose(ctx context.Context, trials []trial, residuals episode.Rows, advantages []float64) choice {
	choices := make([]choice, len(p.covers))
	parallel.For(len(choices), 1, func(c int) {
		if ctx.Err() != nil {
			return
		}
		byFold := p.gather(p.covers[c], trials, residuals, advantages)
		all := newEvidence(p.covers[c].Len(), p.Space.Size)
		for _, e := range byFold {
			all.add(1, e)
		}
		best := choice{p.covers[c], all, nil, math.Inf(-1)}
		for _, prior := range []float64{10, 30, 100, 300, 1000} {
			score := 0.0
			for _, held := range byFold {
				all.add(-1, held)
				if advantage, variance := p.estimate(all, prior); variance > 0 {
					for i, a := range advantage {
						score += a * held.covariance(i/held.size, i%held.size) / math.Sqrt(variance)
					}
				}
				all.add(1, held)
			}
			if score > best.score {
				best.score = score
				best.advantage, _ = p.estimate(all, prior)
			}
		}
		choices[c] = best
	})
	return slices.MaxFunc(choices, func(a, b choice) int { return cmp.Compare(a.score, b.score) })
}
