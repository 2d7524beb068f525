package deltas_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"

	"github.com/brink-rl/brink/pkg/policy/deltas"
	"github.com/brink-rl/brink/pkg/policy/gaussian"
	"github.com/brink-rl/brink/pkg/policy/internal/testkit"
	"github.com/brink-rl/brink/pkg/policy/more"
)

func ExampleStack_Push() {
	states := [][]float64{{-1}, {1}}
	follow := func(s []float64) []float64 { return []float64{-s[0], s[0]} }
	stack, _ := deltas.Stack{Actions: 2}.Push(follow, states, 0.1)
	fmt.Printf("%.3f\n", stack.Probabilities(states[1]))
	// Output: [0.280 0.720]
}

var states = testkit.Normals(testkit.Rand(9), 15, 3)

func linear(rng *rand.Rand) deltas.Model {
	rows := testkit.Normals(rng, 4, 3)
	return func(s []float64) []float64 {
		return testkit.Score(rows, func(row []float64) float64 { return floats.Dot(row, s) })
	}
}

func tabulate(model deltas.Model) (table [][]float64) {
	for _, s := range states {
		table = append(table, model(s))
	}
	return table
}

func meanKL(p, q deltas.Stack) float64 {
	return stat.Mean(testkit.Score(states, func(s []float64) float64 {
		return stat.KullbackLeibler(p.Probabilities(s), q.Probabilities(s))
	}), nil)
}

func TestPushMeetsTheLimitAndBothBounds(t *testing.T) {
	rng, old := testkit.Rand(1), deltas.Stack{Actions: 4}
	for range 30 {
		limit := math.Exp(-6 + 7*rng.Float64())
		next, err := old.Push(linear(rng), states, limit)
		testkit.OK(t, err)
		testkit.AtMost(t, "KL", meanKL(next, old), limit)
		if next.Terms[len(old.Terms)].Weight < 1 {
			testkit.Equal(t, "KL of a scaled delta", 1e-9, meanKL(next, old), limit)
		}
		for _, s := range states {
			p, q := next.Probabilities(s), old.Probabilities(s)
			change := floats.SubTo(make([]float64, 4), next.Logits(s), old.Logits(s))
			testkit.AtMost(t, "KL in a state", stat.KullbackLeibler(p, q), deltas.KLBound(change))
			testkit.AtMost(t, "total variation", floats.Distance(p, q, 1)/2, deltas.VariationBound(change))
		}
		old = next
	}
	testkit.Near(t, "the bounds at a span of 2", 0, []float64{deltas.KLBound([]float64{-1, 1}), deltas.VariationBound([]float64{-1, 1})}, 0.5, 0.5)
}

func TestTheStackEqualsRepeatedDiscreteUpdates(t *testing.T) {
	rng, stack := testkit.Rand(1), deltas.Stack{Actions: 4}
	table := tabulate(stack.Probabilities)
	for range 25 {
		q := linear(rng)
		solution, err := more.Discrete(table, tabulate(q), nil, 0.1, 1.2)
		testkit.OK(t, err)
		stack, err = stack.Improve(q, states, 0.1, 1.2)
		testkit.OK(t, err)
		table = solution.Policy
		for i, s := range states {
			testkit.Near(t, "policy", 1e-9, stack.Probabilities(s), table[i]...)
		}
	}
}

func TestForgettingKeepsTheStackShortWithinTheLimit(t *testing.T) {
	rng, old := testkit.Rand(1), deltas.Stack{Actions: 4}
	for range 100 {
		next, err := old.Improve(linear(rng), states, 0.08, 1.2)
		testkit.OK(t, err)
		next, err = next.Forget(old, states, 0.1, 1.2)
		testkit.OK(t, err)
		testkit.AtMost(t, "KL", meanKL(next, old), 0.1)
		testkit.AtMost(t, "entropy floor", 1.2, stat.Mean(testkit.Score(tabulate(next.Probabilities), stat.Entropy), nil))
		testkit.AtMost(t, "terms", float64(len(next.Terms)), 30)
		old = next
	}
}

func TestGaussianWeightSpendsTheLimit(t *testing.T) {
	cov, _ := gaussian.Diagonal([]float64{0.5, 1, 2})
	weight, err := deltas.GaussianWeight(states, cov, 0.1)
	testkit.OK(t, err)
	old := gaussian.Normal{Mean: make([]float64, 3), Cov: cov}
	testkit.Equal(t, "KL", 1e-12, stat.Mean(testkit.Score(states, func(shift []float64) float64 {
		return gaussian.Normal{Mean: floats.ScaleTo(make([]float64, 3), weight, shift), Cov: cov}.KL(old)
	}), nil), 0.1)
}

func TestRejectsABadModel(t *testing.T) {
	for _, output := range [][]float64{{1}, {1, math.NaN()}} {
		if _, err := (deltas.Stack{Actions: 2}).Push(func([]float64) []float64 { return output }, states, 0.1); err == nil {
			t.Errorf("the output %v was accepted", output)
		}
	}
}
