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
		var risks []float64
		for _, risk := range c.risks {
			risks = append(risks, indicator(risk == 'x'))
		}
		if got := watch(risks, 0.5, horizon); got.alerted != (c.lead > 0) || got.lead != c.lead {
			t.Errorf("%s gave %+v", c.risks, got)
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
				traces[i] = &episodeTrace{failsAt: -1, safePeaks: []float64{random.Float64()}}
			}
			mean += replayAlerts(traces, 0, 1, rate, Options{Seed: seed}).FalseAlarms.Rate / runs
		}
		if math.Abs(mean-rate) > 0.01 {
			t.Errorf("asking for %v gave %v", rate, mean)
		}
	}
}

func TestALeadTakesTheFewestFalseAlarmsThatWarnInTime(t *testing.T) {
	with := func(horizon int, rate float64, leads ...int) *replay {
		r := &replay{Alerts: Alerts{Horizon: horizon, AskedRate: rate}}
		for _, lead := range leads {
			r.episodes = append(r.episodes, replayed{failed: true, alerted: lead > 0, lead: lead, steps: 100})
		}
		r.Outcomes = outcomes(r.episodes)
		return r
	}
	replays := []*replay{with(5, 0.01, 4, 5), with(5, 0.3, 20, 25), with(40, 0.01, 0, 30), with(40, 0.1, 25, 50), with(80, 0.1, 25, 50)}
	for steps, want := range map[int]struct {
		horizon int
		rate    float64
		met     bool
	}{3: {5, 0.01, true}, 20: {40, 0.1, true}, 40: {40, 0.1, false}} {
		if got := chooseForLead(replays, steps); got.Horizon != want.horizon || got.AskedRate != want.rate || got.Met != want.met {
			t.Errorf("a lead of %d gave %+v, want %+v", steps, got, want)
		}
	}
	if o := replays[2].Outcomes; *o.LeadOfMost != 0 || math.Abs(*o.DetectionTime-0.85) > 1e-9 {
		t.Errorf("one miss and a lead of 30 in 100 steps give %d and %v", *o.LeadOfMost, *o.DetectionTime)
	}
}
