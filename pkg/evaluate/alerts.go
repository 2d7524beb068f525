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
	var failed, passed int
	for _, i := range options.random(forFolds).Perm(len(traces)) {
		t, dealt := traces[i], &failed
		if !t.failed() {
			dealt = &passed
			peaks[passed%folds] = append(peaks[passed%folds], t.peak())
		}
		members[*dealt%folds] = append(members[*dealt%folds], t)
		*dealt++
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
		t.alerted = t.peak() > threshold
		return
	}
	var watch alert.Watch
	for i, s := range t.states[:t.failsAt] {
		if watch.Observe(s.risk, threshold, horizon) {
			t.lead = t.failsAt - i
		}
		t.alerted = t.alerted || s.risk > threshold && s.doomed
	}
}

func outcomes(traces []*episodeTrace) Outcomes {
	var failed, falseAlarms int
	var leads []float64
	for _, t := range traces {
		if !t.failed() {
			falseAlarms += int(indicator(t.alerted))
		} else if failed++; t.alerted {
			leads = append(leads, float64(t.lead))
		}
	}
	o := Outcomes{FalseAlarms: shareOf(falseAlarms, len(traces)-failed), Warned: shareOf(len(leads), failed)}
	if slices.Sort(leads); len(leads) > 0 {
		o.LeadSteps = &Quartiles{quantile(leads, 0.25), quantile(leads, 0.5), quantile(leads, 0.75)}
	}
	return o
}
