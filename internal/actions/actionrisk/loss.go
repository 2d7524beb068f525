package actionrisk

import (
	"slices"

	"github.com/brink-rl/brink/internal/actions/experience"
)

// A Cause says how an episode was lost.
type Cause string

const (
	// ByAction: another known action had a far lower risk at best: by 0.2, or by half and at least 0.05.
	ByAction Cause = "action"
	// ByChance: no known action was that much better. Luck, or something that the nodes do not tell apart, decided.
	ByChance Cause = "chance"
	// FromStart: the first state was already lost.
	FromStart Cause = "start"
	// Unknown: too little is known of the states or the action to say more than Step and Through do.
	Unknown Cause = "too_little_data"
)

// A Loss names where an episode that failed was lost: at the last step from
// which the best known actions would more likely than not have avoided the failure.
type Loss struct {
	// Origin has that step. With too little data it was that or a later one, up to Through.
	experience.Origin
	Through int64 `json:"through"`
	// FailedAt is the number of the first state that is a failure.
	FailedAt int64 `json:"failed_at"`
	Cause    Cause `json:"cause"`
	// Taken is the step's action, and Best the known one with the lowest risk. Either may be nil.
	Taken *Action `json:"taken"`
	Best  *Action `json:"best"`
}

// Loss returns where an episode of any log with the table's features was lost, or false if it has no failure.
func (t *Table) Loss(log *experience.Log, e experience.Episode) (Loss, bool) {
	failure, failed := log.Failure(e)
	if !failed {
		return Loss{}, false
	}
	loss := Loss{Origin: e.Origin, FailedAt: e.At(failure).Step, Cause: Unknown}
	lost := failure // the first row that is known to be lost, of those after the last that is not
	for row := failure - 1; row >= e.First; row-- {
		id, familiar := t.locate(log.States.Row(row))
		switch n := &t.nodes[id]; {
		case !familiar || !n.known():
		case n.lowest >= 0.5:
			lost = row
		default:
			loss.Origin, loss.Through = e.At(row), e.At(lost-1).Step
			if lost == row+1 {
				t.blame(&loss, n, t.bins.of(log.Actions.Row(row)))
			}
			return loss, true
		}
	}
	if loss.Through = e.At(max(lost-1, e.First)).Step; lost == e.First {
		loss.Cause = FromStart
	}
	return loss, true
}

func (t *Table) blame(loss *Loss, n *node, bin int) {
	best := action{prospect: prospect{lowest: 2}}
	for _, a := range n.actions {
		if a.known() && a.lowest < best.lowest {
			best = a
		}
	}
	loss.Best = new(t.describe(best))
	i := slices.IndexFunc(n.actions, func(a action) bool { return a.bin == bin })
	if i < 0 {
		return
	}
	switch loss.Taken = new(t.describe(n.actions[i])); {
	case !n.actions[i].known():
	case n.best != nil && n.actions[i].lowest-best.lowest >= min(max(best.lowest, 0.05), 0.2):
		loss.Cause = ByAction
	default:
		loss.Cause = ByChance
	}
}

// Losses returns those of a log's episodes that failed, in its order.
func (t *Table) Losses(log *experience.Log) []Loss {
	losses := []Loss{}
	for _, e := range log.Episodes {
		if loss, failed := t.Loss(log, e); failed {
			losses = append(losses, loss)
		}
	}
	return losses
}
