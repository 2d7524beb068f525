package project_test

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/brink-rl/brink/pkg/policy/gaussian"
	"github.com/brink-rl/brink/pkg/policy/project"
)

var noFloor = math.Inf(-1)

func scalar(mean, deviation float64) project.Gaussian {
	cov, _ := gaussian.Diagonal([]float64{deviation})
	return project.Gaussian{Means: mat.NewDense(1, 1, []float64{mean}), Cov: cov}
}

func ExampleKL() {
	old, proposal, anchor := scalar(0, 1), scalar(1, 2), scalar(0.1, 1).Means
	step, _ := project.KL(proposal, old, anchor, project.Limits{KL: 0.1, Entropy: math.Inf(-1)})
	fmt.Printf("etas %.6f and %.6f\n", step.CovEta, step.MeanEta)
	fmt.Printf("N(%.6f, %.6f), KL %.6f\n", step.Means.At(0, 0), step.Cov.Matrix().At(0, 0), step.KL(old))
	// Output:
	// etas 0.072973 and 0.359042
	// N(0.423138, 1.218919), KL 0.100000
}

func noise(rng *rand.Rand, rows, columns int, scale float64) *mat.Dense {
	m := mat.NewDense(rows, columns, nil)
	m.Apply(func(int, int, float64) float64 { return scale * rng.NormFloat64() }, m)
	return m
}

func sum(a, b mat.Matrix) *mat.Dense {
	var s mat.Dense
	s.Add(a, b)
	return &s
}

func dot(a, b mat.Matrix) float64 {
	var product mat.Dense
	product.MulElem(a, b)
	return mat.Sum(&product)
}

// near returns a covariance whose factor is about scale away from lower.
func near(rng *rand.Rand, lower mat.Matrix, scale float64) gaussian.Covariance {
	d, _ := lower.Dims()
	factor := sum(lower, noise(rng, d, d, scale/2))
	for i := range d {
		factor.Set(i, i, lower.At(i, i)*math.Exp(scale*rng.NormFloat64()))
	}
	cov, _ := gaussian.FromFactor(factor)
	return cov
}

type problem struct {
	proposal, old project.Gaussian
	anchor        *mat.Dense
	limits        project.Limits
}

func randomProblem(rng *rand.Rand) problem {
	states, d := 1+rng.IntN(5), 1+rng.IntN(3)
	scale := func() float64 { return math.Pow(10, -2+2*rng.Float64()) }
	unit, _ := gaussian.Isotropic(make([]float64, d), 1)
	var p problem
	p.old = project.Gaussian{Means: noise(rng, states, d, 1), Cov: near(rng, unit.Cov.Factor(), 0.3)}
	p.proposal = project.Gaussian{Means: sum(p.old.Means, noise(rng, states, d, scale())), Cov: near(rng, p.old.Cov.Factor(), scale())}
	p.anchor = sum(p.old.Means, noise(rng, states, d, 0.05))
	p.limits = project.Limits{KL: p.old.MeanKL(p.anchor) + 0.1*rng.Float64(), Entropy: p.old.Cov.Entropy() - 0.1*rng.Float64()}
	return p
}

func (p problem) solve(t *testing.T) *project.GaussianStep {
	t.Helper()
	step, err := project.KL(p.proposal, p.old, p.anchor, p.limits)
	if err != nil {
		t.Fatal(err)
	}
	return step
}

func TestGaussianLimitsHold(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	var unchanged, meanSteps int
	for trial := range 2000 {
		p := randomProblem(rng)
		step := p.solve(t)
		kl := step.KL(p.old)
		if !(kl <= p.limits.KL+1e-9 && step.Cov.Entropy() >= p.limits.Entropy-1e-9) {
			t.Fatalf("trial %d: KL %v and entropy %v break %+v", trial, kl, step.Cov.Entropy(), p.limits)
		}
		if !(min(step.CovEta, step.MeanEta) >= 0 && max(step.CovEta, step.MeanEta) <= 1) {
			t.Fatalf("trial %d: etas %v and %v", trial, step.CovEta, step.MeanEta)
		}
		if step.MeanEta < 1 {
			meanSteps++
			if math.Abs(kl-p.limits.KL) > 1e-9 {
				t.Fatalf("trial %d: KL %v after a mean step, want %v", trial, kl, p.limits.KL)
			}
		}
		if p.proposal.KL(p.old) <= p.limits.KL && p.proposal.Cov.Entropy() >= p.limits.Entropy {
			unchanged++
			if !mat.Equal(step.Means, p.proposal.Means) || !mat.Equal(step.Cov.Factor(), p.proposal.Cov.Factor()) {
				t.Fatalf("trial %d: a feasible proposal changed", trial)
			}
		}
	}
	if unchanged < 100 || meanSteps < 100 {
		t.Errorf("only %d feasible proposals and %d mean steps were tried", unchanged, meanSteps)
	}
}

// matches compares a derivative with the central difference of f at zero.
func matches(derivative float64, f func(h float64) float64) (float64, bool) {
	const h = 1e-6
	numeric := (f(h) - f(-h)) / (2 * h)
	return numeric, math.Abs(numeric-derivative) <= 1e-6*max(1, math.Abs(numeric))
}

func along(m mat.Matrix, h float64, direction mat.Matrix) *mat.Dense {
	var step mat.Dense
	step.Scale(h, direction)
	return sum(m, &step)
}

func symmetric(rng *rand.Rand, d int) *mat.Dense {
	m := noise(rng, d, d, 0.2)
	return sum(m, m.T())
}

func shifted(cov gaussian.Covariance, h float64, direction mat.Matrix) gaussian.Covariance {
	moved, _ := gaussian.NewCovariance(mat.NewSymDense(cov.Dim(), along(cov.Matrix(), h, direction).RawMatrix().Data))
	return moved
}

func TestGaussianGradients(t *testing.T) {
	rng := rand.New(rand.NewPCG(2, 2))
	branches := map[[3]bool]bool{}
	for trial := range 500 {
		p := randomProblem(rng)
		states, d := p.anchor.Dims()
		dMeans, dCov := noise(rng, states, d, 1), symmetric(rng, d)
		step := p.solve(t)
		branches[[3]bool{p.proposal.Cov.Entropy() < p.limits.Entropy, step.CovEta < 1, step.MeanEta < 1}] = true
		g := step.Backward(dMeans, dCov)

		means, anchor, cov := noise(rng, states, d, 1), noise(rng, states, d, 1), symmetric(rng, d)
		derivative := dot(g.Means, means) + dot(g.Anchor, anchor) + dot(g.Cov, cov)
		numeric, ok := matches(derivative, func(h float64) float64 {
			moved := p
			moved.proposal = project.Gaussian{Means: along(p.proposal.Means, h, means), Cov: shifted(p.proposal.Cov, h, cov)}
			moved.anchor = along(p.anchor, h, anchor)
			result := moved.solve(t)
			return dot(result.Means, dMeans) + dot(result.Cov.Matrix(), dCov)
		})
		if !ok {
			t.Errorf("trial %d: derivative %v, by differences %v", trial, derivative, numeric)
		}
	}
	// A mean step never comes without a covariance step, which leaves six cases.
	if len(branches) != 6 {
		t.Errorf("the trials took these branches only: %v", branches)
	}
}

func TestExactEntropy(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 3))
	for range 50 {
		cov, target := randomProblem(rng).old.Cov, 3*rng.NormFloat64()
		widened := project.ExactEntropy(cov, target)
		if math.Abs(widened.Cov.Entropy()-target) > 1e-9 {
			t.Fatalf("entropy %v, want %v", widened.Cov.Entropy(), target)
		}
		incoming, direction := symmetric(rng, cov.Dim()), symmetric(rng, cov.Dim())
		derivative := dot(widened.Backward(incoming), direction)
		if numeric, ok := matches(derivative, func(h float64) float64 {
			return dot(project.ExactEntropy(shifted(cov, h, direction), target).Cov.Matrix(), incoming)
		}); !ok {
			t.Errorf("derivative %v, by differences %v", derivative, numeric)
		}
	}
}

func TestNormal(t *testing.T) {
	old, _ := gaussian.Isotropic([]float64{0, 0}, 1)
	collapsed, _ := gaussian.Isotropic([]float64{5, -5}, 1e-6)
	limits := project.Limits{KL: 0.5, Entropy: old.Entropy() - 0.1}
	p, err := project.Normal(collapsed, old, limits)
	if err != nil || math.Abs(p.KL(old)-0.5) > 1e-9 || p.Entropy() < limits.Entropy || p.Mean[0] <= 0 {
		t.Errorf("got %v, %v", p, err)
	}
}

func TestGaussianRefusals(t *testing.T) {
	old, limits := scalar(0, 1), project.Limits{KL: 0.1, Entropy: noFloor}
	if _, err := project.KL(scalar(1, 1), old, scalar(2, 1).Means, limits); !errors.Is(err, project.ErrAnchor) {
		t.Errorf("a far anchor gave %v", err)
	}
	if _, err := project.KL(scalar(math.NaN(), 1), old, old.Means, limits); !errors.Is(err, project.ErrNotFinite) {
		t.Errorf("a NaN mean gave %v", err)
	}
	if _, err := project.KL(old, old, mat.NewDense(2, 1, nil), limits); err == nil {
		t.Error("an anchor of another shape was accepted")
	}
	for _, bad := range []project.Limits{{KL: 0}, {KL: math.NaN()}, {KL: 0.1, Entropy: 2}, {KL: 0.1, Entropy: math.NaN()}} {
		if _, err := project.KL(old, old, old.Means, bad); err == nil {
			t.Errorf("%+v was accepted", bad)
		}
	}
}
