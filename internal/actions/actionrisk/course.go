package actionrisk

import (
	"github.com/brink-rl/brink/internal/actions/experience"
)

// A Course follows an episode through the table.
type Course struct {
	// Loss is nil for an episode without a failure.
	Loss *Loss `json:"loss"`
	// Steps has for each step from FirstStep on its place in Answers, which lists each answer once.
	FirstStep int64    `json:"first_step"`
	Steps     []int    `json:"steps"`
	Answers   []Answer `json:"answers"`
}

// Course answers for an episode's last steps before its first failure, or before its end if it has none.
func (t *Table) Course(log *experience.Log, e experience.Episode, steps int) Course {
	var c Course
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
