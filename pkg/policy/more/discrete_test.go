package more_test

import (
	"fmt"
	"math"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"

	"github.com/brink-rl/brink/pkg/policy/internal/testkit"
	"github.com/brink-rl/brink/pkg/policy/more"
)

func ExampleDiscrete() {
	old, q := [][]float64{{0.5, 0.5, 0}}, [][]float64{{1, 0, 9}}
	solution, _ := more.Discrete(old, q, nil, 0.1, 0)
	fmt.Printf("%.3f at KL %.3f\n", solution.Policy[0], solution.KL)
	// Output: [0.720 0.280 0.000] at KL 0.100
}

func TestDiscreteLimitsHoldWithNoDualityGap(t *testing.T) {
	rng, floorsBound := testkit.Rand(1), 0
	for trial := range 200 {
		old, q := testkit.Distributions(rng, 6, 4), testkit.Normals(rng, 6, 4)
		old[0] = []float64{0.5, 0, 0.5, 0}
		weights := testkit.Distributions(rng, 1, 6)[0]
		limit := math.Exp(-5 + 6*rng.Float64())
		floor := floats.Dot(weights, testkit.Score(old, stat.Entropy)) * []float64{0, 0.9, 1}[trial%3]
		s, err := more.Discrete(old, q, floats.ScaleTo(make([]float64, 6), 50, weights), limit, floor)
		testkit.OK(t, err)
		testkit.Equal(t, "impossible actions", 0, s.Policy[0][1]+s.Policy[0][3], 0)

		var kl, entropy, value float64
		dual := s.Eta*limit - s.Omega*floor
		for i, p := range s.Policy {
			kl += weights[i] * stat.KullbackLeibler(p, old[i])
			entropy += weights[i] * stat.Entropy(p)
			value += weights[i] * floats.Dot(p, q[i])
			y := make([]float64, 4)
			for a := range y {
				y[a] = (s.Eta*math.Log(old[i][a]) + q[i][a]) / (s.Eta + s.Omega)
			}
			dual += weights[i] * (s.Eta + s.Omega) * floats.LogSumExp(y)
		}
		testkit.AtMost(t, "KL", kl, limit)
		testkit.AtMost(t, "entropy floor", floor, entropy)
		testkit.Near(t, "reported KL and entropy", 1e-12, []float64{s.KL, s.Entropy}, kl, entropy)
		testkit.Equal(t, "dual", 1e-8, dual, value)
		if s.Omega > 0 {
			floorsBound++
		}
	}
	if floorsBound < 20 {
		t.Errorf("the floor bound in only %d trials", floorsBound)
	}
}

func TestDiscreteRejectsBadInput(t *testing.T) {
	even, q := [][]float64{{0.5, 0.5}}, [][]float64{{0, 1}}
	failure := func(_ more.DiscreteSolution, err error) error { return err }
	for name, err := range map[string]error{
		"no states":       failure(more.Discrete(nil, nil, nil, 0.1, 0)),
		"no distribution": failure(more.Discrete([][]float64{{0.5, 0.6}}, q, nil, 0.1, 0)),
		"NaN":             failure(more.Discrete(even, [][]float64{{0, math.NaN()}}, nil, 0.1, 0)),
		"no weight":       failure(more.Discrete(even, q, []float64{0}, 0.1, 0)),
		"negative limit":  failure(more.Discrete(even, q, nil, -1, 0)),
		"high floor":      failure(more.Discrete(even, q, nil, 0.1, 0.7)),
	} {
		if err == nil {
			t.Errorf("%s was accepted", name)
		}
	}
}
