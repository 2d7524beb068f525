package actionrisk

import (
	"github.com/brink-rl/brink/pkg/episode"
)

// A Verdict sums up a state's prospects in a word.
type Verdict string

const (
	// Unfamiliar: the log holds nothing like the state.
	Unfamiliar Verdict = "unfamiliar"
	// TooLittleData: no action was taken MinCount times at the state's node.
	TooLittleData Verdict = "too_little_data"
	// DeadEnd: the best known actions fail nine times in ten.
	DeadEnd Verdict = "dead_end"
	// Avoidable: the risk is at least one in twenty, and other actions would halve it.
	Avoidable Verdict = "avoidable"
	// Hard: the risk is at least one in twenty, and no known actions would halve it.
	Hard Verdict = "hard"
	Low  Verdict = "low"
)

// An Answer gives the chances of a failure within the horizon from one state.
type Answer struct {
	Verdict Verdict `json:"verdict"`
	Node    int32   `json:"node"`
	// Visits counts the logged steps from the node.
	Visits int `json:"visits"`
	// Risk is under the logged policy, and Lowest under the best choice among
	// known actions at every step. Both are nil without enough data.
	Risk   *float64 `json:"risk"`
	Lowest *float64 `json:"lowest_risk"`
	// Actions lists those that were taken at the node. It is empty for an unfamiliar state.
	Actions []Action `json:"actions"`
	// Untried counts the actions that were not taken MinCount times. One of them may be better than any known.
	Untried int `json:"untried"`
}

// An Action is what followed one action at a node.
type Action struct {
	// Action is a discrete action's number, or the typical one of a bin of continuous actions.
	Action []float32 `json:"action"`
	Count  int       `json:"count"`
	// Failures counts the times that a failure followed within the horizon.
	Failures int `json:"failures"`
	// Risk is for this action followed by the logged policy, and Lowest for it
	// followed by the best known actions. Both are nil below MinCount.
	Risk   *float64 `json:"risk"`
	Lowest *float64 `json:"lowest_risk"`
}

// Extremes returns the known actions of highest and of lowest risk. They are zero if none is known.
func (a Answer) Extremes() (riskiest, safest Action) {
	for _, action := range a.Actions {
		if action.Risk != nil && (riskiest.Risk == nil || *action.Risk > *riskiest.Risk) {
			riskiest = action
		}
		if action.Risk != nil && (safest.Risk == nil || *action.Risk < *safest.Risk) {
			safest = action
		}
	}
	return riskiest, safest
}

// Answers returns an answer for each state, as it is logged.
func (t *Table) Answers(states episode.Rows) ([]Answer, error) {
	if err := episode.CheckStates(states, t.features); err != nil {
		return nil, err
	}
	answers := make([]Answer, states.Len())
	for i := range answers {
		answers[i] = t.answer(t.locate(states.Row(i)))
	}
	return answers, nil
}

// Bins returns the number of actions that an answer may list.
func (t *Table) Bins() int { return t.bins.len() }

func (t *Table) answer(id int32, familiar bool) Answer {
	if !familiar {
		return Answer{Verdict: Unfamiliar, Node: id, Actions: []Action{}, Untried: t.bins.len()}
	}
	n := &t.nodes[id]
	answer := Answer{Verdict: n.verdict(), Node: id, Visits: n.visits, Actions: []Action{}, Untried: t.bins.len()}
	if n.known() {
		answer.Risk, answer.Lowest = new(n.risk), new(n.lowest)
	}
	for _, a := range n.actions {
		if answer.Actions = append(answer.Actions, t.describe(a)); a.known() {
			answer.Untried--
		}
	}
	return answer
}

func (t *Table) describe(a action) Action {
	described := Action{Action: t.bins.typical[a.bin], Count: a.count, Failures: a.failures}
	if a.known() {
		described.Risk, described.Lowest = new(a.risk), new(a.lowest)
	}
	return described
}

func (n *node) verdict() Verdict {
	switch {
	case !n.known():
		return TooLittleData
	case n.lowest >= 0.9:
		return DeadEnd
	case n.risk < 0.05:
		return Low
	case n.lowest <= n.risk/2:
		return Avoidable
	}
	return Hard
}

// A Place is the answer for a node, with the mean of its states.
type Place struct {
	State []float32 `json:"state"`
	Answer
}

func (t *Table) place(id int32) Place {
	place := Place{Answer: t.answer(id, true)}
	for _, value := range t.nodes[id].state {
		place.State = append(place.State, float32(value))
	}
	return place
}
