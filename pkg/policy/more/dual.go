package more

import (
	"errors"
	"math"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/brink-rl/brink/pkg/policy/gaussian"
	"github.com/brink-rl/brink/pkg/policy/internal/check"
	"github.com/brink-rl/brink/pkg/policy/internal/root"
	"github.com/brink-rl/brink/pkg/policy/internal/white"
	"github.com/brink-rl/brink/pkg/policy/quadratic"
)

// Limits bound one update of a Gaussian, in nats.
type Limits struct {
	KL          float64 `json:"kl"`           // the most that KL(new||old) may be
	EntropyStep float64 `json:"entropy_step"` // the most that entropy may fall; +Inf for no floor
}

// A Solution is the optimum of the dual.
type Solution struct {
	Eta, Omega float64 // the multipliers of the KL limit and of the entropy floor

	// Gain is F = (Eta*inverse(old) - M)^-1. The mean moves by F times the
	// model's gradient at the old mean.
	Gain *mat.SymDense
	Cov  gaussian.Covariance // (Eta+Omega)*F
}

// Solve minimises the dual that MORE and MOTO share. m is the Hessian of the
// quadratic model, and may be indefinite. g is the second moment of the model's
// gradient at the old mean: zz' in MORE, and its average over states in MOTO.
// A flat model gives a zero Gain and the old covariance.
func Solve(old gaussian.Covariance, m, g mat.Symmetric, limits Limits) (Solution, error) {
	d := old.Dim()
	if err := check.Limits(limits.KL, limits.EntropyStep); err != nil {
		return Solution{}, err
	}
	if d == 0 || m.SymmetricDim() != d || g.SymmetricDim() != d {
		return Solution{}, errors.New("the model and the covariance differ in dimension")
	}
	dual, err := diagonalise(old, m, g)
	if err != nil {
		return Solution{}, err
	}
	if dual.scale == 0 {
		return Solution{Gain: mat.NewSymDense(d, nil), Cov: old}, nil
	}
	excess := root.Smallest(-30, 30, func(excess float64) float64 {
		return limits.KL - dual.kl(excess, limits.EntropyStep)
	})
	return dual.solution(old, excess, limits.EntropyStep)
}

// A spectrum is the dual in the basis where the old covariance is the identity
// and the Hessian is diagonal, in units of scale. Its variable is the excess of
// eta over least, which avoids cancellation next to the largest eigenvalue.
type spectrum struct {
	basis *mat.Dense // the eigenvectors U of L'ML
	scale float64    // the size of the model; zero if it is flat
	least float64    // F is positive definite for eta > least
	gaps  []float64  // least minus each eigenvalue
	pull  []float64  // the diagonal of U'L'GLU
}

func diagonalise(old gaussian.Covariance, m, g mat.Symmetric) (spectrum, error) {
	d, l := old.Dim(), old.Factor()
	var whitened, pull mat.Dense
	whitened.Product(l.T(), m, l)
	var eigen mat.EigenSym
	data := whitened.RawMatrix().Data
	if !gaussian.Finite(data...) || !eigen.Factorize(mat.NewSymDense(d, data), true) {
		return spectrum{}, errors.New("the model's Hessian is not finite")
	}
	s := spectrum{basis: new(mat.Dense), gaps: eigen.Values(nil), pull: make([]float64, d)}
	eigen.VectorsTo(s.basis)
	pull.Product(s.basis.T(), l.T(), g, l, s.basis)
	for i := range d {
		s.pull[i] = max(0, pull.At(i, i))
		s.scale = max(s.scale, math.Abs(s.gaps[i]), math.Sqrt(s.pull[i]))
	}
	if !gaussian.Finite(s.scale) {
		return spectrum{}, errors.New("the model's gradient is not finite")
	}
	if s.scale > 0 {
		s.least = max(0, floats.Max(s.gaps)) / s.scale
		for i := range d {
			s.gaps[i] = s.least - s.gaps[i]/s.scale
			s.pull[i] = s.pull[i] / s.scale / s.scale
		}
	}
	return s, nil
}

// temperature returns eta+omega, with the least omega that keeps the entropy floor.
func (s spectrum) temperature(excess, entropyStep float64) float64 {
	sum := -2 * entropyStep
	for _, gap := range s.gaps {
		sum += math.Log(excess + gap)
	}
	return max(s.least+excess, math.Exp(sum/float64(len(s.gaps))))
}

func (s spectrum) kl(excess, entropyStep float64) float64 {
	temperature := s.temperature(excess, entropyStep)
	sum := 0.0
	for i, gap := range s.gaps {
		precision := excess + gap
		variance := temperature / precision
		sum += s.pull[i]/(precision*precision) + variance - 1 - math.Log(variance)
	}
	return sum / 2
}

func (s spectrum) solution(old gaussian.Covariance, excess, entropyStep float64) (Solution, error) {
	eta, temperature := s.least+excess, s.temperature(excess, entropyStep)
	var half, colored mat.Dense
	half.Apply(func(_, j int, u float64) float64 { return u / math.Sqrt(excess+s.gaps[j]) }, s.basis)
	colored.Mul(old.Factor(), &half)
	var gain, change mat.SymDense
	gain.SymOuterK(1/s.scale, &colored)
	change.SymOuterK(temperature, &half)
	relative, err := gaussian.NewCovariance(&change)
	if err != nil {
		return Solution{}, err
	}
	cov, err := white.RestoreCov(old, relative)
	return Solution{Eta: eta * s.scale, Omega: (temperature - eta) * s.scale, Gain: &gain, Cov: cov}, err
}

// Maximise returns the Gaussian that has the highest expected value of model
// within the limits around old.
func Maximise(old gaussian.Normal, model quadratic.Model, limits Limits) (gaussian.Normal, Solution, error) {
	d := old.Dim()
	if d == 0 || len(model.B) != d || model.M.SymmetricDim() != d {
		return gaussian.Normal{}, Solution{}, errors.New("the model and the Gaussian differ in dimension")
	}
	mean := mat.NewVecDense(d, old.Mean)
	var gradient, moved mat.VecDense
	gradient.MulVec(model.M, mean)
	gradient.AddVec(&gradient, mat.NewVecDense(d, model.B))
	var moment mat.SymDense
	moment.SymOuterK(1, &gradient)
	solution, err := Solve(old.Cov, model.M, &moment, limits)
	if err != nil {
		return gaussian.Normal{}, Solution{}, err
	}
	moved.MulVec(solution.Gain, &gradient)
	moved.AddVec(&moved, mean)
	next, err := gaussian.New(moved.RawVector().Data, solution.Cov)
	return next, solution, err
}
