package rollout_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/brink-rl/brink/pkg/policy/rollout"
)

func ExampleMoments() {
	var seen rollout.Moments
	seen.Add([][]float64{{1e9 + 1000, 0.1}})
	seen.Add([][]float64{{1e9 - 1000, 0.1}})
	fmt.Println(seen.Mean, seen.Scales())
	// Output: [1e+09 0.1] [1000 1]
}

func TestMinibatchesCoverEveryStepInEvenParts(t *testing.T) {
	var seen []int
	for rows := range rollout.Minibatches(129, 64, rand.New(rand.NewPCG(1, 1))) {
		if len(rows) != 43 {
			t.Errorf("a part has %d steps, want 43", len(rows))
		}
		seen = append(seen, rows...)
	}
	if slices.IsSorted(seen) {
		t.Error("the steps were not shuffled")
	}
	if slices.Sort(seen); len(slices.Compact(seen)) != 129 || seen[128] != 128 {
		t.Errorf("got the steps %v", seen)
	}
}

func TestBatch(t *testing.T) {
	episodes := []rollout.Episode{
		{States: [][]float64{{1}, {2}, {-1}}, Actions: [][]float64{{10}, {20}}, Rewards: []float64{0, 0}},
		{States: [][]float64{{3}, {-1}}, Actions: [][]float64{{30}}, Rewards: []float64{0}},
	}
	batch := rollout.NewBatch(episodes, []float64{0.1, 0.2, 0.3})
	if got := fmt.Sprint(batch.Rows([]int{2, 0})); got != "{[[3] [1]] [[30] [10]] [0.3 0.1]}" {
		t.Errorf("got %s", got)
	}
	if err := batch.Check(1, 1); err != nil {
		t.Error(err)
	}
	notFinite := rollout.NewBatch(episodes, []float64{0, math.NaN(), 0})
	if batch.Check(2, 1) == nil || notFinite.Check(1, 1) == nil || (rollout.Batch{}).Check(1, 1) == nil {
		t.Error("a misfit, a NaN or an empty batch was accepted")
	}
}
