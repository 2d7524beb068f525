package bounds

import (
	"errors"
	"fmt"
	"math"

	"gonum.org/v1/gonum/mat"

	"github.com/brink-rl/brink/pkg/policy/gaussian"
)

// A chain is a sparse state-to-state matrix. No row lists a state twice.
type chain [][]Outcome

// chain mixes each state's outcomes by the given weights of its actions: a
// policy, or the difference of two.
func (m MDP) chain(weights [][]float64) chain {
	c := make(chain, len(m.Next))
	place := make([]int, len(c)) // 1 + a state's index in the current row, or 0
	for s, actions := range m.Next {
		for a, outcomes := range actions {
			if weights[s][a] == 0 {
				continue
			}
			for _, o := range outcomes {
				if place[o.State] == 0 {
					c[s] = append(c[s], Outcome{State: o.State})
					place[o.State] = len(c[s])
				}
				c[s][place[o.State]-1].Probability += weights[s][a] * o.Probability
			}
		}
		for _, o := range c[s] {
			place[o.State] = 0
		}
	}
	return c
}

func (c chain) transpose() chain {
	transposed := make(chain, len(c))
	for s, row := range c {
		for _, o := range row {
			transposed[o.State] = append(transposed[o.State], Outcome{s, o.Probability})
		}
	}
	return transposed
}

func expect(outcomes []Outcome, values []float64) float64 {
	sum := 0.0
	for _, o := range outcomes {
		sum += o.Probability * values[o.State]
	}
	return sum
}

func (c chain) times(x []float64) []float64 {
	product := make([]float64, len(c))
	for s, row := range c {
		product[s] = expect(row, x)
	}
	return product
}

// solve returns the x with x = b + discount*c*x.
//
// Gauss-Seidel sweeps are quick on a large sparse chain, but slow down as the
// discount nears 1. Once they have cost as much as a dense solve, that takes over.
func (c chain) solve(discount float64, b []float64) ([]float64, error) {
	n := len(c)
	entries, stay := n, make([]float64, n)
	for s, row := range c {
		entries += len(row)
		for _, o := range row {
			if o.State == s {
				stay[s] = o.Probability
			}
		}
	}
	x := make([]float64, n)
	for budget := math.Pow(float64(n), 3) / 6; budget > 0; budget -= float64(entries) {
		change, size := 0.0, 0.0
		for s, row := range c {
			step := (b[s] + discount*expect(row, x) - x[s]) / (1 - discount*stay[s])
			x[s] += step
			change, size = max(change, math.Abs(step*(1-discount*stay[s]))), max(size, math.Abs(x[s]))
		}
		if !gaussian.Finite(size) {
			return nil, errors.New("the policy's values overflow")
		}
		if change <= 1e-14*size {
			return x, nil
		}
	}
	return c.solveDense(discount, b)
}

func (c chain) solveDense(discount float64, b []float64) ([]float64, error) {
	system := mat.NewDense(len(c), len(c), nil)
	for s, row := range c {
		dense := system.RawRowView(s)
		dense[s] = 1
		for _, o := range row {
			dense[o.State] -= discount * o.Probability
		}
	}
	var x mat.VecDense
	if err := x.SolveVec(system, mat.NewVecDense(len(b), b)); err != nil {
		return nil, fmt.Errorf("the discount %v is too close to 1: %w", discount, err)
	}
	return x.RawVector().Data, nil
}
