package experts

import (
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/brink-rl/brink/pkg/policy/adam"
	"github.com/brink-rl/brink/pkg/policy/gaussian"
	"github.com/brink-rl/brink/pkg/policy/papi"
	"github.com/brink-rl/brink/pkg/policy/project"
	"github.com/brink-rl/brink/pkg/policy/rollout"
)

// An ascent moves a mixture's actions, noise and perhaps weights up the
// expected advantage, through the projections. The prototypes stay.
type ascent struct {
	// anchor is within the KL limit. Unless its weights are fixed, it is the old policy.
	anchor        Mixture
	anchorActions *mat.Dense
	fixedWeights  bool

	signed  []float64 // the proposed weights are their absolute values
	actions *mat.Dense
	factor  papi.Factor
}

func newAscent(anchor Mixture, cov gaussian.Covariance, fixedWeights bool) *ascent {
	return &ascent{
		anchor: anchor, anchorActions: anchor.actionColumns(), fixedWeights: fixedWeights,
		signed: slices.Clone(anchor.Weights), actions: anchor.actionColumns(), factor: papi.NewFactor(cov, true),
	}
}

// run returns the improved policy, projected on the whole batch.
func (a *ascent) run(whole papi.Objective, options papi.Options, rng *rand.Rand) (Mixture, gaussian.Covariance, error) {
	phi := a.anchor.similarities(whole.States)
	spare := max(1e-12, whole.Limits.KL-whole.Old.MeanKL(newBlend(phi, a.anchor.Weights, a.anchorActions).means))
	weights := adam.New(a.signed, options.Rate)
	actions := adam.New(a.actions.RawMatrix().Data, options.Rate)
	noise := adam.New(a.factor.Parameters, options.CovRate)
	for range options.Epochs {
		for rows := range rollout.Minibatches(len(whole.States), options.Minibatch, rng) {
			g, err := a.gradient(whole.Rows(rows), rollout.PickRows(phi, rows), spare)
			if err != nil {
				return Mixture{}, gaussian.Covariance{}, err
			}
			weights.Ascend(g.signed)
			actions.Ascend(g.actions)
			noise.Ascend(g.factor)
		}
	}
	return a.finish(whole, phi)
}

// A proposal is an ascent's parameters on a batch, after the weights' projection.
type proposal struct {
	step             weightStep
	proposed, anchor blend
	cov              gaussian.Covariance
}

func (a *ascent) propose(o papi.Objective, phi *mat.Dense) (p proposal, err error) {
	p.step = weightStep{weights: a.anchor.Weights}
	if !a.fixedWeights {
		weights := make([]float64, len(a.signed))
		for k, signed := range a.signed {
			weights[k] = math.Abs(signed)
		}
		p.step = projectWeights(phi, weights, a.anchor.Weights, a.anchorActions, o.Old, o.Limits.KL)
	}
	p.proposed, p.anchor = newBlend(phi, p.step.weights, a.actions), newBlend(phi, p.step.weights, a.anchorActions)
	p.cov, err = a.factor.Covariance()
	return p, err
}

func (p proposal) policy() project.Gaussian {
	return project.Gaussian{Means: p.proposed.means, Cov: p.cov}
}

// A gradient is the objective on a minibatch, and its slope in each of an ascent's parameters.
type gradient struct {
	value                   float64
	signed, actions, factor []float64
}

// gradient differentiates through both projections. spare is the KL that the
// anchor leaves unused on the whole batch.
func (a *ascent) gradient(o papi.Objective, phi *mat.Dense, spare float64) (gradient, error) {
	p, err := a.propose(o, phi)
	if err != nil {
		return gradient{}, err
	}
	if a.fixedWeights {
		// An anchor that is feasible on average need not be on each minibatch.
		o.Limits.KL = o.Old.MeanKL(p.anchor.means) + spare
	}
	value, slope, err := o.Gradient(p.policy(), p.anchor.means)
	if err != nil {
		return gradient{}, err
	}
	g := gradient{value: value, signed: make([]float64, len(a.signed)), factor: a.factor.Backward(p.cov, slope.Cov)}
	g.actions = p.proposed.backward(slope.Means, g.signed).RawMatrix().Data
	if a.fixedWeights {
		clear(g.signed)
		return g, nil
	}
	p.anchor.backward(slope.Anchor, g.signed)
	p.step.backward(g.signed)
	// The absolute value's slope at zero counts as +1, or an unused rule would never gain weight.
	for k, signed := range a.signed {
		if signed < 0 {
			g.signed[k] = -g.signed[k]
		}
	}
	return g, nil
}

func (a *ascent) finish(whole papi.Objective, phi *mat.Dense) (Mixture, gaussian.Covariance, error) {
	p, err := a.propose(whole, phi)
	if err != nil {
		return Mixture{}, gaussian.Covariance{}, err
	}
	step, err := project.KL(p.policy(), whole.Old, p.anchor.means, whole.Limits)
	if err != nil {
		return Mixture{}, gaussian.Covariance{}, err
	}
	m, actions := a.anchor.clone(), project.Blend(step.MeanEta, a.actions, a.anchorActions)
	m.Weights = p.step.weights
	for k := range m.Actions {
		m.Actions[k] = mat.Col(nil, k, actions)
	}
	return m, step.Cov, nil
}
