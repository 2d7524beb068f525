// Package critic estimates how much better each action turned out than the
// policy's usual one, by generalised advantage estimation (Schulman et al.) on
// a learned value function.
package critic

import (
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"

	"github.com/brink-rl/brink/pkg/policy/adam"
	"github.com/brink-rl/brink/pkg/policy/network"
	"github.com/brink-rl/brink/pkg/policy/rollout"
)

// Options say how advantages are estimated and the value function is fitted.
type Options struct {
	Gamma     float64 // the discount
	Lambda    float64 // 0 trusts the value function after one step, 1 only at an episode's end
	Epochs    int
	Minibatch int
	Rate      float64 // Adam's, with values measured in standard deviations
}

// Defaults returns options that suit batches of a few thousand steps.
func Defaults() Options {
	return Options{Gamma: 0.99, Lambda: 0.95, Epochs: 4, Minibatch: 128, Rate: 0.002}
}

// A Critic is a value function: the lesser of two networks, which keeps a
// policy from chasing the errors of one.
type Critic struct {
	// Networks output values as they are, in the rewards' units.
	Networks [2]*network.Network `json:"networks"`
}

// New returns a critic that values every state at zero. seen tells it the
// features' scales.
func New(seen rollout.Moments, hidden []int, rng *rand.Rand) *Critic {
	c := &Critic{}
	for i := range c.Networks {
		c.Networks[i] = network.New(len(seen.Mean), hidden, 1, rng)
		c.Networks[i].SetInput(seen.Mean, seen.Scales())
	}
	return c
}

// Values returns the value of each state.
func (c *Critic) Values(states [][]float64) []float64 {
	values := c.Networks[0].ApplyAll(states).RawMatrix().Data
	for i, other := range c.Networks[1].ApplyAll(states).RawMatrix().Data {
		values[i] = min(values[i], other)
	}
	return values
}

// Assess returns the episodes' steps with standardised advantages, and then
// refits the critic to them. seen covers every state so far, these included.
func (c *Critic) Assess(episodes []rollout.Episode, seen rollout.Moments, options Options, rng *rand.Rand) rollout.Batch {
	var states [][]float64
	for _, e := range episodes {
		states = append(states, e.States...)
	}
	var advantages, targets []float64
	values := c.Values(states)
	for _, e := range episodes {
		own := Advantages(e, values[:len(e.States)], options.Gamma, options.Lambda)
		advantages = append(advantages, own...)
		targets = append(targets, values[:len(own)]...)
		values = values[len(e.States):]
	}
	floats.Add(targets, advantages)
	standardise(advantages)
	batch := rollout.NewBatch(episodes, advantages)

	mean, scale := standardise(targets)
	for _, net := range c.Networks {
		net.Standardise(seen.Mean, seen.Scales())
		// The best constant is known, and may be too many of Adam's steps away.
		level := stat.Mean(net.ApplyAll(batch.States).RawMatrix().Data, nil)
		net.Rescale(1/scale, -level/scale)
		fit(net, batch.States, targets, options, rng)
		net.Rescale(scale, mean)
	}
	return batch
}

// Advantages returns the advantage of each of an episode's steps, given the
// value of each of its states. The last state's value counts only if the
// episode was cut short there.
func Advantages(e rollout.Episode, values []float64, gamma, lambda float64) []float64 {
	advantages := make([]float64, len(e.Rewards))
	next, later := values[len(e.Rewards)], 0.0
	if e.Terminated {
		next = 0
	}
	for t, reward := range slices.Backward(e.Rewards) {
		advantages[t] = reward + gamma*next - values[t] + gamma*lambda*later
		next, later = values[t], advantages[t]
	}
	return advantages
}

// standardise gives values mean zero and, unless they are all equal, deviation one.
func standardise(values []float64) (mean, scale float64) {
	mean, scale = stat.PopMeanStdDev(values, nil)
	if !(scale > 1e-12*floats.Norm(values, math.Inf(1))) {
		scale = 1
	}
	floats.AddConst(-mean, values)
	floats.Scale(1/scale, values)
	return mean, scale
}

// fit lowers the network's squared error.
func fit(net *network.Network, states [][]float64, targets []float64, options Options, rng *rand.Rand) {
	pass, optimiser := net.NewPass(), adam.New(net.Parameters, options.Rate)
	for range options.Epochs {
		for rows := range rollout.Minibatches(len(states), options.Minibatch, rng) {
			residuals := pass.Forward(rollout.Pick(states, rows))
			for i, row := range rows {
				residuals.Set(i, 0, (targets[row]-residuals.At(i, 0))/float64(len(rows)))
			}
			optimiser.Ascend(pass.Backward(residuals))
		}
	}
}
