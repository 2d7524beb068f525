// Package check holds the checks on input that the policy methods share.
package check

import (
	"errors"
	"fmt"
	"math"

	"gonum.org/v1/gonum/floats"

	"github.com/brink-rl/brink/pkg/policy/gaussian"
)

// Tolerance is how far from 1 a sum of probabilities may be.
const Tolerance = 1e-6

// Table checks that a table has the given shape and only finite numbers.
func Table(name string, table [][]float64, rows, columns int) error {
	if len(table) != rows {
		return fmt.Errorf("%s: got %d rows, want %d", name, len(table), rows)
	}
	for i, row := range table {
		if len(row) != columns {
			return fmt.Errorf("%s: row %d has %d numbers, want %d", name, i, len(row), columns)
		}
		if !gaussian.Finite(row...) {
			return fmt.Errorf("%s: row %d is not finite", name, i)
		}
	}
	return nil
}

// Scored checks a batch of d-dimensional samples with a return for each.
func Scored(samples [][]float64, returns []float64, d int) error {
	if len(returns) == 0 || !gaussian.Finite(returns...) {
		return errors.New("the returns must be finite, and at least one")
	}
	return Table("samples", samples, len(returns), d)
}

// Distribution reports whether p holds probabilities that sum to 1.
func Distribution(p []float64) bool {
	return len(p) > 0 && floats.Min(p) >= 0 && math.Abs(floats.Sum(p)-1) <= Tolerance
}

// Policy checks that each state has a distribution over the actions.
func Policy(name string, policy [][]float64, states, actions int) error {
	if err := Table(name, policy, states, actions); err != nil {
		return err
	}
	for s, row := range policy {
		if !Distribution(row) {
			return fmt.Errorf("%s: the probabilities of state %d must be at least 0 and sum to 1", name, s)
		}
	}
	return nil
}

// Shares returns n weights scaled to sum to 1. Nil weights are all equal.
func Shares(weights []float64, n int) ([]float64, error) {
	shares := make([]float64, n)
	if weights == nil {
		floats.AddConst(1/float64(n), shares)
		return shares, nil
	}
	total := floats.Sum(weights)
	if len(weights) != n || !gaussian.Finite(total) || total <= 0 || floats.Min(weights) < 0 {
		return nil, fmt.Errorf("the weights must be %d finite numbers, none negative and not all zero", n)
	}
	for i, weight := range weights {
		shares[i] = weight / total
	}
	return shares, nil
}

// Limits checks a KL limit and the most that entropy may fall, which may be infinite.
func Limits(kl, entropyStep float64) error {
	if !(kl > 0) || math.IsInf(kl, 0) {
		return fmt.Errorf("the KL limit is %v; it must be positive and finite", kl)
	}
	if !(entropyStep >= 0) {
		return fmt.Errorf("the entropy step is %v; it must be at least 0", entropyStep)
	}
	return nil
}
