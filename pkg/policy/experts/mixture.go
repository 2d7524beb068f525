// Package experts is a policy that a person can read: a few rules of the form
// IF the state is like this observed state DO this action.
//
// Each rule has a share of every state, which falls with the distance from its
// prototype, and the policy's mean action is the rules' actions weighted by
// those shares. The share left over belongs to a default rule whose action is
// zero, so a state unlike every prototype gets no action rather than a guess.
//
// The method is that of "Continuous Action Reinforcement Learning from a
// Mixture of Interpretable Experts" (Akrour, Tateo, Peters).
package experts

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/brink-rl/brink/pkg/policy/gaussian"
	"github.com/brink-rl/brink/pkg/policy/similarity"
)

// A Mixture is a set of rules. Rule k is Prototypes[k], Weights[k] and Actions[k].
type Mixture struct {
	// Metric weighs each feature's squared difference in a distance. For the
	// plain distance at temperature tau, every entry is tau.
	Metric []float64 `json:"metric"`
	// Prototypes are observed states, in the features' own units.
	Prototypes [][]float64 `json:"prototypes"`
	// Weights are not negative. The default rule's weight is 1.
	Weights []float64   `json:"weights"`
	Actions [][]float64 `json:"actions"`
}

// Check reports whether the mixture is well formed, which its other methods assume.
func (m Mixture) Check() error {
	count := len(m.Prototypes)
	if count == 0 || len(m.Weights) != count || len(m.Actions) != count {
		return fmt.Errorf("there are %d prototypes, %d weights and %d actions; each rule needs one of each", count, len(m.Weights), len(m.Actions))
	}
	if both := slices.Concat(m.Metric, m.Weights); !gaussian.Finite(both...) || floats.Min(both) < 0 {
		return errors.New("the metric and the weights must be finite and not negative")
	}
	for k, prototype := range m.Prototypes {
		if len(prototype) != len(m.Metric) || !gaussian.Finite(prototype...) {
			return fmt.Errorf("prototype %d is not %d finite numbers", k, len(m.Metric))
		}
		if len(m.Actions[k]) != len(m.Actions[0]) || len(m.Actions[k]) == 0 || !gaussian.Finite(m.Actions[k]...) {
			return fmt.Errorf("action %d is empty, not finite, or not as long as the first", k)
		}
	}
	return nil
}

// distance returns the weighted squared distance between two states.
func (m Mixture) distance(a, b []float64) float64 {
	return similarity.Model{Weights: m.Metric}.Distance(a, b)
}

// Similarity returns how alike two states are: 1 if equal, and towards 0 far apart.
func (m Mixture) Similarity(a, b []float64) float64 {
	return math.Exp(-m.distance(a, b))
}

// Memberships writes each rule's share of a state into shares, which has an
// entry for each rule, and returns the default rule's share. They sum to 1.
func (m Mixture) Memberships(shares, state []float64) (rest float64) {
	for k, prototype := range m.Prototypes {
		shares[k] = m.Weights[k] * m.Similarity(state, prototype)
	}
	rest = 1 / (1 + floats.Sum(shares))
	floats.Scale(rest, shares)
	return rest
}

// Mean returns the mixture's action in a state.
func (m Mixture) Mean(state []float64) []float64 {
	shares := make([]float64, len(m.Prototypes))
	m.Memberships(shares, state)
	mean := make([]float64, len(m.Actions[0]))
	for k, share := range shares {
		floats.AddScaled(mean, share, m.Actions[k])
	}
	return mean
}

// clone returns a mixture whose rules can be replaced without changing m. The
// two share their vectors, which nothing in this package writes to.
func (m Mixture) clone() Mixture {
	return Mixture{m.Metric, slices.Clone(m.Prototypes), slices.Clone(m.Weights), slices.Clone(m.Actions)}
}
