// Package moto implements Model-Free Trajectory-based Policy Optimization
// (Akrour, Abdolmaleki, Abdulsamad, Peters and Neumann): a linear-Gaussian
// controller for each time step, improved backwards in time against a quadratic
// Q-function, by MORE's step under an expected KL limit and an entropy floor.
package moto

import (
	"fmt"

	"github.com/brink-rl/brink/pkg/policy/internal/check"
	"github.com/brink-rl/brink/pkg/policy/more"
	"github.com/brink-rl/brink/pkg/policy/quadratic"
	"github.com/brink-rl/brink/pkg/policy/rollout"
)

// Options are the settings of an update. Start from Defaults.
type Options struct {
	more.Limits // for each time step

	// Pool fits each step on the transitions of all steps, by importance
	// weights. It needs fewer rollouts and more time, and is right only if the
	// dynamics do not depend on time.
	Pool bool `json:"pool"`

	// Reward recomputes a pooled transition's reward as if it were at step t.
	// It is needed only where rewards depend on time.
	Reward func(t int, state, action []float64) float64 `json:"-"`
}

// Defaults returns a KL limit of 0.1 and an entropy step of 0.05, without pooling.
func Defaults() Options {
	return Options{Limits: more.Limits{KL: 0.1, EntropyStep: 0.05}}
}

// Rollouts returns how many rollouts to collect for an update: 100, and at
// least twice as many as the Q-function has coefficients.
func Rollouts(stateDim, actionDim int) int {
	return max(100, 2*quadratic.Coefficients(stateDim+actionDim))
}

// LeastRollouts returns the fewest transitions on which a step is fitted.
func LeastRollouts(stateDim, actionDim int) int {
	return 3 * quadratic.Coefficients(stateDim+actionDim) / 2
}

// A Report describes an update, by time step.
type Report struct {
	KL      []float64 // KL(new||old), averaged over the rollouts' states
	Entropy []float64 // of the new controller
	Updated int       // how many steps had enough transitions to be updated
}

// Update returns a better policy, given rollouts of old. One that is shorter
// than the horizon earns nothing afterwards. A step that too few rollouts reach
// keeps its controller.
func Update(old Policy, rollouts []rollout.Episode, options Options) (Policy, Report, error) {
	if err := validate(old, rollouts, options); err != nil {
		return Policy{}, Report{}, err
	}
	batchAt := func(t int, next *qFunction) batch { return ownBatch(rollouts, t, next) }
	if options.Pool {
		pool, err := newPool(old, rollouts, options.Reward)
		if err != nil {
			return Policy{}, Report{}, err
		}
		batchAt = pool.batch
	}

	horizon := len(old.Steps)
	policy := Policy{Steps: make([]Controller, horizon)}
	report := Report{KL: make([]float64, horizon), Entropy: make([]float64, horizon)}
	var next *qFunction // of step t+1; nil if that step has none
	for t := horizon - 1; t >= 0; t-- {
		batch, visited := batchAt(t, next), statesAt(rollouts, t)
		policy.Steps[t], next = old.Steps[t], nil
		if len(visited) > 0 && len(batch.targets) >= LeastRollouts(old.Dims()) {
			var err error
			if next, err = fitQ(old.Steps[t], visited, batch); err == nil {
				policy.Steps[t], err = next.improve(options.Limits)
			}
			if err != nil {
				return Policy{}, Report{}, fmt.Errorf("step %d: %w", t, err)
			}
			report.Updated++
		}
		report.Entropy[t] = policy.Steps[t].Cov.Entropy()
		for _, state := range visited {
			report.KL[t] += policy.Steps[t].At(state).KL(old.Steps[t].At(state)) / float64(len(visited))
		}
	}
	if report.Updated == 0 {
		return Policy{}, Report{}, fmt.Errorf("%d rollouts are too few to fit a Q-function: collect at least %d", len(rollouts), LeastRollouts(old.Dims()))
	}
	return policy, report, nil
}

func validate(old Policy, rollouts []rollout.Episode, options Options) error {
	if err := old.Validate(); err != nil {
		return err
	}
	if len(rollouts) == 0 {
		return fmt.Errorf("no rollouts: collect at least %d", LeastRollouts(old.Dims()))
	}
	for i, r := range rollouts {
		if err := old.checkRollout(r); err != nil {
			return fmt.Errorf("rollout %d: %w", i, err)
		}
	}
	return check.Limits(options.KL, options.EntropyStep)
}

func statesAt(rollouts []rollout.Episode, t int) (states [][]float64) {
	for _, r := range rollouts {
		if t < len(r.Rewards) {
			states = append(states, r.States[t])
		}
	}
	return states
}

// A batch is the data for one step's regression.
type batch struct {
	states, actions [][]float64
	targets         []float64 // the reward plus the value of the next state
	weights         []float64 // nil if they are equal
}

func (b *batch) add(state, action []float64, target float64) {
	b.states, b.actions, b.targets = append(b.states, state), append(b.actions, action), append(b.targets, target)
}

// ownBatch gives step t its own transitions.
func ownBatch(rollouts []rollout.Episode, t int, next *qFunction) (b batch) {
	for _, r := range rollouts {
		if t >= len(r.Rewards) {
			continue
		}
		target := r.Rewards[t]
		if next != nil && t+1 < len(r.Rewards) {
			target += next.value(r.States[t+1])
		} else {
			// With no model of the next step, the rest of the rollout stands in for it.
			for _, reward := range r.Rewards[t+1:] {
				target += reward
			}
		}
		b.add(r.States[t], r.Actions[t], target)
	}
	return b
}
