// Package papi improves a policy by ascending its expected advantage through a
// projection, so that every update obeys a KL limit and an entropy floor.
//
// The optimiser moves an unconstrained proposal. The objective is that of the
// projected proposal, mean(A * p(a|s) / q(a|s)) for the old policy q, and its
// gradient includes the projection's own. The update ends by projecting on the
// whole batch, which is what makes the limits hold.
//
// The method is that of "Projections for Approximate Policy Iteration
// Algorithms" (Akrour, Pajarinen, Neumann, Peters).
package papi

import (
	"fmt"
	"math"

	"github.com/brink-rl/brink/pkg/policy/gaussian"
	"github.com/brink-rl/brink/pkg/policy/project"
)

// Options say how far one update may go and how it gets there.
type Options struct {
	KL        float64 // the limit, in nats, averaged over the batch
	Epochs    int
	Minibatch int
	Rate      float64 // Adam's, for the parameters of the mean or the logits
	CovRate   float64 // Adam's, for the covariance's
}

// Defaults returns options for a neural policy on batches of a few thousand steps.
func Defaults() Options {
	return Options{KL: 0.015, Epochs: 6, Minibatch: 128, Rate: 0.001, CovRate: 0.001}
}

// Check reports whether every option is positive and finite.
func (o Options) Check() error {
	if !gaussian.Finite(o.KL, o.Rate, o.CovRate) || min(o.KL, o.Rate, o.CovRate) <= 0 || min(o.Epochs, o.Minibatch) <= 0 {
		return fmt.Errorf("every option must be positive and finite: %+v", o)
	}
	return nil
}

// A Report holds what an update did, measured on the whole batch from the policy that it returned.
type Report struct {
	Limits      project.Limits
	KL, Entropy float64
}

// A Floor is a schedule for the entropy floor. There is none until the entropy
// first falls to Level; from there on, it drops by Step at each update.
type Floor struct {
	Level   float64 `json:"level"`
	Step    float64 `json:"step"`
	Reached bool    `json:"reached"`
}

// GaussianFloor returns the schedule that starts once each dimension has lost
// half the entropy of a unit Gaussian. For a policy that starts at unit
// variance that is half its entropy; for any other it is the same narrowing,
// whatever the actions' units.
func GaussianFloor(start gaussian.Covariance, step float64) Floor {
	return Floor{Level: start.Entropy() - float64(start.Dim())*math.Log(2*math.Pi*math.E)/4, Step: step}
}

// SoftmaxFloor returns the schedule that starts at half the uniform policy's entropy.
func SoftmaxFloor(actions int, step float64) Floor {
	return Floor{Level: math.Log(float64(actions)) / 2, Step: step}
}

// Next returns the floor for an update of a policy with this entropy, which it
// never exceeds, and moves the schedule on.
func (f *Floor) Next(entropy float64) float64 {
	if f.Reached = f.Reached || entropy <= f.Level; !f.Reached {
		return math.Inf(-1)
	}
	f.Level -= f.Step
	return min(f.Level, entropy)
}
