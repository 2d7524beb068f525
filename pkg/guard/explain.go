package guard

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/brink-rl/brink/internal/actions/dynamics"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/forecast"
)

// Explain is ApplyAll that also says what the guard did. Its risks are those that `brink actions` gives.
func (g *Guard) Explain(ctx context.Context, states forecast.States, actions episode.Rows) ([]api.GuardChange, error) {
	guarded, err := g.ApplyAll(ctx, states.Rows, actions)
	if err != nil {
		return nil, err
	}
	both := []episode.Rows{actions, guarded}
	familiar, failedFamiliar := g.forecast.Familiar(ctx, states.Rows)
	own, failedOwn := g.forecast.Risks(ctx, states)
	baseline, failedBaseline := g.model.Baseline(ctx, g.forecast, states, g.model.Usual(ctx, states.Rows))
	known := make([]bool, states.Len())
	ahead, failedAhead := g.model.Ahead(ctx, g.forecast, states, len(both), func(i, k int, code []float32) {
		known[i] = g.model.Actions.Encode(code, both[k].Row(i))
	})
	before, after := g.look(ctx, states.Rows, actions, g.danger), g.look(ctx, states.Rows, guarded, g.danger)
	if err := cmp.Or(failedFamiliar, failedOwn, failedBaseline, failedAhead, ctx.Err()); err != nil {
		return nil, err
	}
	changes := make([]api.GuardChange, states.Len())
	for i := range changes {
		c := &changes[i]
		c.Proposed, c.Action, c.Familiar = slices.Clone(actions.Row(i)), guarded.Row(i), familiar[i] && known[i]
		if c.Familiar {
			c.DangerBefore, c.DangerAfter = new(float64(before[i].danger)), new(float64(after[i].danger))
		}
		if c.Familiar && g.forecast.Info().Kind != api.Chain { // a chain knows nothing of a mean next state
			c.RiskBefore, c.RiskAfter = new(dynamics.Anchor(own[i], ahead[2*i], baseline[i])), new(dynamics.Anchor(own[i], ahead[2*i+1], baseline[i]))
		}
		c.Words = g.words(c)
	}
	return changes, nil
}

// words names the values that changed most: up to three, each by at least half as much as the first.
func (g *Guard) words(c *api.GuardChange) string {
	switch {
	case !slices.Equal(c.Action, c.Proposed):
	case !c.Familiar:
		return "left alone: the log holds nothing like this"
	case *c.DangerBefore <= safeUpTo:
		return "left alone: the state is safe"
	default:
		return "left alone: no action is clearly safer"
	}
	var changed []int
	for j := range c.Action {
		if c.Action[j] != c.Proposed[j] {
			changed = append(changed, j)
		}
	}
	var parts []string
	if g.info.Discrete {
		for _, j := range changed {
			parts = append(parts, fmt.Sprintf("%s %g in place of %g", g.info.ActionNames[j], c.Action[j], c.Proposed[j]))
		}
		return strings.Join(parts, ", ")
	}
	size := func(j int) float32 {
		return max(c.Action[j]-c.Proposed[j], c.Proposed[j]-c.Action[j]) * g.model.Actions.Gain(j)
	}
	slices.SortStableFunc(changed, func(a, b int) int { return cmp.Compare(size(b), size(a)) })
	for _, j := range changed[:min(len(changed), 3)] {
		word := "less "
		if c.Action[j] > c.Proposed[j] {
			word = "more "
		}
		if 2*size(j) >= size(changed[0]) {
			parts = append(parts, word+g.info.ActionNames[j])
		}
	}
	return strings.Join(parts, ", ")
}
