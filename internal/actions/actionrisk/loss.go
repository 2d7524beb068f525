package actionrisk

import (
	"slices"

	"github.com/brink-rl/brink/internal/actions/experience"
	"github.com/brink-rl/brink/pkg/api"
)

// Loss returns where an episode of any log with the table's features was lost, or false if it has no failure.
func (t *Table) Loss(log *experience.Log, e experience.Episode) (api.Loss, bool) {
	failure, failed := log.Failure(e)
	if !failed {
		return api.Loss{}, false
	}
	loss := api.Loss{Origin: e.Origin, FailedAt: e.At(failure).Step, Cause: api.LostUnknown}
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
		loss.Cause = api.LostFromStart
	}
	return loss, true
}

func (t *Table) blame(loss *api.Loss, n *node, bin int) {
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
		loss.Cause = api.LostByAction
	default:
		loss.Cause = api.LostByChance
	}
}

// Losses returns those of a log's episodes that failed, in its order.
func (t *Table) Losses(log *experience.Log) []api.Loss {
	losses := []api.Loss{}
	for _, e := range log.Episodes {
		if loss, failed := t.Loss(log, e); failed {
			losses = append(losses, loss)
		}
	}
	return losses
}
