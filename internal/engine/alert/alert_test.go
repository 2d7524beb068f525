package alert_test

import (
	"fmt"
	"math"
	"math/rand/v2"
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
	want := func(agent string, threshold float64, basis api.Basis) {
		t.Helper()
		var changes wire.Writer
		c.Write(&changes, false)
		follower.Apply(wire.NewReader(changes))
		if level := c.Level(agent); level.Threshold != threshold || level.CalibratedOn != basis || level != follower.Level(agent) {
			t.Errorf("%q has %+v, and in the follower %+v", agent, level, follower.Level(agent))
		}
		if diff := cmp.Diff(c.Agents(), follower.Agents()); diff != "" {
			t.Error(diff)
		}
	}
	want("a", alert.Uncalibrated, api.OnNothing)
	for range 9 {
		c.AddTraining(0.3)
		c.Finish("a", alert.Watch{Peak: 0.7}, false)
		c.Finish("a", alert.Watch{Peak: 1, Raised: true}, true)
	}
	want("a", 0.7, api.OnAgent)
	want("b", 0.3, api.OnTraining)
	if tally := c.Agents()[0].Tally; tally != (api.Tally{Passed: 9, Failed: 9, Warned: 9}) {
		t.Errorf("got %+v", tally)
	}
	for i := range alert.MaxAgents {
		c.Finish(fmt.Sprint(i), alert.Watch{}, false)
	}
	want("a", 0.3, api.OnTraining)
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
