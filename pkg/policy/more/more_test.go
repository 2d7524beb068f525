package more_test

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/brink-rl/brink/pkg/policy/gaussian"
	"github.com/brink-rl/brink/pkg/policy/internal/testkit"
	"github.com/brink-rl/brink/pkg/policy/internal/white"
	"github.com/brink-rl/brink/pkg/policy/more"
	"github.com/brink-rl/brink/pkg/policy/quadratic"
)

func Example() {
	start, _ := gaussian.Isotropic([]float64{0, 0}, 1)
	optimizer, rng := more.New(start), rand.New(rand.NewPCG(1, 2))
	for range 30 {
		samples := optimizer.Ask(rng)
		returns := make([]float64, len(samples))
		for i, x := range samples {
			returns[i] = -square(x[0]-3) - square(x[0]+x[1])
		}
		if err := optimizer.Tell(samples, returns); err != nil {
			panic(err)
		}
	}
	fmt.Printf("%.3f\n", optimizer.Search.Mean)
	// Output: [3.000 -3.000]
}

func square(x float64) float64 { return x * x }

func rosenbrock(x []float64) (score float64) {
	for i := range len(x) - 1 {
		score -= 100*square(x[i+1]-x[i]*x[i]) + square(1-x[i])
	}
	return score
}

func TestFixture(t *testing.T) {
	model := quadratic.Model{M: mat.NewSymDense(2, []float64{-2, 0, 0, -8}), B: []float64{1, 2}}
	p, solution, err := more.Maximise(white.Standard(2), model, more.Limits{KL: 0.1, EntropyStep: 0.05})
	testkit.OK(t, err)
	testkit.Near(t, "multipliers", 1e-6, []float64{solution.Eta, solution.Omega}, 3.434948, 4.063995)
	testkit.Near(t, "mean", 1e-6, p.Mean, 0.183994, 0.174902)
	testkit.Near(t, "covariance", 1e-6, mat.DenseCopyOf(p.Cov.Matrix()).RawMatrix().Data, 1.379764, 0, 0, 0.655792)
}

func randomProblem(t *testing.T, rng *rand.Rand, d int) (gaussian.Normal, quadratic.Model) {
	m, factor := mat.NewSymDense(d, nil), mat.NewDense(d, d, nil)
	for i := range d {
		for j := range i + 1 {
			m.SetSym(i, j, rng.NormFloat64())
			factor.Set(i, j, rng.NormFloat64()/2)
		}
		factor.Set(i, i, 0.5+rng.Float64())
	}
	cov, err := gaussian.FromFactor(factor)
	testkit.OK(t, err)
	vectors := testkit.Normals(rng, 2, d)
	return gaussian.Normal{Mean: vectors[0], Cov: cov}, quadratic.Model{M: m, B: vectors[1]}
}

// A feasible point whose gain equals the dual's value is optimal.
func TestLimitsHoldWithNoDualityGap(t *testing.T) {
	rng := testkit.Rand(1)
	for trial := range 300 {
		d := 1 + trial%5
		q, model := randomProblem(t, rng, d)
		limits := more.Limits{KL: math.Exp(-4 + 5*rng.Float64()), EntropyStep: 0.3 * rng.Float64()}
		p, s, err := more.Maximise(q, model, limits)
		testkit.OK(t, err)
		floor := q.Entropy() - limits.EntropyStep
		testkit.AtMost(t, "KL", p.KL(q), limits.KL)
		testkit.AtMost(t, "entropy floor", floor, p.Entropy())

		var z mat.VecDense
		z.MulVec(model.M, mat.NewVecDense(d, q.Mean))
		z.AddVec(&z, mat.NewVecDense(d, model.B))
		logDet := func(c gaussian.Covariance) float64 { return c.LogDet() + float64(d)*math.Log(2*math.Pi) }
		dual := s.Eta*limits.KL - s.Omega*floor + (mat.Inner(&z, s.Gain, &z)+(s.Eta+s.Omega)*logDet(p.Cov)-s.Eta*logDet(q.Cov))/2
		var spread mat.Dense
		spread.Mul(model.M, p.Cov.Matrix())
		testkit.Equal(t, "dual", 1e-8, dual, model.At(p.Mean)+mat.Trace(&spread)/2-model.At(q.Mean))
	}
}

func TestIgnoresTheScaleOfReturns(t *testing.T) {
	o := more.New(white.Standard(3))
	samples := o.Ask(testkit.Rand(1))
	returns := testkit.Score(samples, rosenbrock)
	want, err := more.Update(o.Search, samples, returns, o.Limits)
	testkit.OK(t, err)
	for _, scale := range []float64{1e-300, 3, 1e300} {
		got, err := more.Update(o.Search, samples, floats.ScaleTo(make([]float64, len(returns)), scale, returns), o.Limits)
		testkit.OK(t, err)
		testkit.AtMost(t, "KL from the unscaled step", got.KL(want), 0)
	}
	flat, err := more.Update(o.Search, samples, make([]float64, len(samples)), o.Limits)
	testkit.OK(t, err)
	testkit.Equal(t, "KL after equal returns", 0, flat.KL(o.Search), 0)
}

func TestRosenbrock(t *testing.T) {
	for d, budget := range map[int]int{5: 20_000, 15: 150_000} {
		o, rng := more.New(white.Standard(d)), testkit.Rand(1)
		evaluations := 0
		for ; rosenbrock(o.Search.Mean) < -1e-8; evaluations += o.Population {
			testkit.AtMost(t, "evaluations", float64(evaluations+o.Population), float64(budget))
			old, samples := o.Search, o.Ask(rng)
			testkit.OK(t, o.Tell(samples, testkit.Score(samples, rosenbrock)))
			testkit.AtMost(t, "KL", o.Search.KL(old), o.Limits.KL)
			testkit.AtMost(t, "entropy lost", old.Entropy()-o.Search.Entropy(), o.Limits.EntropyStep)
		}
		t.Logf("%d dimensions: %d evaluations", d, evaluations)
	}
}

func TestContinuesExactlyFromJSON(t *testing.T) {
	o, rng := more.New(white.Standard(3)), testkit.Rand(1)
	o.Population = 6
	for range 10 {
		var restored more.Optimizer
		data, err := json.Marshal(o)
		testkit.OK(t, err)
		testkit.OK(t, json.Unmarshal(data, &restored))
		samples := o.Ask(rng)
		for _, each := range []*more.Optimizer{o, &restored} {
			testkit.OK(t, each.Tell(samples, testkit.Score(samples, rosenbrock)))
		}
		testkit.Near(t, "mean", 0, restored.Search.Mean, o.Search.Mean...)
	}
	testkit.Equal(t, "samples kept", 0, float64(len(o.Samples)), float64(o.Window))
}

func TestBadReturnsChangeNothing(t *testing.T) {
	o := more.New(white.Standard(1))
	for _, returns := range [][]float64{nil, {1}, {1, math.NaN()}, {1, math.Inf(-1)}} {
		if o.Tell([][]float64{{0}, {1}}, returns) == nil || len(o.Samples) > 0 {
			t.Errorf("returns %v were accepted", returns)
		}
	}
}
