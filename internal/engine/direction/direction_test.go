package direction_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/diff/fd"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/optimize"

	"github.com/brink-rl/brink/internal/engine/direction"
	"github.com/brink-rl/brink/internal/engine/stategraph"
)

// minimise is the naive twin: a general optimiser on the objective as the method states it.
func minimise(t *testing.T, points [][]float32, penalty float64, loss func(i int, prediction float64) float64) []float64 {
	t.Helper()
	objective := func(w []float64) float64 {
		sum := penalty * floats.Dot(w[1:], w[1:])
		for i, point := range points {
			prediction := w[0]
			for j, x := range point {
				prediction += w[j+1] * float64(x)
			}
			sum += loss(i, prediction)
		}
		return sum
	}
	gradient := func(to, w []float64) { fd.Gradient(to, objective, w, &fd.Settings{Formula: fd.Central}) }
	result, err := optimize.Minimize(optimize.Problem{Func: objective, Grad: gradient},
		make([]float64, len(points[0])+1), &optimize.Settings{GradientThreshold: 1e-5}, &optimize.BFGS{})
	if err != nil {
		t.Fatal(err)
	}
	return result.X[1:]
}

func TestFitsEqualAGeneralOptimiser(t *testing.T) {
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 4))
		n := 10 + random.IntN(60)
		points, labels, values, positives := make([][]float32, n), make([]bool, n), make([]float64, n), 0.0
		for i := range points {
			points[i] = []float32{3 * random.Float32(), random.Float32(), 0.7}
			values[i] = float64(points[i][0]) + float64(seed%2)*random.NormFloat64() // even seeds are separable
			if labels[i] = values[i] > 2 && i > 0 || i == 1; labels[i] {
				positives++
			}
		}
		classified := minimise(t, points, 0.5, func(i int, prediction float64) float64 {
			if labels[i] {
				return float64(n) / (2 * positives) * math.Log1p(math.Exp(-prediction))
			}
			return float64(n) / (2 * (float64(n) - positives)) * math.Log1p(math.Exp(prediction))
		})
		regressed := minimise(t, points, 1, func(i int, prediction float64) float64 {
			return (prediction - values[i]) * (prediction - values[i])
		})
		for _, c := range [][2][]float64{{direction.Classify(points, labels), classified}, {direction.Regress(points, values), regressed}} {
			if !floats.EqualApprox(c[0], c[1], 1e-4) || c[0][2] != 0 {
				t.Errorf("seed %d: got %v, want %v with a last weight of exactly 0", seed, c[0], c[1])
			}
		}
	}
}

func TestNothingToTellApartGivesNoWeights(t *testing.T) {
	points := [][]float32{{0}, {1}}
	for _, weights := range [][]float64{
		direction.Classify(points, []bool{true, true}), direction.Classify(points, []bool{false, false}),
		direction.Regress(points, []float64{2, 2}), direction.Regress(nil, nil), direction.Normalised([]float64{0}),
	} {
		if weights != nil {
			t.Errorf("got %v", weights)
		}
	}
}

func TestReachableFollowsEdgesForwardsToTheDepth(t *testing.T) {
	g, states, ids := stategraph.New(1, 0), []float32{0, 1, 2, 3, 1, 4, 5, 6}, make([]stategraph.NodeID, 8)
	g.Place(states, 0, 100, ids, nil)
	var w stategraph.Walk
	g.Visit(&w, ids)
	if got := direction.Reachable(g, 1, 2); !slices.Equal(got, []stategraph.NodeID{1, 2, 4, 3, 5}) {
		t.Errorf("got %v", got)
	}
}

func ExampleClassify() {
	points, risky := [][]float32{{0, 0}, {0, 1}, {1, 0}, {1, 1}}, []bool{true, true, false, false}
	weights := direction.Normalised(direction.Classify(points, risky))
	fmt.Printf("%.2f %.2f\n", weights[0], math.Abs(weights[1]))
	// Output: -1.00 0.00
}
