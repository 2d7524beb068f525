package evaluate

import (
	"cmp"
	"context"
	"slices"

	"github.com/brink-rl/brink/internal/kernel/parallel"
)

// WarnedInTime is the share of the failures that Options.Lead sets out to warn of.
const WarnedInTime = 0.9

// triedRates are the false-alarm rates at which every horizon is replayed, besides the model's own.
var triedRates = []float64{0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.5}

// replayAll returns the replays that the episodes allow, by horizon and then by rate.
func replayAll(ctx context.Context, traces []*episodeTrace, horizons []int, ownRate float64, options Options) []*replay {
	rates := slices.Compact(slices.Sorted(slices.Values(append(slices.Clone(triedRates), ownRate))))
	replays := make([]*replay, len(horizons)*len(rates))
	parallel.For(len(replays), 1, func(i int) {
		if bin := i / len(rates); ctx.Err() == nil {
			replays[i] = replayAlerts(traces, bin, horizons[bin], rates[i%len(rates)], options)
		}
	})
	return slices.DeleteFunc(replays, func(r *replay) bool { return r == nil })
}

// chooseForLead returns the replay with the lowest false-alarm rate that warns of enough
// failures so many steps ahead, or else the one that warns of most. It returns nil where none has a failure.
func chooseForLead(replays []*replay, steps int) *Lead {
	var choices []Lead
	for _, r := range replays {
		inTime := 0
		for _, e := range r.episodes {
			inTime += int(indicator(e.lead >= steps))
		}
		if r.Warned != nil {
			share := ShareOf(inTime, r.Warned.Of)
			choices = append(choices, Lead{Steps: steps, Alerts: r.Alerts, InTime: *share, Met: share.Rate >= WarnedInTime})
		}
	}
	if len(choices) == 0 {
		return nil
	}
	return new(slices.MinFunc(choices, func(a, b Lead) int {
		return cmp.Or(
			cmp.Compare(min(b.InTime.Rate, WarnedInTime), min(a.InTime.Rate, WarnedInTime)),
			cmp.Compare(a.AskedRate, b.AskedRate),
			cmp.Compare(b.InTime.Rate, a.InTime.Rate),
			cmp.Compare(a.Horizon, b.Horizon))
	}))
}

// rankEarly ranks whole episodes by their highest risk at the longest horizon, within a quarter of the median episode's steps.
// One window serves all, since an episode's own length would give its outcome away.
func rankEarly(ctx context.Context, traces []*episodeTrace, options Options) Early {
	lengths := make([]int, len(traces))
	for i, t := range traces {
		lengths[i] = len(t.beforeFailure())
	}
	slices.Sort(lengths)
	early := Early{Steps: max(lengths[len(lengths)/2]/4, 1)}
	var summed []*episodeTrace
	for _, t := range traces {
		if !t.failed() && !t.survived() {
			continue
		}
		peak, before := state{outcome: outcome(t.failed())}, t.beforeFailure()
		for _, s := range before[:min(early.Steps, len(before))] {
			peak.risk = max(peak.risk, s.farRisk)
		}
		summed = append(summed, &episodeTrace{states: []state{peak}, failsAt: t.failsAt})
	}
	ranking := rank(ctx, summed, riskOf, options)
	early.AUROC, early.AUROCInterval = ranking.AUROC, ranking.AUROCInterval
	return early
}
