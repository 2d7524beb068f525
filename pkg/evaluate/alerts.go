package evaluate

import (
	"slices"

	"github.com/brink-rl/brink/internal/engine/alert"
)

// folds is the number of groups of episodes, each judged by the threshold of the others.
const folds = 5

// judgeAlerts replays every episode against a threshold that was chosen without
// it, and notes the outcome in its trace. It returns nil where there are too
// few episodes without a failure to choose one.
func judgeAlerts(traces []*episodeTrace, rate float64, horizon int, options Options) *Alerts {
	var members [folds][]*episodeTrace
	var peaks [folds][]float64
	var failed, survived int
	for _, i := range options.random(forFolds).Perm(len(traces)) {
		switch t := traces[i]; {
		case t.failed():
			members[failed%folds] = append(members[failed%folds], t)
			failed++
		case t.survived():
			members[survived%folds] = append(members[survived%folds], t)
			peaks[survived%folds] = append(peaks[survived%folds], t.safePeak)
			survived++
		}
	}
	for fold := range folds {
		threshold, ok := alert.Threshold(slices.Concat(slices.Concat(peaks[:fold], peaks[fold+1:])...), rate)
		if !ok {
			return nil
		}
		for _, t := range members[fold] {
			t.watch(threshold, horizon)
		}
	}
	threshold, _ := alert.Threshold(slices.Concat(peaks[:]...), rate)
	return &Alerts{AskedRate: rate, Threshold: threshold, Outcomes: outcomes(traces)}
}

// watch follows the episode up to its first failure, as live monitoring would.
// An alert warns of the failure only if its excursion lasts until then.
func (t *episodeTrace) watch(threshold float64, horizon int) {
	if !t.failed() {
		t.alerted = t.safePeak > threshold
		return
	}
	var watch alert.Watch
	for i, s := range t.states[:t.failsAt] {
		if watch.Observe(s.risk, threshold, horizon) {
			t.lead = t.failsAt - i
		}
		t.alerted = t.alerted || s.risk > threshold && s.doomed()
	}
}

func outcomes(traces []*episodeTrace) Outcomes {
	var failed, survived, falseAlarms int
	var leads []float64
	for _, t := range traces {
		switch {
		case t.survived():
			survived++
			falseAlarms += int(indicator(t.alerted))
		case t.failed():
			failed++
			if t.alerted {
				leads = append(leads, float64(t.lead))
			}
		}
	}
	o := Outcomes{FalseAlarms: shareOf(falseAlarms, survived), Warned: shareOf(len(leads), failed)}
	if len(leads) > 0 {
		slices.Sort(leads)
		o.LeadSteps = &Quartiles{quantile(leads, 0.25), quantile(leads, 0.5), quantile(leads, 0.75)}
	}
	return o
}
