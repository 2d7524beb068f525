package actionrisk

import (
	"slices"

	"github.com/brink-rl/brink/internal/actions/experience"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/dataset"
)

// Loss returns where an episode of any log with the table's features was lost, or false if it has no failure.
func (t *Table) Loss(e *dataset.Episode) (api.Loss, bool) {
	failure, failed := experience.FirstFailure(e)
	if !failed {
		return api.Loss{}, false
	}
	loss := api.Loss{Origin: experience.Origin(e, 0), FailedAt: e.FirstStep + int64(failure), Cause: api.LostUnknown}
	lost := failure // the first state that is known to be lost, of those after the last that is not
	for i := failure - 1; i >= 0; i-- {
		id, familiar := t.locate(e.States.Row(i))
		switch n := &t.nodes[id]; {
		case !familiar || !n.known():
		case n.lowest >= 0.5:
			lost = i
		default:
			loss.Origin, loss.Through = experience.Origin(e, i), e.FirstStep+int64(lost-1)
			if lost == i+1 {
				t.blame(&loss, n, t.bins.of(e.Actions.Row(i)))
			}
			return loss, true
		}
	}
	loss.Through = e.FirstStep + int64(max(lost-1, 0))
	if lost == 0 {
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
	loss.Taken = new(t.describe(n.actions[i]))
	switch {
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
		if loss, failed := t.Loss(e.Episode); failed {
			losses = append(losses, loss)
		}
	}
	return losses
}
