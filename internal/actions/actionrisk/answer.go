package actionrisk

import (
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/episode"
)

// Answers returns an answer for each state, as it is logged.
func (t *Table) Answers(states episode.Rows) ([]api.ActionAnswer, error) {
	if err := episode.CheckStates(states, t.features); err != nil {
		return nil, err
	}
	answers := make([]api.ActionAnswer, states.Len())
	for i := range answers {
		answers[i] = t.answer(t.locate(states.Row(i)))
	}
	return answers, nil
}

// Bins returns the number of actions that an answer may list.
func (t *Table) Bins() int { return t.bins.len() }

func (t *Table) answer(id int32, familiar bool) api.ActionAnswer {
	if !familiar {
		return api.ActionAnswer{Verdict: api.ActionsUnfamiliar, Node: id, Actions: []api.ActionRisk{}, Untried: t.bins.len()}
	}
	n := &t.nodes[id]
	answer := api.ActionAnswer{Verdict: n.verdict(), Node: id, Visits: n.visits, Actions: []api.ActionRisk{}, Untried: t.bins.len()}
	if n.known() {
		answer.Risk, answer.Lowest = new(n.risk), new(n.lowest)
	}
	for _, a := range n.actions {
		answer.Actions = append(answer.Actions, t.describe(a))
		if a.known() {
			answer.Untried--
		}
	}
	return answer
}

func (t *Table) describe(a action) api.ActionRisk {
	described := api.ActionRisk{Action: t.bins.typical[a.bin], Count: a.count, Failures: a.failures}
	if a.known() {
		described.Risk, described.Lowest = new(a.risk), new(a.lowest)
	}
	return described
}

func (n *node) verdict() api.ActionVerdict {
	switch {
	case !n.known():
		return api.ActionsUntried
	case n.lowest >= 0.9:
		return api.ActionsDeadEnd
	case n.risk < 0.05:
		return api.ActionsLow
	case n.lowest <= n.risk/2:
		return api.ActionsAvoidable
	}
	return api.ActionsHard
}

func (t *Table) place(id int32) api.ActionPlace {
	place := api.ActionPlace{ActionAnswer: t.answer(id, true)}
	for _, value := range t.nodes[id].state {
		place.State = append(place.State, float32(value))
	}
	return place
}
