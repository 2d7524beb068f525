// Package quadratic fits a quadratic function to samples by ridge regression.
// It is the model of the return in MORE, and of the Q-function in MOTO.
package quadratic

import (
	"errors"
	"math"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"github.com/brink-rl/brink/internal/kernel/ridge"
	"github.com/brink-rl/brink/pkg/policy/gaussian"
	"github.com/brink-rl/brink/pkg/policy/internal/check"
)

// penalty suits whitened inputs and standardised targets.
const penalty = 1e-8

// ErrOverflow is returned for samples or targets too large to be fitted.
var ErrOverflow = errors.New("the quadratic fit overflowed")

// A Model is the function x'Mx/2 + B'x + C.
type Model struct {
	M *mat.SymDense
	B []float64
	C float64
}

// Coefficients returns how many coefficients a model of d variables has.
func Coefficients(d int) int { return (d + 1) * (d + 2) / 2 }

// At returns the model's value at x.
func (m Model) At(x []float64) float64 {
	v := mat.NewVecDense(len(x), x)
	return 0.5*mat.Inner(v, m.M, v) + floats.Dot(m.B, x) + m.C
}

// Fit regresses y on the monomials of x up to degree two. The caller whitens x;
// y may have any scale. Weights may be nil. Equal targets give M = 0 and B = 0.
func Fit(x [][]float64, y, weights []float64) (Model, error) {
	if len(x) == 0 || len(x[0]) == 0 {
		return Model{}, errors.New("no samples to fit")
	}
	d := len(x[0])
	if err := check.Scored(x, y, d); err != nil {
		return Model{}, err
	}
	shares, err := check.Shares(weights, len(y))
	if err != nil {
		return Model{}, err
	}
	if floats.Min(y) == floats.Max(y) {
		return unpack(make([]float64, Coefficients(d)), d, y[0]), nil
	}

	// Dividing by the largest deviation standardises without squaring, which could overflow.
	mean := stat.Mean(y, shares)
	scale := max(floats.Max(y)-mean, mean-floats.Min(y))
	design := mat.NewDense(len(y), Coefficients(d), nil)
	target := mat.NewVecDense(len(y), nil)
	for i, share := range shares {
		monomials(design.RawRowView(i), x[i], math.Sqrt(share))
		target.SetVec(i, math.Sqrt(share)*(y[i]-mean)/scale)
	}
	coefficients, ok := regress(design, target)
	floats.Scale(scale, coefficients)
	if !ok || !gaussian.Finite(coefficients...) {
		return Model{}, ErrOverflow
	}
	return unpack(coefficients, d, mean), nil
}

func regress(design *mat.Dense, target *mat.VecDense) (coefficients []float64, ok bool) {
	var gram mat.SymDense
	gram.SymOuterK(1, design.T())
	var moments mat.VecDense
	moments.MulVec(design.T(), target)
	coefficients = moments.RawVector().Data
	return coefficients, ridge.New(&gram, penalty, penalty).Solve(coefficients)
}

// monomials writes 1, each x_i, and each x_i*x_j with i <= j, all times weight.
func monomials(dst, x []float64, weight float64) {
	dst[0] = weight
	floats.ScaleTo(dst[1:1+len(x)], weight, x)
	dst = dst[1+len(x):]
	for i := range x {
		floats.ScaleTo(dst[:len(x)-i], weight*x[i], x[i:])
		dst = dst[len(x)-i:]
	}
}

// unpack reads coefficients in the order of monomials.
func unpack(coefficients []float64, d int, offset float64) Model {
	model := Model{M: mat.NewSymDense(d, nil), B: coefficients[1 : 1+d], C: coefficients[0] + offset}
	products := coefficients[1+d:]
	for i := range d {
		model.M.SetSym(i, i, 2*products[0])
		for j := i + 1; j < d; j++ {
			model.M.SetSym(i, j, products[j-i])
		}
		products = products[d-i:]
	}
	return model
}
