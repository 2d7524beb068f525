package layout

import (
	"fmt"
	"slices"
	"strings"

	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/logfile/internal/table"
)

func (d *detector) findStepFields() {
	o := d.options
	rewards, actions := rewardNames, actionStems
	if _, terse := d.byName["s"]; terse && len(d.vector("s")) > 0 && d.columns[d.byName["s"]].Shape != nil || len(d.vector("s")) > 1 {
		rewards, actions = append(slices.Clone(rewards), "r"), append(slices.Clone(actions), "a")
	}
	d.Reward = Field{Name: "reward", Refs: d.refs(appendFound(nil, d.single("reward", o.Reward, rewards)))}

	probabilities := d.findVector("probabilities", o.Probabilities, probabilityStems)
	// One number is the probability of the chosen action alone, which is of no use.
	if refs := d.refs(probabilities); len(refs) > 1 || o.Probabilities != "" {
		d.Probabilities = Field{"probabilities", refs, true}
		d.claim("action probabilities", probabilities...)
	} else if len(refs) == 1 && strings.HasPrefix(d.names[refs[0].Column], "action") {
		d.roles[refs[0].Column] = ignoredBookkeeping
	}

	var columns []int
	for _, name := range o.Action {
		columns = append(columns, d.findVector("action", name, nil)...)
	}
	if o.Action == nil {
		if columns = d.findVector("action", "", actions); columns == nil {
			columns = d.partsOfAction()
		}
	}
	if i := slices.IndexFunc(columns, func(i int) bool { return d.columns[i].Kind == table.Text }); i >= 0 {
		d.claim("ignored: actions as text", columns...)
		d.Warnings = append(d.Warnings, fmt.Sprintf("column %q names its actions, so they are left out. Number them from 0 to get the risk of each action", d.columns[columns[i]].Name))
		return
	}
	d.claim("action", columns...)
	if d.Action = (Field{Name: "action", Refs: d.refs(columns)}); max(len(d.Action.Refs), len(d.Probabilities.Refs)) > episode.MaxWidth {
		d.failf("an action, or its probabilities, has over %d values, which is the limit. Pass --action-column none --probabilities-column none", episode.MaxWidth)
	}
}

// partsOfAction returns the columns that name an action's values, in the order of the earlier tables.
func (d *detector) partsOfAction() []int {
	columns := d.where(d.isPartOfAction)
	place := func(i int) int { return slices.Index(d.options.ActionOrder, d.names[i]) }
	slices.SortStableFunc(columns, func(a, b int) int { return place(a) - place(b) })
	for _, i := range columns {
		d.ActionColumns = append(d.ActionColumns, d.names[i])
	}
	return columns
}

func (d *detector) isPartOfAction(i int) bool {
	name, isPart := strings.CutPrefix(d.names[i], "action_")
	isAbout := slices.ContainsFunc(words("prob log dist mask value count noise mean std"), func(word string) bool { return strings.HasPrefix(name, word) })
	return strings.HasPrefix(strings.ToLower(d.columns[i].Name), "a:") || isPart && !isAbout && d.columns[i].Kind == table.Numbers
}

// findLogits takes logits for the probabilities of a discrete action. RLlib logs
// Q-values and the parameters of a Gaussian under the same name as its logits, so
// those count only beside the chosen action's probability, which tells them apart.
func (d *detector) findLogits() {
	if d.Probabilities.Refs != nil || d.options.Probabilities != "" || len(d.Action.Refs) != 1 {
		return
	}
	columns := d.findVector("probabilities", "", logitStems)
	if logp, exists := d.byName["action_logp"]; columns == nil && exists && d.isScalar(logp) {
		columns, d.LogProbability = d.vector("action_dist_inputs"), logp
	}
	if refs := d.refs(columns); len(refs) > 1 && len(refs) <= episode.MaxWidth {
		d.Probabilities, d.AreLogits = Field{"probabilities", refs, true}, true
		d.claim("logits of the actions", columns...)
	}
}
