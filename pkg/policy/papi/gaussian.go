package papi

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/brink-rl/brink/pkg/policy/adam"
	"github.com/brink-rl/brink/pkg/policy/gaussian"
	"github.com/brink-rl/brink/pkg/policy/network"
	"github.com/brink-rl/brink/pkg/policy/project"
	"github.com/brink-rl/brink/pkg/policy/rollout"
)

// A Gaussian is a policy over continuous actions whose mean is a network's output.
type Gaussian struct {
	Mean *network.Network
	Cov  gaussian.Covariance
}

// featureShare is the part of the KL limit that the hidden layers may use on a
// minibatch. The rest is a margin, so that the anchor is feasible on the whole batch.
const featureShare = 0.75

// Update returns the policy that follows q, which collected the batch. It moves floor on.
//
// The projection acts on the last layer and the covariance. Its anchor is q's
// last layer on the new hidden layers, so those may change only a little.
func (q Gaussian) Update(batch rollout.Batch, floor *Floor, options Options, rng *rand.Rand) (Gaussian, Report, error) {
	if q.Mean.Outputs() != q.Cov.Dim() {
		return q, Report{}, fmt.Errorf("the mean has %d dimensions and the covariance %d", q.Mean.Outputs(), q.Cov.Dim())
	}
	if err := errors.Join(options.Check(), batch.Check(q.Mean.Inputs(), q.Cov.Dim())); err != nil {
		return q, Report{}, err
	}
	objective := Objective{
		Batch:  batch,
		Old:    project.Gaussian{Means: q.Mean.ApplyAll(batch.States), Cov: q.Cov},
		Limits: project.Limits{KL: options.KL, Entropy: floor.Next(q.Cov.Entropy())},
	}
	stored, err := q.ascend(objective, options, rng)
	if err != nil {
		return q, Report{}, err
	}
	p, err := q.backtrack(stored, objective)
	if err != nil {
		return q, Report{}, err
	}
	return p, objective.Report(project.Gaussian{Means: p.Mean.ApplyAll(batch.States), Cov: p.Cov}), nil
}

// ascend returns the proposal as it stood after each epoch.
func (q Gaussian) ascend(objective Objective, options Options, rng *rand.Rand) ([]Gaussian, error) {
	mean, factor := q.Mean.Clone(), NewFactor(q.Cov, false)
	meanOptimiser, covOptimiser := adam.New(mean.Parameters, options.Rate), adam.New(factor.Parameters, options.CovRate)
	pass, cov := mean.NewPass(), q.Cov
	var stored []Gaussian
	for range options.Epochs {
		for rows := range rollout.Minibatches(len(objective.States), options.Minibatch, rng) {
			part := objective.Rows(rows)
			means, anchor := pass.Forward(part.States), pass.WithHead(q.Mean.Head())
			g, err := gradientOrRetreat(part, project.Gaussian{Means: means, Cov: cov}, anchor)
			if err != nil {
				return nil, err
			}
			meanOptimiser.Ascend(pass.Backward(g.Means, network.Extra{Head: q.Mean.Head(), Incoming: g.Anchor}))
			covOptimiser.Ascend(factor.Backward(cov, g.Cov))
			if cov, err = factor.Covariance(); err != nil {
				return nil, err
			}
		}
		stored = append(stored, Gaussian{mean.Clone(), cov})
	}
	return stored, nil
}

// gradientOrRetreat returns the objective's gradient or, if the hidden layers
// have taken the anchor too far, one that brings it back.
func gradientOrRetreat(o Objective, proposal project.Gaussian, anchor *mat.Dense) (project.GaussianGradient, error) {
	if o.Old.MeanKL(anchor) <= featureShare*o.Limits.KL {
		_, g, err := o.Gradient(proposal, anchor)
		return g, err
	}
	states, d := anchor.Dims()
	g := project.GaussianGradient{Means: mat.NewDense(states, d, nil), Anchor: &mat.Dense{}, Cov: mat.NewDense(d, d, nil)}
	var back mat.Dense
	back.Sub(o.Old.Means, anchor)
	g.Anchor.Mul(&back, o.Old.Cov.Inverse())
	g.Anchor.Scale(1/float64(states), g.Anchor)
	return g, nil
}

// backtrack projects the latest proposal whose anchor is feasible on the whole
// batch. If there is none, it keeps q's hidden layers, whose anchor is q itself.
func (q Gaussian) backtrack(stored []Gaussian, o Objective) (Gaussian, error) {
	for _, proposal := range slices.Backward(stored) {
		if p, err := q.project(proposal, o); !errors.Is(err, project.ErrAnchor) {
			return p, err
		}
	}
	return q.project(Gaussian{withHead(q.Mean, stored[0].Mean.Head()), stored[0].Cov}, o)
}

func (q Gaussian) project(proposal Gaussian, o Objective) (Gaussian, error) {
	mean := withHead(proposal.Mean, q.Mean.Head())
	step, err := project.KL(project.Gaussian{Means: proposal.Mean.ApplyAll(o.States), Cov: proposal.Cov}, o.Old, mean.ApplyAll(o.States), o.Limits)
	if err != nil {
		return q, err
	}
	moveTowards(mean.Head(), proposal.Mean.Head(), step.MeanEta)
	return Gaussian{mean, step.Cov}, nil
}

func withHead(n *network.Network, head []float64) *network.Network {
	n = n.Clone()
	copy(n.Head(), head)
	return n
}

// moveTowards takes x the share eta of the way to target.
func moveTowards(x, target []float64, eta float64) {
	floats.Scale(1-eta, x)
	floats.AddScaled(x, eta, target)
}
