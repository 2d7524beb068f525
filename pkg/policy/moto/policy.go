package moto

import (
	"errors"
	"fmt"
	"math/rand/v2"

	"gonum.org/v1/gonum/floats"

	"github.com/brink-rl/brink/pkg/policy/gaussian"
	"github.com/brink-rl/brink/pkg/policy/internal/check"
	"github.com/brink-rl/brink/pkg/policy/rollout"
)

// A Controller is the policy of one time step, N(Gain*state + Offset, Cov).
// Nothing in this package changes one, so policies may share them.
type Controller struct {
	Gain   [][]float64         `json:"gain"` // a row for each action dimension
	Offset []float64           `json:"offset"`
	Cov    gaussian.Covariance `json:"cholesky"`
}

// At returns the distribution of the action in a state.
func (c Controller) At(state []float64) gaussian.Normal {
	mean := make([]float64, len(c.Offset))
	for i, row := range c.Gain {
		mean[i] = floats.Dot(row, state) + c.Offset[i]
	}
	return gaussian.Normal{Mean: mean, Cov: c.Cov}
}

// A Policy has a controller for each time step up to its horizon.
type Policy struct {
	Steps []Controller `json:"steps"`
}

// New returns the policy that draws every action from N(0, deviation^2 I).
func New(horizon, stateDim, actionDim int, deviation float64) (Policy, error) {
	if min(horizon, stateDim, actionDim) < 1 {
		return Policy{}, errors.New("the horizon and the dimensions of states and actions must be at least 1")
	}
	noise, err := gaussian.Isotropic(make([]float64, actionDim), deviation)
	if err != nil {
		return Policy{}, err
	}
	policy := Policy{Steps: make([]Controller, horizon)}
	for t := range policy.Steps {
		gain := make([][]float64, actionDim)
		for i := range gain {
			gain[i] = make([]float64, stateDim)
		}
		policy.Steps[t] = Controller{Gain: gain, Offset: make([]float64, actionDim), Cov: noise.Cov}
	}
	return policy, nil
}

// Sample draws the action for a state at step t, which counts from zero.
func (p Policy) Sample(t int, state []float64, rng *rand.Rand) []float64 {
	return p.Steps[t].At(state).Sample(nil, rng)
}

// Dims returns the dimensions of a valid policy's states and actions.
func (p Policy) Dims() (stateDim, actionDim int) {
	return len(p.Steps[0].Gain[0]), len(p.Steps[0].Gain)
}

// Validate checks a policy that was read from a file or built by hand.
func (p Policy) Validate() error {
	if len(p.Steps) == 0 || len(p.Steps[0].Gain) == 0 || len(p.Steps[0].Gain[0]) == 0 {
		return errors.New("the policy is empty")
	}
	stateDim, actionDim := p.Dims()
	for t, c := range p.Steps {
		_, err := gaussian.New(c.Offset, c.Cov)
		err = errors.Join(err, check.Table("gain", c.Gain, actionDim, stateDim), check.Table("offset", [][]float64{c.Offset}, 1, actionDim))
		if err != nil {
			return fmt.Errorf("step %d of the policy: %w", t, err)
		}
	}
	return nil
}

// checkRollout checks that the policy could have made an episode.
func (p Policy) checkRollout(e rollout.Episode) error {
	n := len(e.Rewards)
	if n == 0 || n > len(p.Steps) || !gaussian.Finite(e.Rewards...) {
		return fmt.Errorf("it needs 1 to %d rewards, all finite", len(p.Steps))
	}
	stateDim, actionDim := p.Dims()
	return errors.Join(check.Table("states", e.States, n+1, stateDim), check.Table("actions", e.Actions, n, actionDim))
}
