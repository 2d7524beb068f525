// Package bounds says how much better one policy is than another on a finite
// Markov decision process, from the old policy's values alone: the
// performance-difference identity, the bounds on its remainder that conservative
// policy iteration and its successors use, and the safe mixture step.
//
// The bounds are loose, and on an estimated MDP they describe only that model.
package bounds

import (
	"errors"
	"fmt"

	"gonum.org/v1/gonum/floats"

	"github.com/brink-rl/brink/pkg/policy/internal/check"
)

// An Outcome is one possible next state.
type Outcome struct {
	State       int
	Probability float64
}

// An MDP is a finite, discounted Markov decision process.
type MDP struct {
	// Next lists the outcomes by state, then action. Probability that a list
	// leaves out ends the episode, so an empty list is a terminal action.
	Next     [][][]Outcome
	Reward   [][]float64 // the expected reward by state, then action
	Start    []float64   // the distribution of the first state
	Discount float64     // in [0, 1)
}

// A Policy holds action probabilities by state, then action.
type Policy = [][]float64

// validate also reports whether an episode can end.
func (m MDP) validate() (ends bool, err error) {
	states := len(m.Reward)
	if states == 0 || len(m.Next) != states {
		return false, errors.New("the MDP needs rewards and outcomes for the same states, at least one")
	}
	if len(m.Start) != states || !check.Distribution(m.Start) {
		return false, fmt.Errorf("the start distribution needs %d probabilities that sum to 1", states)
	}
	for s, actions := range m.Next {
		if len(actions) != len(m.Reward[0]) {
			return false, fmt.Errorf("state %d has outcomes for %d actions, want %d", s, len(actions), len(m.Reward[0]))
		}
		for a, outcomes := range actions {
			total := 0.0
			for _, o := range outcomes {
				if o.State < 0 || o.State >= states || !(o.Probability >= 0) {
					return false, fmt.Errorf("state %d, action %d: invalid outcome %+v", s, a, o)
				}
				total += o.Probability
			}
			if total > 1+check.Tolerance {
				return false, fmt.Errorf("state %d, action %d: the outcomes' probabilities sum to %v", s, a, total)
			}
			ends = ends || total < 1-1e-12
		}
	}
	return ends, check.Table("rewards", m.Reward, states, len(m.Reward[0]))
}

func (m MDP) checkPolicy(p Policy) error {
	return check.Policy("policy", p, len(m.Reward), len(m.Reward[0]))
}

// lookAhead returns the Q-function for the given values of the next state.
func (m MDP) lookAhead(values []float64, discount float64) [][]float64 {
	q := make([][]float64, len(m.Reward))
	for s := range q {
		q[s] = make([]float64, len(m.Reward[s]))
		for a, outcomes := range m.Next[s] {
			q[s][a] = m.Reward[s][a] + discount*expect(outcomes, values)
		}
	}
	return q
}

// average returns each state's mean of table under p.
func average(p Policy, table [][]float64) []float64 {
	means := make([]float64, len(p))
	for s := range p {
		means[s] = floats.Dot(p[s], table[s])
	}
	return means
}

// An Evaluation holds what one policy achieves on an MDP. It refers to both,
// and neither may change while it is in use.
type Evaluation struct {
	Return    float64     // the expected discounted return from the start distribution
	Value     []float64   // by state
	Q         [][]float64 // by state, then action
	Occupancy []float64   // discounted visits; sums to 1/(1-Discount) unless episodes end

	mdp    MDP
	policy Policy
	ends   bool
}

// Evaluate solves for a policy's values and occupancy.
func Evaluate(m MDP, policy Policy) (*Evaluation, error) {
	ends, err := m.validate()
	if err != nil {
		return nil, err
	}
	if !(0 <= m.Discount && m.Discount < 1) {
		return nil, fmt.Errorf("the discount is %v; it must be at least 0 and below 1", m.Discount)
	}
	if err := m.checkPolicy(policy); err != nil {
		return nil, err
	}
	e := &Evaluation{mdp: m, policy: policy, ends: ends}
	chain := m.chain(policy)
	if e.Value, err = chain.solve(m.Discount, average(policy, m.Reward)); err != nil {
		return nil, err
	}
	if e.Occupancy, err = chain.transpose().solve(m.Discount, m.Start); err != nil {
		return nil, err
	}
	e.Q = m.lookAhead(e.Value, m.Discount)
	e.Return = floats.Dot(m.Start, e.Value)
	return e, nil
}
