// Package trained is a policy as `brink train` writes it: one versioned JSON
// document, whatever the method, that turns observations into actions.
// brink.Policy in the Python package reads the same document and acts the same.
package trained

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"

	"github.com/brink-rl/brink/pkg/policy/experts"
	"github.com/brink-rl/brink/pkg/policy/gaussian"
	"github.com/brink-rl/brink/pkg/policy/internal/logit"
	"github.com/brink-rl/brink/pkg/policy/moto"
	"github.com/brink-rl/brink/pkg/policy/network"
)

// The format that this package reads and writes.
const (
	Format  = "brink-policy"
	Version = 1
)

// A Policy has exactly one of Network, Experts and Steps, which gives its output
// for an observation. Its methods change nothing, so goroutines may share it.
type Policy struct {
	Format      string      `json:"format"`
	Version     int         `json:"version"`
	Environment Environment `json:"environment"`

	Network *network.Network  `json:"network,omitempty"`
	Experts *experts.Mixture  `json:"experts,omitempty"`
	Steps   []moto.Controller `json:"steps,omitempty"`

	// Cov is that of the noise on the output of Network or Experts. A network
	// with discrete actions has none: its output is a soft-max policy's logits.
	Cov *gaussian.Covariance `json:"cholesky,omitempty"`
}

// Parse reads a policy file's contents.
func Parse(data []byte) (*Policy, error) {
	var header struct {
		Format  string
		Version int
	}
	if err := json.Unmarshal(data, &header); err != nil {
		return nil, fmt.Errorf("not a Brink policy: %w", err)
	}
	if header.Format != Format {
		return nil, fmt.Errorf("not a Brink policy: its format is %.40q, not %q", header.Format, Format)
	}
	if header.Version != Version {
		return nil, fmt.Errorf("the policy has format version %d, and this program reads version %d", header.Version, Version)
	}
	p := &Policy{}
	err := json.Unmarshal(data, p)
	if err == nil {
		err = p.Check()
	}
	if err != nil {
		return nil, fmt.Errorf("the policy is damaged: %w", err)
	}
	return p, nil
}

// Check reports whether the policy's parts fit each other and its environment.
func (p *Policy) Check() error {
	if err := p.Environment.Check(); err != nil {
		return err
	}
	inputs, outputs, err := p.sizes()
	if err != nil {
		return err
	}
	if want := p.Environment; inputs != want.Observation.Size || outputs != want.Action.Outputs() {
		return fmt.Errorf("it maps %d numbers to %d, but its environment needs %d to %d", inputs, outputs, want.Observation.Size, want.Action.Outputs())
	}
	if p.Steps == nil && !p.IsSoftmax() && (p.Cov == nil || p.Cov.Dim() != outputs) {
		return fmt.Errorf(`it needs a "cholesky" of %d rows`, outputs)
	}
	return nil
}

func (p *Policy) sizes() (inputs, outputs int, err error) {
	switch {
	case p.Network != nil && p.Experts == nil && p.Steps == nil:
		return p.Network.Inputs(), p.Network.Outputs(), nil
	case p.Experts != nil && p.Network == nil && p.Steps == nil:
		if err := p.Experts.Check(); err != nil {
			return 0, 0, err
		}
		return len(p.Experts.Metric), len(p.Experts.Actions[0]), nil
	case p.Steps != nil && p.Network == nil && p.Experts == nil:
		controllers := moto.Policy{Steps: p.Steps}
		if err := controllers.Validate(); err != nil {
			return 0, 0, err
		}
		inputs, outputs = controllers.Dims()
		return inputs, outputs, nil
	}
	return 0, 0, errors.New(`it needs exactly one of "network", "experts" and "steps"`)
}

// IsSoftmax reports whether the policy's output is logits.
func (p *Policy) IsSoftmax() bool { return p.Network != nil && p.Environment.Action.Type == Discrete }

// Act returns the action for an observation: the most likely one if rng is nil,
// and otherwise one drawn as in training. A discrete action is one number.
//
// step counts from 0 in each episode. Only a policy with Steps uses it, and
// keeps to its last controller past the last of them.
func (p *Policy) Act(observation []float64, step int, rng *rand.Rand) ([]float64, error) {
	if size := p.Environment.Observation.Size; len(observation) != size {
		return nil, fmt.Errorf("the observation has %d numbers, but the policy takes %d", len(observation), size)
	}
	if !gaussian.Finite(observation...) {
		return nil, errors.New("the observation is not finite")
	}
	if step < 0 {
		return nil, fmt.Errorf("the step is %d; steps count from 0", step)
	}
	_, action := p.Draw(observation, step, rng)
	return action, nil
}

// Draw is Act for an observation known to be valid. It also returns the choice
// as training needs it: the output with its noise and before clipping, or a
// soft-max action's index.
func (p *Policy) Draw(observation []float64, step int, rng *rand.Rand) (choice, action []float64) {
	space := p.Environment.Action
	if p.IsSoftmax() {
		logits := p.Network.Apply(observation)
		for a := range logits {
			if rng != nil { // the greatest logit after Gumbel noise is a soft-max draw
				logits[a] -= math.Log(rng.ExpFloat64())
			}
		}
		action = space.Decode(logits)
		return []float64{action[0] - float64(space.Start)}, action
	}
	output := p.output(observation, step)
	if choice = output.Mean; rng != nil {
		choice = output.Sample(nil, rng)
	}
	return choice, space.Decode(choice)
}

func (p *Policy) output(observation []float64, step int) gaussian.Normal {
	switch {
	case p.Network != nil:
		return gaussian.Normal{Mean: p.Network.Apply(observation), Cov: *p.Cov}
	case p.Experts != nil:
		return gaussian.Normal{Mean: p.Experts.Mean(observation), Cov: *p.Cov}
	}
	return p.Steps[min(step, len(p.Steps)-1)].At(observation)
}

// Probabilities returns the chance of each action for a valid observation, or
// nil unless the policy is soft-max.
func (p *Policy) Probabilities(observation []float64) []float64 {
	if !p.IsSoftmax() {
		return nil
	}
	return logit.ToProbabilities(p.Network.Apply(observation))
}

// Rules returns a mixture of experts' rules, those with most of the states
// first, with their actions in the environment's units. A box action may be out
// of bounds, since only the blend is clipped. Other policies have no rules.
func (p *Policy) Rules(states [][]float64) []experts.Rule {
	if p.Experts == nil {
		return nil
	}
	rules, space := p.Experts.Rules(states), p.Environment.Action
	for i, rule := range rules {
		if space.Type == Discrete {
			rules[i].Action = space.Decode(rule.Action)
		} else {
			rules[i].Action = space.Unscale(rule.Action)
		}
	}
	return rules
}
