package reps_test

import (
	"fmt"
	"math"
	"testing"

	"gonum.org/v1/gonum/floats"

	"github.com/brink-rl/brink/pkg/policy/internal/testkit"
	"github.com/brink-rl/brink/pkg/policy/internal/white"
	"github.com/brink-rl/brink/pkg/policy/reps"
)

func ExampleWeights() {
	weights, eta, _ := reps.Weights([]float64{0, 1, 2, 3}, 0.5)
	fmt.Printf("%.6f at %.6f\n", weights, eta)
	// Output: [0.024881 0.074783 0.224769 0.675567] at 0.908693
}

func TestTheDualEqualsTheWeightedReturn(t *testing.T) {
	returns := []float64{0, 1, 2, 3}
	weights, eta, err := reps.Weights(returns, 0.5)
	testkit.OK(t, err)
	dual := eta * (0.5 + floats.LogSumExp(floats.ScaleTo(make([]float64, 4), 1/eta, returns)) - math.Log(4))
	testkit.Equal(t, "dual", 1e-9, dual, floats.Dot(weights, returns))
}

func TestWeightsIgnoreShiftAndScale(t *testing.T) {
	returns := testkit.Normals(testkit.Rand(1), 1, 30)[0]
	want, _, err := reps.Weights(returns, 0.5)
	testkit.OK(t, err)
	for _, scale := range []float64{1e-300, 7, 1e306} {
		moved := make([]float64, len(returns))
		for i, value := range returns {
			moved[i] = scale * (value + 40)
		}
		got, _, err := reps.Weights(moved, 0.5)
		testkit.OK(t, err)
		testkit.Near(t, "weights", 1e-9, got, want...)
	}
}

func TestWeightsAtTheExtremes(t *testing.T) {
	weights, eta, err := reps.Weights([]float64{5, 1, 5, 2}, 0.7)
	testkit.OK(t, err)
	testkit.Near(t, "a limit above log 2, with half tied", 0, append(weights, eta), 0.5, 0, 0.5, 0, 0)

	want, _, _ := reps.Weights([]float64{-1e3, 1, 2, 3}, 0.5)
	weights, _, err = reps.Weights([]float64{-1e100, 1, 2, 3}, 0.5)
	testkit.OK(t, err)
	testkit.Near(t, "a huge penalty", 1e-9, weights, want...)

	if _, _, err := reps.Weights([]float64{1, math.NaN()}, 0.5); err == nil {
		t.Error("NaN was accepted")
	}
}

func TestEqualReturnsChangeNothing(t *testing.T) {
	o := reps.New(white.Standard(2))
	testkit.OK(t, o.Tell(o.Ask(testkit.Rand(1)), make([]float64, o.Population)))
	testkit.Equal(t, "KL", 0, o.Search.KL(white.Standard(2)), 0)
}

func TestProjectionCuresTheStall(t *testing.T) {
	score := func(x []float64) float64 { return -math.Pow(floats.Distance(x, []float64{3, 3, 3, 3, 3}, 2), 2) }
	for seed := range 3 {
		projected, plain, rng := reps.New(white.Standard(5)), reps.New(white.Standard(5)), testkit.Rand(seed)
		plain.Plain = true
		for range 300 {
			old := projected.Search
			for _, o := range []*reps.Optimizer{projected, plain} {
				samples := o.Ask(rng)
				testkit.OK(t, o.Tell(samples, testkit.Score(samples, score)))
			}
			testkit.AtMost(t, "KL", projected.Search.KL(old), 0.5)
			testkit.AtMost(t, "entropy lost", old.Entropy()-projected.Search.Entropy(), 0.1)
		}
		testkit.AtMost(t, "projected REPS's error", -score(projected.Search.Mean), 1e-5)
		testkit.AtMost(t, "plain REPS's score", score(plain.Search.Mean), -0.1)
	}
}
