package experts

import (
	"slices"

	"github.com/brink-rl/brink/pkg/policy/internal/root"
	"github.com/brink-rl/brink/pkg/policy/papi"
)

// The parts of the KL limit that emptying rules, and then refilling them, may use.
const (
	emptyShare  = 0.5
	refillShare = 0.66
)

// heaviestRefill is the most weight that a refilled rule starts with.
const heaviestRefill = 10

// prune empties the lightest rules, as many as the policy can spare, and refills
// them with the steps of greatest advantage. It reports whether it found any.
func prune(m Mixture, o papi.Objective) (Mixture, bool) {
	m = m.clone()
	phi, actions := m.similarities(o.States), m.actionColumns()
	cost := func() float64 { return o.Old.MeanKL(newBlend(phi, m.Weights, actions).means) }

	var emptied []int
	for _, k := range ascending(m.Weights) {
		weight := m.Weights[k]
		if m.Weights[k] = 0; len(emptied) == len(o.States) || cost() >= emptyShare*o.Limits.KL {
			m.Weights[k] = weight
			break
		}
		emptied = append(emptied, k)
	}
	if len(emptied) == 0 {
		return m, false
	}

	best := ascending(o.Advantages)
	slices.Reverse(best)
	for i, k := range emptied {
		m.Prototypes[k], m.Actions[k] = o.States[best[i]], o.Actions[best[i]]
	}
	phi, actions = m.similarities(o.States), m.actionColumns()
	refill := func(share float64) {
		for _, k := range emptied {
			m.Weights[k] = share * heaviestRefill
		}
	}
	refill(root.Furthest(20, func(share float64) bool {
		refill(share)
		return cost() < refillShare*o.Limits.KL
	}))
	return m, true
}
