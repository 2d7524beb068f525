package bounds

import (
	"math"

	"gonum.org/v1/gonum/floats"
)

// A Rule chooses the bound behind a safe step.
type Rule int

const (
	// USPI is the rule of Safe Policy Iteration (Pirotta and others). It never
	// guarantees less than CPI.
	USPI Rule = iota
	// CPI is the rule of conservative policy iteration (Kakade and Langford).
	CPI
)

// A Mixture is Alpha times a target policy plus 1-Alpha times the evaluated one.
type Mixture struct {
	Policy Policy
	Alpha  float64
	Gain   float64 // the least that the return gains on the MDP; never negative
}

// Greedy returns the policy that takes the first action of highest Q in each state.
func (e *Evaluation) Greedy() Policy {
	greedy := make(Policy, len(e.Q))
	for s, q := range e.Q {
		greedy[s] = make([]float64, len(q))
		greedy[s][floats.MaxIdx(q)] = 1
	}
	return greedy
}

// SafeStep mixes in the share of target that has the highest guaranteed gain.
// The classic target is Greedy, but any policy will do, such as one that is
// greedy only among well-observed actions. One with no advantage gets no share.
func (e *Evaluation) SafeStep(target Policy, rule Rule) (Mixture, error) {
	c, err := e.Compare(target)
	if err != nil {
		return Mixture{}, err
	}
	// A share alpha gains at least alpha*Surrogate - alpha^2*penalty.
	penalty := c.USPI * c.Span / 2
	if rule == CPI {
		penalty = e.amplification() * floats.Norm(c.Advantage, math.Inf(1))
	}
	m := Mixture{Policy: make(Policy, len(target))}
	if c.Surrogate > 0 {
		m.Alpha = min(1, c.Surrogate/(2*penalty))
		m.Gain = m.Alpha * (c.Surrogate - m.Alpha*penalty)
	}
	for s, old := range e.policy {
		m.Policy[s] = floats.ScaleTo(make([]float64, len(old)), 1-m.Alpha, old)
		floats.AddScaled(m.Policy[s], m.Alpha, target[s])
	}
	return m, nil
}
