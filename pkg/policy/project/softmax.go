package project

import (
	"errors"
	"fmt"
	"math"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"github.com/brink-rl/brink/pkg/policy/internal/check"
)

// MeanEntropy returns the average entropy of the rows of a matrix of probabilities.
func MeanEntropy(p *mat.Dense) float64 {
	states, _ := p.Dims()
	sum := 0.0
	for i := range states {
		sum += stat.Entropy(p.RawRowView(i))
	}
	return sum / float64(states)
}

// MeanKL returns the average KL(p||q) of the rows of two matrices of probabilities.
func MeanKL(p, q *mat.Dense) float64 {
	states, _ := p.Dims()
	sum := 0.0
	for i := range states {
		sum += stat.KullbackLeibler(p.RawRowView(i), q.RawRowView(i))
	}
	return sum / float64(states)
}

// A SoftmaxStep is a projected policy over discrete actions, with what Backward
// needs. It refers to the old policy's matrix, which must not change meanwhile.
type SoftmaxStep struct {
	// Probabilities has a row for each state and a column for each action.
	Probabilities *mat.Dense
	// EntropyEta is the share of the proposal in its blend with the uniform
	// policy, and KLEta the share of that blend in the result; the rest is the
	// old policy. Both are in [0, 1].
	EntropyEta, KLEta float64

	old      *mat.Dense
	possible *mat.Dense // the proposal, on the actions that old can take
	mass     []float64  // what the proposal gave those actions
	uniform  *mat.Dense // over the same actions
	spread   *mat.Dense // after the entropy step
	gap, kl  float64    // the denominators of the two etas
}

// Softmax projects a proposed policy over discrete actions into the limits
// around old. Each row holds one state's probabilities. The limits bind the
// averages over the rows; to bind every state, project one row at a time.
// An action to which old gives no probability stays impossible.
func Softmax(proposal, old *mat.Dense, limits Limits) (*SoftmaxStep, error) {
	if err := sameShape(old, proposal); err != nil {
		return nil, err
	}
	if err := errors.Join(checkProbabilities("proposed", proposal), checkProbabilities("old", old)); err != nil {
		return nil, err
	}
	if err := limits.check(MeanEntropy(old)); err != nil {
		return nil, err
	}
	s := &SoftmaxStep{EntropyEta: 1, KLEta: 1, old: old}
	if err := s.restrict(proposal); err != nil {
		return nil, err
	}
	// Entropy is concave and the KL convex, so each blend gains at least its share.
	most, entropy := MeanEntropy(s.uniform), MeanEntropy(s.possible)
	if s.gap = most - entropy; entropy < min(limits.Entropy, most) {
		s.EntropyEta = max(0, most-limits.Entropy) / s.gap
	}
	s.spread = Blend(s.EntropyEta, s.possible, s.uniform)
	if s.kl = MeanKL(s.spread, old); s.kl > limits.KL {
		s.KLEta = limits.KL / s.kl
	}
	s.Probabilities = Blend(s.KLEta, s.spread, old)
	return s, nil
}

func checkProbabilities(name string, p *mat.Dense) error {
	states, _ := p.Dims()
	for i := range states {
		if row := p.RawRowView(i); !check.Distribution(row) {
			return fmt.Errorf("row %d of the %s policy is %v; probabilities are not negative and sum to 1", i, name, row)
		}
	}
	return nil
}

func (s *SoftmaxStep) restrict(proposal *mat.Dense) error {
	states, actions := proposal.Dims()
	s.possible, s.uniform = mat.NewDense(states, actions, nil), mat.NewDense(states, actions, nil)
	s.mass = make([]float64, states)
	for i := range states {
		possible, uniform := s.possible.RawRowView(i), s.uniform.RawRowView(i)
		for a, q := range s.old.RawRowView(i) {
			if q > 0 {
				possible[a], uniform[a] = proposal.At(i, a), 1
			}
		}
		if s.mass[i] = floats.Sum(possible); s.mass[i] == 0 {
			return fmt.Errorf("row %d of the proposed policy takes only actions that the old one never takes", i)
		}
		floats.Scale(1/s.mass[i], possible)
		floats.Scale(1/floats.Sum(uniform), uniform)
	}
	return nil
}

// Backward takes an objective's gradient with respect to the projected
// probabilities back to the proposed ones, both etas included.
func (s *SoftmaxStep) Backward(incoming mat.Matrix) *mat.Dense {
	g := mat.DenseCopyOf(incoming)
	states, _ := g.Dims()
	if s.KLEta < 1 {
		price := dot(g, difference(s.spread, s.old)) / s.kl / float64(states)
		g.Apply(func(i, a int, y float64) float64 {
			return s.KLEta * (y - price*(log(s.spread.At(i, a))-log(s.old.At(i, a))))
		}, g)
	}
	if s.EntropyEta < 1 {
		price := dot(g, difference(s.possible, s.uniform)) / s.gap / float64(states)
		g.Apply(func(i, a int, y float64) float64 {
			return s.EntropyEta * (y - price*log(s.possible.At(i, a)))
		}, g)
	}
	// Normalising removes whatever is constant along a row, so the terms above
	// leave their constants out.
	for i := range states {
		row := g.RawRowView(i)
		average := floats.Dot(row, s.possible.RawRowView(i))
		for a, q := range s.old.RawRowView(i) {
			row[a] = (row[a] - average) / s.mass[i]
			if q == 0 {
				row[a] = 0
			}
		}
	}
	return g
}

// log stays finite at zero, where the slope of the entropy does not.
func log(p float64) float64 { return math.Log(max(p, 1e-300)) }
