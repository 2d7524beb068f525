package critic_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/stat"

	"github.com/brink-rl/brink/pkg/policy/critic"
	"github.com/brink-rl/brink/pkg/policy/internal/testkit"
	"github.com/brink-rl/brink/pkg/policy/rollout"
)

// The last state is worth 10, but only to an episode that would have gone on.
func ExampleAdvantages() {
	e, values := rollout.Episode{Rewards: []float64{1, 1}}, []float64{0, 0, 10}
	fmt.Println("cut short: ", critic.Advantages(e, values, 0.5, 1))
	e.Terminated = true
	fmt.Println("terminated:", critic.Advantages(e, values, 0.5, 1))
	// Output:
	// cut short:  [4 6]
	// terminated: [1.5 1]
}

func TestAdvantagesAreDiscountedSumsOfErrors(t *testing.T) {
	const gamma, lambda, steps = 0.9, 0.7, 12
	drawn := testkit.Normals(rand.New(rand.NewPCG(1, 1)), 2, steps+1)
	e, values := rollout.Episode{Rewards: drawn[0][:steps]}, drawn[1]
	for from, got := range critic.Advantages(e, values, gamma, lambda) {
		want := 0.0
		for i := from; i < steps; i++ {
			want += math.Pow(gamma*lambda, float64(i-from)) * (e.Rewards[i] + gamma*values[i+1] - values[i])
		}
		if math.Abs(got-want) > 1e-12 {
			t.Errorf("step %d: got %v, want %v", from, got, want)
		}
	}
}

// Every step pays 1000. From one state the episode terminates; in the other it
// stays until a time limit, so that state is worth 1000/(1-gamma).
func TestLearnsValuesAtAnyScale(t *testing.T) {
	rng := rand.New(rand.NewPCG(2, 2))
	ends, stays := []float64{5000}, []float64{5001}
	episodes := slices.Repeat([]rollout.Episode{
		{States: [][]float64{ends, stays}, Actions: [][]float64{{0}}, Rewards: []float64{1000}, Terminated: true},
		{States: [][]float64{stays, stays}, Actions: [][]float64{{0}}, Rewards: []float64{1000}},
	}, 200)
	var seen rollout.Moments
	seen.Add(rollout.States(episodes))
	c, options := critic.New(seen, []int{8}, rng), critic.Defaults()
	options.Gamma = 0.5
	for i := range 60 {
		batch := c.Assess(episodes, seen, options, rng)
		if mean, deviation := stat.PopMeanStdDev(batch.Advantages, nil); i > 0 && !(math.Abs(mean)+math.Abs(deviation-1) < 1e-6) {
			t.Fatalf("the advantages have mean %v and deviation %v", mean, deviation)
		}
	}
	if values := c.Values([][]float64{ends, stays}); !(math.Abs(values[0]-1000) < 30 && math.Abs(values[1]-2000) < 60) {
		t.Errorf("the values are %v, want 1000 and 2000", values)
	}
}
