package drift

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/brink-rl/brink/pkg/api"
)

const (
	// About 1% of the states of new episodes are unfamiliar, so at most this share of episodes is mostly so.
	mostlyUnfamiliar = 0.02
	// A forecast may be too low by this factor without an alert.
	leeway = 1.5

	listedFeatures = 5
)

// oddsFactors are the rises in the odds of a failure that are set against the forecast.
var oddsFactors = [2]float64{2, 8}

// The checks of one agent.
type checks struct {
	unfamiliar, failing evidence
	moves               moves
}

// evidence is a product of likelihood ratios since it was last at or below 1.
type evidence struct {
	product float64
	// These count since then.
	episodes, hits int64
	expected       float64
	raised         bool // and the evidence has not faded since
}

// add reports whether the evidence has newly reached the limit.
func (v *evidence) add(ratio float64, hit bool, expected float64) bool {
	if v.product <= 1 {
		*v = evidence{product: 1}
	}
	v.product, v.episodes, v.expected = min(v.product*ratio, limit), v.episodes+1, v.expected+expected
	if hit {
		v.hits++
	}
	reached := v.product == limit && !v.raised
	v.raised = v.raised || reached
	return reached
}

// An expectation sums up the forecast's risks for the stretches of an episode.
type expectation struct {
	failures float64
	// costs holds, for each of oddsFactors, the logarithm of what the likelihood ratio is divided by.
	costs [len(oddsFactors)]float64
}

func (x *expectation) add(risk float64) {
	x.failures += risk
	for k, factor := range oddsFactors {
		x.costs[k] += math.Log1p((factor - 1) * min(leeway*risk+1e-4, 1))
	}
}

func (x *expectation) ratio(failed bool) (mean float64) {
	for k, factor := range oddsFactors {
		if !failed {
			factor = 1
		}
		mean += factor * math.Exp(-x.costs[k]) / float64(len(oddsFactors))
	}
	return mean
}

// count puts an episode to each check. One that is not typical says nothing of a move.
func (c *checks) count(e *Episode, typical bool, features []string, excesses Excesses) (found []api.Drift) {
	if excesses != nil && e.expected.costs[0] > 0 {
		strange, ratio := 2*e.unfamiliar > e.states, mostlyUnfamiliar/(1-mostlyUnfamiliar)
		if strange {
			ratio = 1 / ratio
		}
		if v := &c.unfamiliar; v.add(ratio, strange, 0) {
			names := e.outOfRange(features, excesses)
			c.moves = moves{} // which would only say the same
			found = append(found, api.Drift{Kind: api.DriftUnfamiliar, Features: names, Message: fmt.Sprintf(
				"in %d of the last %d episodes most states are unlike any in the log, above all in %s: check their units and their order",
				v.hits, v.episodes, strings.Join(names, ", "))})
		}
		if v := &c.failing; v.add(e.expected.ratio(e.failed), e.failed, e.expected.failures) {
			found = append(found, api.Drift{Kind: api.DriftFailures, Features: []string{}, Message: fmt.Sprintf(
				"%d of the last %d episodes failed, where the forecast expected %.1f: its risks are too low for this agent", v.hits, v.episodes, v.expected)})
		}
	}
	if typical && c.moves.add(e) {
		found = append(found, c.moves.describe(features))
		c.moves = moves{} // the next move is measured from here
	}
	return found
}

// outOfRange names the features that lie outside their familiar range, the furthest first, or else the one that is nearest to that.
func (e *Episode) outOfRange(features []string, excesses Excesses) []string {
	sides := [2][]float32{slices.Clone(e.mean), slices.Clone(e.mean)}
	order := make([]int, len(features))
	for j, variance := range e.variance {
		deviation := float32(math.Sqrt(float64(variance)))
		sides[0][j], sides[1][j], order[j] = e.mean[j]-deviation, e.mean[j]+deviation, j
	}
	low, high := excesses(sides[0]), excesses(sides[1])
	excess := func(j int) float32 { return max(low[j], high[j]) }
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(excess(b), excess(a)) })
	var names []string
	for rank, j := range order[:min(listedFeatures, len(order))] {
		if rank == 0 || excess(j) > 1 {
			names = append(names, features[j])
		}
	}
	return names
}
