package ridge_test

import (
	"math"
	"math/rand/v2"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/brink-rl/brink/internal/kernel/ridge"
)

// The naive twin is least squares with one more row for each penalty.
func TestWeightsEqualThoseOfAugmentedLeastSquares(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 50 {
		rows, width := 1+random.IntN(12), 1+random.IntN(8)
		first, others := random.Float64(), random.Float64()
		x, y := mat.NewDense(rows+width, width, nil), mat.NewVecDense(rows+width, nil)
		for i := range rows {
			y.SetVec(i, random.NormFloat64())
			for j := range width {
				x.Set(i, j, random.NormFloat64())
			}
		}
		var gram mat.SymDense
		var got, want mat.VecDense
		gram.SymOuterK(1, x.T())
		got.MulVec(x.T(), y)
		ok := ridge.New(&gram, first, others).Solve(got.RawVector().Data)

		for j := range width {
			x.Set(rows+j, j, math.Sqrt(others))
		}
		x.Set(rows, 0, math.Sqrt(first))
		if err := want.SolveVec(x, y); err != nil || !ok || !mat.EqualApprox(&got, &want, 1e-8) {
			t.Fatalf("got %v, want %v (%v)", got.RawVector().Data, want.RawVector().Data, err)
		}
	}
}

func TestASingularSystemGivesZeros(t *testing.T) {
	weights := []float64{1, 1}
	if ridge.New(mat.NewSymDense(2, nil), 0, 1).Solve(weights) || weights[1] != 0 {
		t.Errorf("got %v", weights)
	}
}
