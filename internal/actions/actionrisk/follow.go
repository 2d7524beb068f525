package actionrisk

import (
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/dataset"
)

// Follow answers for an episode's last steps before its first failure, or before its end if it has none.
func (t *Table) Follow(e *dataset.Episode, steps int) api.EpisodeActions {
	var c api.EpisodeActions
	last := e.Steps()
	if loss, failed := t.Loss(e); failed {
		c.Loss, last = &loss, int(loss.FailedAt-e.FirstStep)
	}
	type place struct {
		node     int32
		familiar bool
	}
	first, listed := max(0, last-steps), map[place]int{}
	c.FirstStep = e.FirstStep + int64(first)
	for i := first; i < last; i++ {
		var at place
		at.node, at.familiar = t.locate(e.States.Row(i))
		if _, ok := listed[at]; !ok {
			listed[at], c.Answers = len(c.Answers), append(c.Answers, t.answer(at.node, at.familiar))
		}
		c.Steps = append(c.Steps, listed[at])
	}
	return c
}
