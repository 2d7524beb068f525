package similarity_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"gonum.org/v1/gonum/floats"

	"github.com/brink-rl/brink/pkg/policy/internal/testkit"
	"github.com/brink-rl/brink/pkg/policy/similarity"
)

// episodes have two slow features, then three of white noise, all of unit variance.
func episodes(rng *rand.Rand) (all [][][]float64) {
	const memory = 0.98
	for range 40 {
		states := testkit.Normals(rng, 200, 5)
		for t := 1; t < len(states); t++ {
			for j := range 2 {
				states[t][j] = memory*states[t-1][j] + math.Sqrt(1-memory*memory)*states[t][j]
			}
		}
		all = append(all, states)
	}
	return all
}

func ExampleFit() {
	rng := rand.New(rand.NewPCG(1, 2))
	model, _ := similarity.Fit(episodes(rng), rng)
	fmt.Printf("%.0f\n", model.Weights)
	// Output: [3 3 0 0 0]
}

// auc is the chance that a near pair is closer than a random one.
func auc(model similarity.Model, all [][][]float64, rng *rand.Rand) float64 {
	const n = 2000
	near, far := make([]float64, n), make([]float64, n)
	for i := range n {
		episode, t := all[rng.IntN(len(all))], rng.IntN(195)
		near[i] = model.Distance(episode[t], episode[t+1+rng.IntN(5)])
		far[i] = model.Distance(episode[t], all[rng.IntN(len(all))][rng.IntN(200)])
	}
	wins := 0
	for _, distance := range near {
		wins += floats.Count(func(other float64) bool { return distance < other }, far)
	}
	return float64(wins) / (n * n)
}

func TestNoiseLosesItsWeight(t *testing.T) {
	rng := testkit.Rand(1)
	model, err := similarity.Fit(episodes(rng), rng)
	testkit.OK(t, err)
	testkit.AtMost(t, "a noise weight", floats.Max(model.Weights[2:]), floats.Min(model.Weights[:2])/50)
	testkit.AtMost(t, "a negative weight", -floats.Min(model.Weights), 0)

	heldOut := episodes(rng)
	learnt, euclidean := auc(model, heldOut, rng), auc(similarity.Model{Weights: []float64{1, 1, 1, 1, 1}}, heldOut, rng)
	t.Logf("held-out AUC: learnt %.3f, Euclidean %.3f", learnt, euclidean)
	testkit.Near(t, "AUC", 0.03, []float64{learnt, euclidean}, 0.94, 0.70)
	if s := heldOut[0][0]; model.Near(s, s) < 0.8 {
		t.Errorf("a state is near itself with probability %v", model.Near(s, s))
	}
}

func TestUnitsDoNotMatter(t *testing.T) {
	all := episodes(testkit.Rand(1))
	want, err := similarity.Fit(all, testkit.Rand(2))
	testkit.OK(t, err)
	for _, episode := range all {
		for i, state := range episode {
			state[0] *= 1000
			episode[i] = append(state, 7)
		}
	}
	got, err := similarity.Fit(all, testkit.Rand(2))
	testkit.OK(t, err)
	got.Weights[0] *= 1e6
	testkit.Near(t, "weights", 1e-6, got.Weights, append(want.Weights, 0)...)
}

func TestRejectsBadEpisodes(t *testing.T) {
	for _, bad := range [][][][]float64{nil, {{}, {{1}}}, {{{1}, {1, 2}}}, {{{1}, {math.NaN()}}}, {{{1}, {1e200}}}} {
		if _, err := similarity.Fit(bad, testkit.Rand(1)); err == nil {
			t.Errorf("%v was accepted", bad)
		}
	}
}
