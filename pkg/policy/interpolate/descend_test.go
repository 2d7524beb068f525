package interpolate_test

import (
	"math"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/optimize/convex/lp"
	"gonum.org/v1/gonum/stat"

	"github.com/brink-rl/brink/pkg/policy/internal/testkit"
	"github.com/brink-rl/brink/pkg/policy/interpolate"
)

func linear(c []float64) interpolate.Objective {
	return func(gradient, x []float64) float64 {
		copy(gradient, c)
		return floats.Dot(c, x)
	}
}

func TestTheBoundHoldsOnLinearPrograms(t *testing.T) {
	const d = 3
	rng := testkit.Rand(1)
	for range 8 {
		// Random faces and those of a cube, which bounds the program.
		normals := append(testkit.Normals(rng, 5, d), [][]float64{{1, 0, 0}, {0, 1, 0}, {0, 0, 1}, {-1, 0, 0}, {0, -1, 0}, {0, 0, -1}}...)
		var polytope interpolate.Max
		var offsets []float64
		for i, normal := range normals {
			floats.Scale(1/floats.Norm(normal, 2), normal)
			offsets = append(offsets, 0.5+rng.Float64())
			polytope = append(polytope, interpolate.HalfSpace{Normal: normal, Offset: offsets[i]})
		}
		c := testkit.Normals(rng, 1, d)[0]
		standardC, a, b := lp.Convert(c, mat.NewDense(len(normals), d, slices.Concat(normals...)), offsets, nil, nil)
		optimum, split, err := lp.Simplex(standardC, a, b, 1e-10, nil)
		testkit.OK(t, err)

		p, err := interpolate.New(polytope, make([]float64, d))
		testkit.OK(t, err)
		for _, steps := range []int{100, 1000, 10_000} {
			schedule, gap := p.LinearSchedule(steps, floats.Norm(c, 2), floats.Distance(split[:d], split[d:2*d], 2), 1)
			descent, err := p.Descend(linear(c), schedule)
			testkit.OK(t, err)
			testkit.AtMost(t, "gap of the average", floats.Dot(c, descent.Average)-optimum, gap)
			testkit.AtMost(t, "the optimum", optimum, descent.Value)
			testkit.AtMost(t, "constraint", max(polytope.Value(descent.Average), polytope.Value(descent.Best)), 0)
		}
	}
}

// entropyFloor holds distributions whose entropy is at least 0.8. Its gradient
// sums to zero, so that steps stay on the simplex.
type entropyFloor struct{}

func (entropyFloor) Value(p []float64) float64 { return 0.8 - stat.Entropy(p) }

func (entropyFloor) Gradient(dst, p []float64) {
	for i := range p {
		dst[i] = math.Log(p[i])
	}
	floats.AddConst(-stat.Mean(dst, nil), dst)
}

func TestOnTheSimplexProjectedDescentStallsAndTheCompositionDoesNot(t *testing.T) {
	c, uniform := []float64{1, 0.5, 0}, []float64{1. / 3, 1. / 3, 1. / 3}
	slope := []float64{-0.5, 0, 0.5} // of -c'p, less its mean
	p, err := interpolate.New(entropyFloor{}, uniform)
	testkit.OK(t, err)

	schedule := interpolate.Schedule{Steps: 5000, Size: 0.001, Plain: true}
	descent, err := p.Descend(linear(slope), schedule)
	testkit.OK(t, err)
	testkit.Equal(t, "value of the composition", 1e-5, floats.Dot(c, descent.Best), 0.803217)
	testkit.Near(t, "optimum", 2e-3, descent.Best, 0.686221, 0.233991, 0.079788)

	x, highest := uniform, 0.0
	for range schedule.Steps {
		r, err := p.Project(floats.AddScaledTo(make([]float64, 3), x, -schedule.Size, slope))
		testkit.OK(t, err)
		x, highest = r.Point, max(highest, floats.Dot(c, r.Point))
	}
	testkit.AtMost(t, "value of projected descent", highest, 0.7889)
	testkit.Near(t, "where it stalls", 1e-3, x, 0.622, 0.333, 0.045)
	t.Logf("composition %.6f, projected descent %.6f", floats.Dot(c, descent.Best), highest)

	schedule.Size = 5
	if _, err := p.Descend(linear(slope), schedule); err == nil {
		t.Error("steps that leave the simplex gave no error")
	}
}
