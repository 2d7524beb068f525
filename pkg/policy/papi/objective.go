package papi

import (
	"math"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/brink-rl/brink/pkg/policy/gaussian"
	"github.com/brink-rl/brink/pkg/policy/project"
	"github.com/brink-rl/brink/pkg/policy/rollout"
)

// An Objective is the expected advantage of a projected Gaussian policy, on a
// batch that the old policy collected.
type Objective struct {
	rollout.Batch
	Old    project.Gaussian
	Limits project.Limits
}

// Rows returns the objective on the given steps.
func (o Objective) Rows(rows []int) Objective {
	return Objective{o.Batch.Rows(rows), project.Gaussian{Means: rollout.PickRows(o.Old.Means, rows), Cov: o.Old.Cov}, o.Limits}
}

// Gradient projects a proposal as project.KL does, and returns the objective
// there and its gradient with respect to the proposal and the anchor.
func (o Objective) Gradient(proposal project.Gaussian, anchor *mat.Dense) (float64, project.GaussianGradient, error) {
	step, err := project.KL(proposal, o.Old, anchor, o.Limits)
	if err != nil {
		return 0, project.GaussianGradient{}, err
	}
	states, d := step.Means.Dims()
	precision, oldPrecision := step.Cov.Inverse(), o.Old.Cov.Inverse()
	gap, score := o.scores(step.Means, precision)
	oldGap, oldScore := o.scores(o.Old.Means, oldPrecision)
	narrowing := o.Old.Cov.Entropy() - step.Cov.Entropy()

	value, dMeans := 0.0, mat.NewDense(states, d, nil)
	for i, advantage := range o.Advantages {
		logRatio := narrowing + 0.5*(floats.Dot(oldGap.RawRowView(i), oldScore.RawRowView(i))-floats.Dot(gap.RawRowView(i), score.RawRowView(i)))
		term := advantage * math.Exp(logRatio) / float64(states)
		value += term
		floats.ScaleTo(dMeans.RawRowView(i), term, score.RawRowView(i))
	}
	// The log-density's gradient in the covariance is (score*score' - precision)/2.
	var dCov mat.Dense
	dCov.Mul(dMeans.T(), score)
	dCov.Apply(func(i, j int, outer float64) float64 { return 0.5 * (outer - value*precision.At(i, j)) }, &dCov)
	return value, step.Backward(dMeans, &dCov), nil
}

// scores returns each action's gap from its mean, and the gradient of its
// log-density with respect to that mean.
func (o Objective) scores(means *mat.Dense, precision *mat.SymDense) (gap, score *mat.Dense) {
	gap, score = mat.DenseCopyOf(means), &mat.Dense{}
	for i, action := range o.Actions {
		floats.SubTo(gap.RawRowView(i), action, means.RawRowView(i))
	}
	score.Mul(gap, precision)
	return gap, score
}

// Report measures a policy against the old one.
func (o Objective) Report(p project.Gaussian) Report {
	return Report{Limits: o.Limits, KL: p.KL(o.Old), Entropy: p.Cov.Entropy()}
}

// A Factor is a covariance as free parameters: its Cholesky factor, row by row,
// with the diagonal as logarithms. Entries above the diagonal are unused.
type Factor struct {
	Parameters []float64

	dim      int
	diagonal bool
}

// NewFactor returns the parameters of cov. If diagonal, only its variances will change.
func NewFactor(cov gaussian.Covariance, diagonal bool) Factor {
	f := Factor{mat.DenseCopyOf(cov.Factor()).RawMatrix().Data, cov.Dim(), diagonal}
	for i := 0; i < len(f.Parameters); i += f.dim + 1 {
		f.Parameters[i] = math.Log(f.Parameters[i])
	}
	return f
}

// Covariance returns the covariance that the parameters stand for.
func (f Factor) Covariance() (gaussian.Covariance, error) {
	lower := mat.DenseCopyOf(mat.NewDense(f.dim, f.dim, f.Parameters))
	for i := range f.dim {
		lower.Set(i, i, math.Exp(lower.At(i, i)))
	}
	return gaussian.FromFactor(lower)
}

// Backward turns a gradient with respect to the matrix of cov, which Covariance
// returned, into that with respect to the parameters.
func (f Factor) Backward(cov gaussian.Covariance, incoming *mat.Dense) []float64 {
	var g mat.Dense
	g.Mul(incoming, cov.Factor())
	g.Apply(func(i, j int, half float64) float64 {
		switch {
		case i == j:
			return 2 * half * cov.Factor().At(i, i)
		case i < j || f.diagonal:
			return 0
		}
		return 2 * half
	}, &g)
	return g.RawMatrix().Data
}
