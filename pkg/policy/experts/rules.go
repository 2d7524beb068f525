package experts

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"gonum.org/v1/gonum/floats"
)

// A Rule is one of a mixture's rules, with its part in a set of states.
type Rule struct {
	// Prototype is nil for the default rule.
	Prototype []float64 `json:"prototype"`
	Action    []float64 `json:"action"`
	Weight    float64   `json:"weight"`
	// Share is the rule's average membership over the states.
	Share float64 `json:"share"`
}

// Rules returns the rules that have any weight, those with the greatest share
// of the states first, and then the default rule.
func (m Mixture) Rules(states [][]float64) []Rule {
	shares, rest := m.averageShares(states)
	var rules []Rule
	for k, weight := range m.Weights {
		if weight > 0 {
			rules = append(rules, Rule{m.Prototypes[k], m.Actions[k], weight, shares[k]})
		}
	}
	slices.SortStableFunc(rules, func(a, b Rule) int { return cmp.Compare(b.Share, a.Share) })
	return append(rules, Rule{Action: make([]float64, len(m.Actions[0])), Weight: 1, Share: rest})
}

func (m Mixture) averageShares(states [][]float64) (average []float64, rest float64) {
	average, shares := make([]float64, len(m.Weights)), make([]float64, len(m.Weights))
	for _, state := range states {
		rest += m.Memberships(shares, state) / float64(len(states))
		floats.AddScaled(average, 1/float64(len(states)), shares)
	}
	return average, rest
}

// Text returns the rule as a sentence. Features and actions are named as far as
// names are given, and the names are printed as they are.
func (r Rule) Text(features, actions []string) string {
	if r.Prototype == nil {
		return "OTHERWISE DO " + list(r.Action, actions)
	}
	return fmt.Sprintf("IF the state is like (%s) DO %s", list(r.Prototype, features), list(r.Action, actions))
}

func list(values []float64, names []string) string {
	parts := make([]string, len(values))
	for i, value := range values {
		parts[i] = fmt.Sprintf("%.4g", value)
		if i < len(names) {
			parts[i] = names[i] + "=" + parts[i]
		}
	}
	return strings.Join(parts, ", ")
}
