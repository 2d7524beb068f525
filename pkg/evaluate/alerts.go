package evaluate

import (
	"slices"

	"github.com/brink-rl/brink/internal/engine/alert"
)

// folds is the number of groups of episodes, each judged by the threshold of the others.
const folds = 5

// A replay says how alerts would have gone at one horizon and one false-alarm rate.
type replay struct {
	Alerts
	episodes []replayed // in the order of the traces
}

// A replayed episode is neither of these two kinds where nobody saw whether an alert would have been false.
type replayed struct {
	failed, survived bool
	// alerted says that it raised a false alarm or, if it failed, an alert that was in force then.
	alerted bool
	// lead counts the steps from that alert to the failure, and is 0 without one. The episode had so many steps before it.
	lead, steps int
}

// replayAlerts judges every episode by a threshold that was chosen without it. Bin is the horizon's
// place among the traces'. It returns nil where there are too few episodes without a failure to choose one.
func replayAlerts(traces []*episodeTrace, bin, horizon int, rate float64, options Options) *replay {
	var members [folds][]int
	var peaks [folds][]float64
	var failed, survived int
	for _, i := range options.random(forFolds).Perm(len(traces)) {
		switch t := traces[i]; {
		case t.failed():
			members[failed%folds] = append(members[failed%folds], i)
			failed++
		case t.safePeaks[bin] >= 0:
			members[survived%folds] = append(members[survived%folds], i)
			peaks[survived%folds] = append(peaks[survived%folds], t.safePeaks[bin])
			survived++
		}
	}
	r := &replay{episodes: make([]replayed, len(traces))}
	for fold := range folds {
		threshold, ok := alert.Threshold(slices.Concat(slices.Concat(peaks[:fold], peaks[fold+1:])...), rate)
		if !ok {
			return nil
		}
		for _, i := range members[fold] {
			if t := traces[i]; t.failed() {
				r.episodes[i] = watch(t.curves[bin], threshold, horizon)
			} else {
				r.episodes[i] = replayed{survived: true, alerted: t.safePeaks[bin] > threshold}
			}
		}
	}
	r.Horizon, r.AskedRate, r.Outcomes = horizon, rate, outcomes(r.episodes)
	r.Threshold, _ = alert.Threshold(slices.Concat(peaks[:]...), rate)
	return r
}

// watch follows the risks up to a failure, as live monitoring would.
// An alert warns of the failure only if its excursion lasts until then.
func watch(risks []float64, threshold float64, horizon int) replayed {
	e := replayed{failed: true, steps: len(risks)}
	var watch alert.Watch
	for i, risk := range risks {
		if watch.Observe(risk, threshold, horizon) {
			e.lead = len(risks) - i
		}
		e.alerted = e.alerted || risk > threshold && len(risks)-i <= horizon
	}
	if !e.alerted {
		e.lead = 0
	}
	return e
}

func outcomes(episodes []replayed) Outcomes {
	var survived, falseAlarms int
	var leads []float64
	var elapsed float64
	for _, e := range episodes {
		switch {
		case e.survived:
			survived++
			falseAlarms += int(indicator(e.alerted))
		case e.failed:
			leads = append(leads, float64(e.lead))
			elapsed += 1 - float64(e.lead)/float64(max(e.steps, 1))
		}
	}
	slices.Sort(leads)
	missed, _ := slices.BinarySearch(leads, 1)
	warned := leads[missed:]
	o := Outcomes{FalseAlarms: ShareOf(falseAlarms, survived), Warned: ShareOf(len(warned), len(leads))}
	if len(warned) > 0 {
		o.LeadSteps = &Quartiles{quantile(warned, 0.25), quantile(warned, 0.5), quantile(warned, 0.75)}
	}
	if len(leads) > 0 {
		o.LeadOfMost, o.DetectionTime = new(int(leads[len(leads)/10])), new(elapsed/float64(len(leads)))
	}
	if o.Warned != nil && o.FalseAlarms != nil {
		o.BalancedAccuracy = new((o.Warned.Rate + 1 - o.FalseAlarms.Rate) / 2)
	}
	return o
}
