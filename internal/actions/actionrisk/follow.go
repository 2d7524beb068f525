package actionrisk

import (
	"github.com/brink-rl/brink/internal/actions/experience"
	"github.com/brink-rl/brink/pkg/api"
)

// Follow answers for an episode's last steps before its first failure, or before its end if it has none.
func (t *Table) Follow(log *experience.Log, e experience.Episode, steps int) api.EpisodeActions {
	var c api.EpisodeActions
	last := e.Last
	if loss, failed := t.Loss(log, e); failed {
		c.Loss, last = &loss, e.First+int(loss.FailedAt-e.Step)
	}
	type place struct {
		node     int32
		familiar bool
	}
	first, listed := max(e.First, last-steps), map[place]int{}
	c.FirstStep = e.At(first).Step
	for row := first; row < last; row++ {
		var at place
		at.node, at.familiar = t.locate(log.States.Row(row))
		if _, ok := listed[at]; !ok {
			listed[at], c.Answers = len(c.Answers), append(c.Answers, t.answer(at.node, at.familiar))
		}
		c.Steps = append(c.Steps, listed[at])
	}
	return c
}
