package alert_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/brink-rl/brink/internal/engine/alert"
	"github.com/brink-rl/brink/internal/wire"
	"github.com/brink-rl/brink/pkg/api"
)

func TestAFurtherEpisodeExceedsTheThresholdAtTheRate(t *testing.T) {
	const trials = 4000
	random := rand.New(rand.NewPCG(1, 5))
	for _, n := range []int{19, 30, 100} {
		exceeded, peaks := 0.0, make([]float64, n)
		for range trials {
			for i := range peaks {
				peaks[i] = random.Float64()
			}
			threshold, _ := alert.Threshold(peaks, 0.05)
			exceeded += (1 - threshold) / trials
		}
		if math.Abs(exceeded-0.05) > 0.003 {
			t.Errorf("%d peaks give a rate of %.4f", n, exceeded)
		}
	}
	if _, ok := alert.Threshold(make([]float64, 18), 0.05); ok {
		t.Error("18 peaks were enough for one in twenty")
	}
}

func TestEachAgentGetsItsOwnThreshold(t *testing.T) {
	c, follower := alert.NewCalibration(0.1), alert.NewCalibration(0.1)
	fallback := api.Level{Threshold: 0.3, CalibratedOn: api.OnTraining}
	want := func(agent string, threshold float64, basis api.Basis) {
		t.Helper()
		var changes wire.Writer
		c.Write(&changes, false)
		follower.Apply(wire.NewReader(changes))
		if level := c.Level(agent, fallback); level.Threshold != threshold || level.CalibratedOn != basis || level != follower.Level(agent, fallback) {
			t.Errorf("%q has %+v, and in the follower %+v", agent, level, follower.Level(agent, fallback))
		}
		if diff := cmp.Diff(c.Agents(fallback), follower.Agents(fallback)); diff != "" {
			t.Error(diff)
		}
	}
	want("a", 0.3, api.OnTraining)
	for range 9 {
		c.AddPeak("a", 0.7)
		c.Tally("a").Passed++
	}
	want("a", 0.7, api.OnAgent)
	want("b", 0.3, api.OnTraining)
	c.Replace(map[string][]float64{"a": slices.Repeat([]float64{0.6}, 9)})
	want("a", 0.6, api.OnAgent)
	if tally := c.Agents(fallback)[0].Tally; tally != (api.Tally{Passed: 9}) {
		t.Errorf("got %+v", tally)
	}
	for i := range alert.MaxAgents {
		c.AddPeak(fmt.Sprint(i), 0)
	}
	want("a", 0.3, api.OnTraining)
}

func TestAWatchKnowsThePeakBeforeItsLastHorizon(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		var watch alert.Watch
		var risks []float64
		horizon, trend := 1+random.IntN(8), random.Float64()/10
		for step := range 30 {
			risks = append(risks, random.Float64()+trend*float64(step))
			watch.Observe(risks[step], 2, horizon)
			for states := max(len(risks)-horizon, 1); states <= len(risks); states++ {
				if got, want := watch.PeakWithin(states), slices.Max(risks[:states]); got != want {
					t.Fatalf("the peak of the first %d of %v is %v, not %v", states, risks, want, got)
				}
			}
		}
	}
}

func ExampleWatch() {
	var watch alert.Watch
	for step, risk := range []float64{0.1, 0.6, 0.4, 0.7, 0.1, 0.1, 0.9} {
		if watch.Observe(risk, 0.5, 2) {
			fmt.Println("alert at step", step)
		}
	}
	// Output:
	// alert at step 1
	// alert at step 6
}

func TestCertainFailureAlertsWhateverTheCalibration(t *testing.T) {
	peaks := make([]float64, 19)
	peaks[3] = 1
	threshold, _ := alert.Threshold(peaks, 0.05)
	if !new(alert.Watch).Observe(1, threshold, 20) {
		t.Errorf("a risk of 1 raised no alert under the threshold %v", threshold)
	}
}
