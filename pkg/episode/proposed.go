package episode

import (
	"regexp"
	"strconv"
)

// proposedPrefix, with a number from 0, names a column of the action that the policy proposed before a guard changed it.
const proposedPrefix = "proposed_action_"

var proposedName = regexp.MustCompile(`^` + proposedPrefix + `\d+$`)

// IsProposed reports whether a column holds a value of the proposed action.
func IsProposed(column string) bool { return proposedName.MatchString(column) }

// Proposed returns the action that the policy proposed at a step, or nil if it was not logged.
func (s *Segment) Proposed(step int) []float32 {
	var action []float32
	for j := range s.Actions.Width {
		values := s.Column(proposedPrefix + strconv.Itoa(j))
		if step >= len(values) {
			return nil
		}
		action = append(action, values[step])
	}
	return action
}
