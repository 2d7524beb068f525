package present

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/brink-rl/brink/pkg/api"
)

// Rules adds a set of rules with its fit.
func (p *Page) Rules(s *api.Rules) {
	for i, rule := range s.Rules {
		p.Line("Rule %d covers %s of the steps", i+1, percent(rule.Coverage))
		p.Table("  ", [][]string{
			{"IF like", fmt.Sprintf("%s, episode %s, step %d", cmp.Or(rule.Agent, "the agent"), rule.Episode, rule.Step)},
			{"", named(s.Features, rule.State)},
			{"DO", ruleAction(s, rule.Action)},
			{"Risk", Risk(rule.Risk) + direction(rule)},
		})
		p.Line("")
	}
	p.Line("OTHERWISE (%s) DO %s", percent(s.DefaultCoverage), ruleAction(s, s.Default))

	fit := s.HeldOut
	p.Line("\nOn %s (%s):", Count(fit.Episodes, "held-out episode", "held-out episodes"), Count(fit.Steps, "step", "steps"))
	if fit.R2 == nil {
		p.Line("  the action never varies, so there is nothing to explain")
	} else {
		p.Line("  R² %.2f", *fit.R2)
	}
	if fit.Accuracy != nil {
		p.Line("  the likeliest action is right %s of the time, and the commonest alone %s", percent(*fit.Accuracy), percent(*fit.Commonest))
	}
	p.notes(append([]string{s.Caveat}, s.Notes...))
}

// ruleAction returns a continuous action, or the likeliest discrete ones.
func ruleAction(s *api.Rules, action []float64) string {
	if !s.Actions.Discrete {
		return numbers(action)
	}
	const listed, least = 3, 0.05
	choices := make([]int, len(action))
	for i := range choices {
		choices[i] = i
	}
	slices.SortStableFunc(choices, func(a, b int) int { return cmp.Compare(action[b], action[a]) })
	var texts []string
	for rank, choice := range choices[:min(listed, len(choices))] {
		if rank == 0 || action[choice] >= least {
			texts = append(texts, fmt.Sprintf("action %d (%.0f%%)", s.Actions.First+choice, 100*action[choice]))
		}
	}
	return strings.Join(texts, ", ")
}

func direction(rule api.Rule) string {
	if rule.Direction == nil {
		return ", with no direction: " + rule.Reason
	}
	return ", in the direction " + leading(rule.TopFeatures)
}
