// Package reps implements episodic Relative Entropy Policy Search, after "A
// Survey on Policy Search for Robotics" (Deisenroth, Neumann and Peters): weigh
// a Gaussian's samples exponentially by return, as sharply as a KL limit
// allows, and fit the next Gaussian to them.
//
// That limit binds the weights and not the fit, which can exceed it and
// collapse. So by default the fit is projected into the limits, which then hold
// after every update.
package reps

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"github.com/brink-rl/brink/pkg/policy/gaussian"
	"github.com/brink-rl/brink/pkg/policy/internal/check"
	"github.com/brink-rl/brink/pkg/policy/internal/root"
	"github.com/brink-rl/brink/pkg/policy/internal/white"
	"github.com/brink-rl/brink/pkg/policy/more"
	"github.com/brink-rl/brink/pkg/policy/project"
)

// jitter, a share of the old covariance, keeps a fit to few samples positive definite.
const jitter = 1e-12

// An Optimizer maximises a black box: Ask for samples, score them, and Tell it
// the returns. Its fields are its whole state, and survive JSON exactly.
type Optimizer struct {
	Search     gaussian.Normal `json:"search"`
	Limits     more.Limits     `json:"limits"`
	Population int             `json:"population"` // samples from each Ask
	Plain      bool            `json:"plain"`      // skip the projection, as the original method does
}

// New returns projected REPS that starts from search, with a KL limit of 0.5,
// an entropy step of 0.1, and 15 samples for each dimension.
func New(search gaussian.Normal) *Optimizer {
	return &Optimizer{Search: search, Limits: more.Limits{KL: 0.5, EntropyStep: 0.1}, Population: 15 * search.Dim()}
}

// Distribution returns the current search distribution.
func (o *Optimizer) Distribution() gaussian.Normal { return o.Search }

// Ask draws Population samples, and leaves the optimiser as it is.
func (o *Optimizer) Ask(rng *rand.Rand) [][]float64 { return white.Draw(o.Search, o.Population, rng) }

// Tell updates the search distribution from its own samples. Equal returns, or
// an error, leave it unchanged.
func (o *Optimizer) Tell(samples [][]float64, returns []float64) error {
	old, d := o.Search, o.Search.Dim()
	if err := errors.Join(check.Limits(o.Limits.KL, o.Limits.EntropyStep), check.Scored(samples, returns, d)); err != nil {
		return err
	}
	weights, _, err := Weights(returns, o.Limits.KL)
	if err != nil || floats.Min(returns) == floats.Max(returns) {
		return err
	}
	step, err := fit(white.Samples(old, samples), weights)
	if err == nil && !o.Plain {
		standard := white.Standard(d)
		step, err = project.Normal(step, standard, project.Limits{KL: o.Limits.KL, Entropy: standard.Entropy() - o.Limits.EntropyStep})
	}
	if err == nil {
		step, err = white.Restore(old, step)
	}
	if err != nil {
		return fmt.Errorf("fitting the next search distribution: %w", err)
	}
	o.Search = step
	return nil
}

// Weights returns softmax(returns/eta) for the least temperature eta at which
// the KL divergence from equal weights is at most kl. If the limit allows all
// weight to go to the best returns, eta is zero.
func Weights(returns []float64, kl float64) (weights []float64, eta float64, err error) {
	if len(returns) == 0 || !gaussian.Finite(returns...) {
		return nil, 0, errors.New("the returns must be finite, and at least one")
	}
	if err := check.Limits(kl, 0); err != nil {
		return nil, 0, err
	}
	// Halves cannot overflow when subtracted.
	best := floats.Max(returns) / 2
	halfRange := best - floats.Min(returns)/2
	weights = make([]float64, len(returns))
	slack := func(temperature float64) float64 {
		for i, value := range returns {
			weights[i] = 1
			if value/2 < best {
				weights[i] = math.Exp((value/2 - best) / halfRange / temperature)
			}
		}
		floats.Scale(1/floats.Sum(weights), weights)
		return kl - (math.Log(float64(len(weights))) - stat.Entropy(weights))
	}
	if slack(0) >= 0 {
		return weights, 0, nil
	}
	// The bracket reaches far down, so that one huge penalty does not flatten the other returns.
	temperature := root.Smallest(-700, 30, slack)
	slack(temperature)
	return weights, temperature * halfRange * 2, nil
}

// fit returns the weighted maximum-likelihood Gaussian of whitened samples.
func fit(samples [][]float64, weights []float64) (gaussian.Normal, error) {
	d := len(samples[0])
	mean := make([]float64, d)
	for i, sample := range samples {
		floats.AddScaled(mean, weights[i], sample)
	}
	centred := mat.NewDense(len(samples), d, nil)
	for i, sample := range samples {
		floats.Scale(math.Sqrt(weights[i]), floats.SubTo(centred.RawRowView(i), sample, mean))
	}
	var s mat.SymDense
	s.SymOuterK(1, centred.T())
	for i := range d {
		s.SetSym(i, i, s.At(i, i)+jitter)
	}
	cov, err := gaussian.NewCovariance(&s)
	return gaussian.Normal{Mean: mean, Cov: cov}, err
}
