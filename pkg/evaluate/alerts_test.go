package evaluate

import (
	"math"
	"math/rand/v2"
	"testing"
)

func TestOnlyAnAlertInForceAtTheFailureWarnsOfIt(t *testing.T) {
	const horizon = 3
	for _, c := range []struct {
		risks string // x is above the threshold; the failure follows the last
		lead  int    // 0 for no warning
	}{{"......", 0}, {".....x", 1}, {"...x..", 3}, {"..x...", 0}, {"x.x..x", 6}, {"x...xx", 2}} {
		trace := &episodeTrace{failsAt: len(c.risks)}
		for i, risk := range c.risks {
			trace.states = append(trace.states, state{risk: indicator(risk == 'x'), outcome: outcome(len(c.risks)-i <= horizon)})
		}
		if trace.watch(0.5, horizon); trace.alerted != (c.lead > 0) || trace.alerted && trace.lead != c.lead {
			t.Errorf("%s gave %v with a lead of %d", c.risks, trace.alerted, trace.lead)
		}
	}
}

func TestFalseAlarmsKeepToTheRateOnAverage(t *testing.T) {
	const runs = 200
	random := rand.New(rand.NewPCG(3, 3))
	for _, rate := range []float64{0.05, 0.3} {
		mean := 0.0
		for seed := range uint64(runs) {
			traces := make([]*episodeTrace, 60)
			for i := range traces {
				traces[i] = &episodeTrace{failsAt: -1, safePeak: random.Float64()}
			}
			mean += judgeAlerts(traces, rate, 1, Options{Seed: seed}).FalseAlarms.Rate / runs
		}
		if math.Abs(mean-rate) > 0.01 {
			t.Errorf("asking for %v gave %v", rate, mean)
		}
	}
}
