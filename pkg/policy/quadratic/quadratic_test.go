package quadratic_test

import (
	"fmt"
	"math"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/brink-rl/brink/pkg/policy/internal/testkit"
	"github.com/brink-rl/brink/pkg/policy/quadratic"
)

func ExampleFit() {
	model, _ := quadratic.Fit([][]float64{{-1}, {0}, {1}, {2}}, []float64{2, 1, 6, 17}, nil)
	fmt.Printf("%.3f x^2/2 + %.3f x + %.3f\n", model.M.At(0, 0), model.B[0], model.C)
	// Output: 6.000 x^2/2 + 2.000 x + 1.000
}

func TestRecoversARotatedQuadratic(t *testing.T) {
	want := quadratic.Model{M: mat.NewSymDense(3, []float64{-2, 1, 0.5, 1, -8, 3, 0.5, 3, 4}), B: []float64{1, 2, -3}, C: 7}
	x := testkit.Normals(testkit.Rand(1), 40, 3)
	y := testkit.Score(x, want.At)

	// A sample of weight zero must not count.
	weights := testkit.Distributions(testkit.Rand(2), 1, 40)[0]
	y[0], weights[0] = 1000, 0
	got, err := quadratic.Fit(x, y, weights)
	testkit.OK(t, err)
	testkit.Near(t, "M", 1e-5, mat.DenseCopyOf(got.M).RawMatrix().Data, want.M.RawSymmetric().Data...)
	testkit.Near(t, "B and C", 1e-5, append(got.B, got.C), 1, 2, -3, 7)
}

func TestRejectsBadInput(t *testing.T) {
	for name, x := range map[string][][]float64{"empty": nil, "ragged": {{1}, {1, 2}}, "NaN": {{1}, {math.NaN()}}, "huge": {{1}, {1e200}}} {
		if _, err := quadratic.Fit(x, []float64{1, 2}, nil); err == nil {
			t.Errorf("%s samples were accepted", name)
		}
	}
}
