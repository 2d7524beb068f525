package bounds

import (
	"errors"
	"fmt"
	"math"

	"gonum.org/v1/gonum/floats"
)

// A HorizonBound compares two time-dependent policies by undiscounted return.
type HorizonBound struct {
	Return    float64 // of the old policy
	Surrogate float64 // the new policy's advantages, summed over the old one's states
	KL        float64 // the largest expected KL(new||old) of a step, which MOTO limits
	Guarantee float64 // the least that the new policy gains
}

// FiniteHorizon bounds the gain of p over old, each of which has a policy for
// every time step. It ignores the MDP's discount.
func FiniteHorizon(m MDP, p, old []Policy) (HorizonBound, error) {
	ends, err := m.validate()
	if err != nil {
		return HorizonBound{}, err
	}
	if len(p) != len(old) {
		return HorizonBound{}, fmt.Errorf("the policies have %d and %d steps", len(p), len(old))
	}
	advantages := make([][]float64, len(p))
	value := make([]float64, len(m.Start))
	for t := len(p) - 1; t >= 0; t-- {
		if err := errors.Join(m.checkPolicy(p[t]), m.checkPolicy(old[t])); err != nil {
			return HorizonBound{}, fmt.Errorf("step %d: %w", t, err)
		}
		q := m.lookAhead(value, 1)
		value, advantages[t] = average(old[t], q), average(p[t], q)
		floats.Sub(advantages[t], value)
	}

	bound := HorizonBound{Return: floats.Dot(m.Start, value)}
	states, exposure := m.Start, 0.0
	for t, advantage := range advantages {
		kl := 0.0
		for s, share := range states {
			if share > 0 {
				kl += share * divergence(p[t][s], old[t][s])
			}
		}
		bound.KL = max(bound.KL, kl)
		bound.Surrogate += floats.Dot(states, advantage)
		exposure += float64(t) * span(advantage, ends)
		states = m.chain(old[t]).transpose().times(states)
	}
	bound.Guarantee = bound.Surrogate
	if exposure > 0 {
		bound.Guarantee -= math.Sqrt(bound.KL/2) * exposure
	}
	return bound, nil
}
