package moto

import (
	"errors"
	"math"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"github.com/brink-rl/brink/pkg/policy/gaussian"
	"github.com/brink-rl/brink/pkg/policy/internal/white"
	"github.com/brink-rl/brink/pkg/policy/more"
	"github.com/brink-rl/brink/pkg/policy/quadratic"
)

// A qFunction is one step's quadratic Q-function, in the coordinates (z, e): z
// is the whitened state, and e the whitened difference between the action and
// the old controller's mean. Both are N(0, I) under the old policy, so the fit
// stays well conditioned when actions have become almost a function of states.
type qFunction struct {
	old    Controller
	states whitener
	model  quadratic.Model
}

func fitQ(old Controller, visited [][]float64, b batch) (*qFunction, error) {
	states, err := newWhitener(visited)
	if err != nil {
		return nil, err
	}
	inputs := make([][]float64, len(b.states))
	for i, state := range b.states {
		noise := old.At(state).Mean
		floats.SubTo(noise, b.actions[i], noise)
		old.Cov.Whiten(noise)
		inputs[i] = append(states.apply(state), noise...)
	}
	model, err := quadratic.Fit(inputs, b.targets, b.weights)
	return &qFunction{old, states, model}, err
}

// value returns the expectation of Q over the old controller's actions.
func (q *qFunction) value(state []float64) float64 {
	x := append(q.states.apply(state), make([]float64, len(q.old.Offset))...)
	return q.model.At(x) + 0.5*mat.Trace(q.model.M.SliceSym(len(state), len(x)))
}

// improve returns the controller that maximises Q within the limits.
func (q *qFunction) improve(limits more.Limits) (Controller, error) {
	n, d := len(q.states.mean), len(q.old.Offset)

	// At e = 0, the gradient of Q in e is slope*(z, 1), and (z, 1) has second moment I.
	slope := mat.NewDense(d, n+1, nil)
	for i := range d {
		for j := range n {
			slope.Set(i, j, q.model.M.At(n+i, j))
		}
		slope.Set(i, n, q.model.B[n+i])
	}
	var moment mat.SymDense
	moment.SymOuterK(1, slope)
	solution, err := more.Solve(white.Standard(d).Cov, q.model.M.SliceSym(n, n+d), &moment, limits)
	if err != nil {
		return Controller{}, err
	}

	var shift, gainShift mat.Dense
	shift.Product(q.old.Cov.Factor(), solution.Gain, slope)
	gainShift.Mul(shift.Slice(0, d, 0, n), q.states.matrix)
	next := Controller{Gain: make([][]float64, d), Offset: make([]float64, d)}
	for i := range d {
		row := gainShift.RawRowView(i)
		next.Gain[i] = floats.AddTo(make([]float64, n), q.old.Gain[i], row)
		next.Offset[i] = q.old.Offset[i] + shift.At(i, n) - floats.Dot(row, q.states.mean)
	}
	next.Cov, err = white.RestoreCov(q.old.Cov, solution.Cov)
	return next, err
}

// A whitener maps the states of one step to zero mean and unit covariance. It
// maps a direction in which they do not vary to zero, so no gain is learnt there.
type whitener struct {
	mean   []float64
	matrix *mat.Dense
}

func newWhitener(states [][]float64) (whitener, error) {
	n, count := len(states[0]), float64(len(states))
	data := stack(states)
	w := whitener{mean: make([]float64, n), matrix: mat.NewDense(n, n, nil)}

	// Standardising first makes the test for a flat direction independent of units.
	inverse := make([]float64, n)
	for j := range n {
		mean, deviation := stat.PopMeanStdDev(mat.Col(nil, j, data), nil)
		w.mean[j] = mean
		if deviation > 1e-9*math.Abs(mean) {
			inverse[j] = 1 / deviation
		}
	}
	data.Apply(func(_, j int, x float64) float64 { return (x - w.mean[j]) * inverse[j] }, data)
	var correlation mat.SymDense
	correlation.SymOuterK(1/count, data.T())
	var eigen mat.EigenSym
	if !gaussian.Finite(correlation.RawSymmetric().Data...) || !eigen.Factorize(&correlation, true) {
		return whitener{}, errors.New("the states are too large to be standardised")
	}
	var basis mat.Dense
	eigen.VectorsTo(&basis)
	for i, variance := range eigen.Values(nil) {
		if variance > 1e-6 {
			for j := range n {
				w.matrix.Set(i, j, basis.At(j, i)*inverse[j]/math.Sqrt(variance))
			}
		}
	}
	return w, nil
}

func (w whitener) apply(state []float64) []float64 {
	centred := floats.SubTo(make([]float64, len(state)), state, w.mean)
	z := make([]float64, len(state))
	for i := range z {
		z[i] = floats.Dot(w.matrix.RawRowView(i), centred)
	}
	return z
}

func stack(rows [][]float64) *mat.Dense {
	matrix := mat.NewDense(len(rows), len(rows[0]), nil)
	for i, row := range rows {
		matrix.SetRow(i, row)
	}
	return matrix
}
