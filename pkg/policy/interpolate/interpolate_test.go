package interpolate_test

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/diff/fd"
	"gonum.org/v1/gonum/floats"

	"github.com/brink-rl/brink/pkg/policy/internal/testkit"
	"github.com/brink-rl/brink/pkg/policy/interpolate"
)

func Example() {
	disc := interpolate.Ball{Center: []float64{0, 0}, Radius: 1}
	projection, _ := interpolate.New(disc, []float64{0, 0})
	result, _ := projection.Project([]float64{3, 4})
	fmt.Printf("%.3f %.3f\n", result.Point, result.Backward(nil, []float64{1, 0}))
	// Output: [0.600 0.800] [0.128 -0.096]
}

// constraints returns one of each kind, all with the origin inside.
func constraints(rng *rand.Rand) []interpolate.Constraint {
	vectors := testkit.Normals(rng, 2, 3)
	each := interpolate.Max{
		interpolate.Box{Low: []float64{-1, math.Inf(-1), -0.3}, High: []float64{0.5, 2, 1}},
		interpolate.HalfSpace{Normal: vectors[0], Offset: 0.4},
		interpolate.Ball{Center: vectors[1], Radius: floats.Norm(vectors[1], 2) + 0.5},
	}
	return append(slices.Clone(each), each)
}

func TestResultsAreFeasibleAndGradientsMatch(t *testing.T) {
	rng := testkit.Rand(1)
	for range 300 {
		for _, constraint := range constraints(rng) {
			p, err := interpolate.New(constraint, []float64{0.01, -0.02, 0.03})
			testkit.OK(t, err)
			vectors := testkit.Normals(rng, 2, 3)
			x, y := vectors[0], vectors[1]
			project := func(x []float64) interpolate.Result {
				r, err := p.Project(x)
				if err != nil || constraint.Value(r.Point) > 0 || r.Eta < 0 || r.Eta > 1 {
					t.Fatalf("%v gave %+v, %v", x, r, err)
				}
				return r
			}
			if constraint.Value(x) <= 0 {
				testkit.Near(t, "a feasible point", 0, project(x).Point, x...)
			}
			project(floats.ScaleTo(make([]float64, 3), 1e200, x))
			want := fd.Gradient(nil, func(x []float64) float64 { return floats.Dot(y, project(x).Point) }, x, &fd.Settings{Formula: fd.Central, Step: 1e-6})
			testkit.Near(t, "gradient", 1e-6, project(x).Backward(nil, y), want...)
		}
	}
}

func TestRejectsBadInput(t *testing.T) {
	box := interpolate.Box{Low: []float64{0}, High: []float64{1}}
	if _, err := interpolate.New(box, []float64{1}); !errors.Is(err, interpolate.ErrAnchor) {
		t.Errorf("an anchor on the boundary gave %v", err)
	}
	if _, err := interpolate.New(interpolate.Max{box}, []float64{0.5, 0.5}); err == nil {
		t.Error("an anchor of another dimension was accepted")
	}
	p, err := interpolate.New(box, []float64{0.5})
	testkit.OK(t, err)
	for _, x := range [][]float64{nil, {0, 0}, {math.NaN()}, {math.Inf(1)}} {
		if _, err := p.Project(x); err == nil {
			t.Errorf("%v was accepted", x)
		}
	}
}
