package more

import (
	"errors"
	"fmt"
	"math"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"

	"github.com/brink-rl/brink/pkg/policy/gaussian"
	"github.com/brink-rl/brink/pkg/policy/internal/check"
	"github.com/brink-rl/brink/pkg/policy/internal/root"
)

// A DiscreteSolution is the policy softmax((Eta*log(old) + Q) / (Eta+Omega)).
type DiscreteSolution struct {
	Policy      [][]float64 // by state, then action
	Eta, Omega  float64     // in the units of Q; Eta is positive
	KL, Entropy float64     // weighted means over the states
}

// Discrete returns the policy over finitely many actions that has the highest
// expected q, with an expected KL(new||old) of at most kl and an expected
// entropy of at least floor. old and q are indexed by state, then action.
//
// Expectations use the states' weights, which need not sum to 1; nil weighs
// them equally. The limits say nothing about a state of weight zero. An action
// that old never takes stays impossible.
//
// A floor of zero never binds. Only then, and with old's exact Q-function, is
// it certain that no state's value falls. The floor may not exceed old's entropy.
func Discrete(old, q [][]float64, weights []float64, kl, floor float64) (DiscreteSolution, error) {
	if err := check.Limits(kl, 0); err != nil {
		return DiscreteSolution{}, err
	}
	table, err := newTable(old, q, weights)
	if err != nil {
		return DiscreteSolution{}, err
	}
	if !(floor <= table.oldEntropy+1e-9) {
		return DiscreteSolution{}, fmt.Errorf("the entropy floor %v is above the old policy's entropy, %v", floor, table.oldEntropy)
	}
	floor = min(floor, table.oldEntropy)

	omegaFor := func(eta float64) float64 {
		if floor <= 0 || table.at(eta, 0).Entropy >= floor {
			return 0
		}
		unit := 1 + eta
		return unit * root.Smallest(-30, 30, func(omega float64) float64 {
			return table.at(eta, unit*omega).Entropy - floor
		})
	}
	eta := root.Smallest(-30, 30, func(eta float64) float64 {
		return kl - table.at(eta, omegaFor(eta)).KL
	})
	return table.at(eta, omegaFor(eta)), nil
}

// A table is the discrete problem, with Q shifted and scaled into [-1, 0].
type table struct {
	logOld, advantage [][]float64 // logOld is -Inf for an impossible action
	shares            []float64
	scale             float64
	oldEntropy        float64
	policy            [][]float64 // overwritten by each call of at
	logits            []float64
}

func newTable(old, q [][]float64, weights []float64) (*table, error) {
	if len(old) == 0 {
		return nil, errors.New("the old policy has no states")
	}
	states, actions := len(old), len(old[0])
	shares, err := check.Shares(weights, states)
	err = errors.Join(err, check.Policy("old policy", old, states, actions), check.Table("Q", q, states, actions))
	if err != nil {
		return nil, err
	}
	t := &table{shares: shares, logits: make([]float64, actions)}
	for s := range old {
		logOld, advantage := make([]float64, actions), make([]float64, actions)
		best, total := math.Inf(-1), floats.Sum(old[s])
		for a, p := range old[s] {
			logOld[a] = math.Log(p / total)
			if p > 0 {
				best = max(best, q[s][a])
			}
		}
		for a, p := range old[s] {
			if p > 0 {
				advantage[a] = q[s][a] - best
				t.scale = max(t.scale, -advantage[a])
			}
		}
		t.logOld, t.advantage = append(t.logOld, logOld), append(t.advantage, advantage)
		t.policy = append(t.policy, make([]float64, actions))
		t.oldEntropy += shares[s] * stat.Entropy(old[s])
	}
	if !gaussian.Finite(t.scale) {
		return nil, errors.New("the differences between Q-values overflow")
	}
	if t.scale == 0 {
		t.scale = 1
	}
	for _, row := range t.advantage {
		for a := range row {
			row[a] /= t.scale
		}
	}
	return t, nil
}

// at evaluates the policy for multipliers in units of t.scale.
func (t *table) at(eta, omega float64) DiscreteSolution {
	solution := DiscreteSolution{Policy: t.policy, Eta: eta * t.scale, Omega: omega * t.scale}
	for s, policy := range t.policy {
		for a := range policy {
			t.logits[a] = (eta*t.logOld[s][a] + t.advantage[s][a]) / (eta + omega)
		}
		floats.AddConst(-floats.Max(t.logits), t.logits)
		for a, logit := range t.logits {
			policy[a] = math.Exp(logit)
		}
		total := floats.Sum(policy)
		logTotal := math.Log(total)
		for a := range policy {
			if policy[a] /= total; policy[a] > 0 {
				mass, logP := t.shares[s]*policy[a], t.logits[a]-logTotal
				solution.KL += mass * (logP - t.logOld[s][a])
				solution.Entropy -= mass * logP
			}
		}
	}
	return solution
}
