package repair

import (
	"cmp"
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/brink-rl/brink/internal/actions/experience"
	"github.com/brink-rl/brink/pkg/nearest"
)

// deterministic says why the agent seems to leave nothing to chance, or returns "".
func (p *problem) deterministic(ctx context.Context) string {
	const advice = ", so the log shows nothing of what another action would do, and a tilt would change nothing. Log the agent as it draws its actions at random, and repair that"
	switch {
	case !p.logged() && p.repeatsItself(ctx):
		return "the agent is deterministic: in like states it takes the same action" + advice
	case !p.logged():
		return ""
	}
	// A step has explored if its action was not among the likeliest.
	var explored, expected, chance float64
	rows, own := rowsOf(p.trials), make([]float64, p.Space.Size)
	for _, row := range rows {
		p.probabilities(own, row)
		highest := floats.Max(own)
		chance += 1 - highest
		expected += 1 - highest*float64(floats.Count(func(q float64) bool { return q == highest }, own))
		if own[p.Choice(row)] < highest {
			explored++
		}
	}
	switch {
	case chance < 1e-3*float64(len(rows)):
		return "the agent is deterministic: its logged probabilities give one action all the chance" + advice
	case expected > 20 && explored < 0.05*expected:
		return "the agent is deterministic: it takes its likeliest action, and does not draw from its logged probabilities" + advice
	}
	return ""
}

// repeatsItself reports whether the most alike pairs of states have all but the same action.
// Noise would set them apart however alike they are.
func (p *problem) repeatsItself(ctx context.Context) bool {
	const latest, queries, closestShare = 200_000, 4000, 0.1
	rows := p.StepRows()
	rows = rows[max(0, len(rows)-latest):]
	index := nearest.New(p.Scaled.Width)
	index.Add(experience.Gather(p.Scaled, rows))

	type pair struct{ squared, difference float64 }
	var pairs []pair
	var found []nearest.Neighbour
	one, other := make([]float64, p.Space.Size), make([]float64, p.Space.Size)
	difference := func(a, b int) float64 {
		p.Encode(one, a)
		p.Encode(other, b)
		return math.Pow(floats.Distance(one, other, 2), 2)
	}
	sample, usual := experience.Sample(len(rows), queries, 0), 0.0
	for k, i := range sample {
		if ctx.Err() != nil {
			return false
		}
		found = index.KNearest(p.Scaled.Row(rows[i]), 2, found)
		if int(found[0].ID) == i {
			found[0] = found[1]
		}
		pairs = append(pairs, pair{found[0].Squared, difference(rows[i], rows[found[0].ID])})
		usual += difference(rows[i], rows[sample[(k+1)%len(sample)]]) / float64(len(sample))
	}
	slices.SortStableFunc(pairs, func(a, b pair) int { return cmp.Compare(a.squared, b.squared) })
	closest, alike := pairs[:1+int(closestShare*float64(len(pairs)))], 0.0
	for _, pair := range closest {
		alike += pair.difference / float64(len(closest))
	}
	return alike <= 0.02*usual // an action jumps at the border between two choices
}
