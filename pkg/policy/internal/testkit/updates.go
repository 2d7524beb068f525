package testkit

import (
	"math"
	"math/rand/v2"
	"testing"

	"gonum.org/v1/gonum/floats"

	"github.com/brink-rl/brink/pkg/policy/project"
	"github.com/brink-rl/brink/pkg/policy/rollout"
)

// Jitter adds Gaussian noise to values.
func Jitter(rng *rand.Rand, values []float64, deviation float64) {
	for i := range values {
		values[i] += deviation * rng.NormFloat64()
	}
}

// CheckGradient compares a gradient with central differences of f, which reads parameters.
func CheckGradient(t *testing.T, name string, gradient, parameters []float64, f func() float64) {
	t.Helper()
	const h = 1e-6
	for i, value := range parameters {
		parameters[i] = value + h
		above := f()
		parameters[i] = value - h
		numeric := (above - f()) / (2 * h)
		parameters[i] = value
		if !(math.Abs(numeric-gradient[i]) <= 1e-6*max(1, math.Abs(numeric))) {
			t.Fatalf("%s: entry %d of the gradient is %v; by differences it is %v", name, i, gradient[i], numeric)
		}
	}
}

// CheckLimits fails unless the KL and entropy that a test measured for itself
// are within an update's limits, and are those that the update reported.
func CheckLimits(t *testing.T, limits project.Limits, measured, reported [2]float64) {
	t.Helper()
	within := measured[0] <= limits.KL+1e-9 && measured[1] >= limits.Entropy-1e-9
	if !within || !floats.EqualApprox(measured[:], reported[:], 1e-9) {
		t.Fatalf("the KL and entropy are %v, reported as %v, under the limits %+v", measured, reported, limits)
	}
}

// Bandit returns a batch of one-step episodes from random states of two
// features, and their mean reward.
func Bandit(rng *rand.Rand, steps int, play func(state []float64) (action []float64, reward float64)) (rollout.Batch, float64) {
	batch, mean := rollout.Batch{States: Normals(rng, steps, 2)}, 0.0
	for _, state := range batch.States {
		action, reward := play(state)
		batch.Actions, batch.Advantages = append(batch.Actions, action), append(batch.Advantages, reward)
		mean += reward / float64(steps)
	}
	for i := range batch.Advantages {
		batch.Advantages[i] -= mean
	}
	return batch, mean
}
