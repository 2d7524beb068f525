// Package ridge solves the normal equations of ridge regression.
package ridge

import "gonum.org/v1/gonum/mat"

// A System holds factorised normal equations, which serve any number of targets.
type System struct {
	factor   mat.Cholesky
	solvable bool
}

// New factorises a Gram matrix X'X, which it overwrites. The first weight, which
// is usually the intercept, has a penalty of its own.
func New(gram *mat.SymDense, firstPenalty, penalty float64) *System {
	// The relative part keeps a penalty above the rounding error of a large column.
	const relative = 1e-12
	gram.SetSym(0, 0, gram.At(0, 0)*(1+relative)+firstPenalty)
	for i := 1; i < gram.SymmetricDim(); i++ {
		gram.SetSym(i, i, gram.At(i, i)*(1+relative)+penalty)
	}
	s := &System{}
	s.solvable = s.factor.Factorize(gram)
	return s
}

// Solve overwrites the moments X'y with the weights. Where the system is
// singular it writes zeros, and returns false.
func (s *System) Solve(moments []float64) (ok bool) {
	if !s.solvable {
		clear(moments)
		return false
	}
	weights := mat.NewVecDense(len(moments), moments)
	// The only error is a warning of the condition number, and the solution is still written.
	_ = s.factor.SolveVecTo(weights, weights)
	return true
}
