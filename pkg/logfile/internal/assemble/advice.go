package assemble

import (
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"
)

// Endings describes how the episodes ended, in a few sentences.
func (t *Tally) Endings() []string {
	var lines []string
	if hasEnds(t.layout) {
		lines = append(lines, fmt.Sprintf("Of %d episodes, %d terminated, %d were truncated and %d have no flag.",
			t.Episodes, t.terminated, max(t.Episodes-t.terminated-t.Unflagged, 0), t.Unflagged))
	}
	if shorter := t.Episodes - t.Lengths.AtGreatest; shorter > 0 {
		lines = append(lines, fmt.Sprintf("%d of %d episodes end before step %.0f, the shortest at step %.0f.", shorter, t.Episodes, t.Lengths.Greatest, t.Lengths.Least))
	} else {
		lines = append(lines, fmt.Sprintf("Every episode has %.0f steps.", t.Lengths.Greatest))
	}
	if r := t.lastRewards; r.Least != r.Greatest {
		lines = append(lines, fmt.Sprintf("The last reward runs from %v (in %d) to %v (in %d).", float32(r.Least), r.AtLeast, float32(r.Greatest), r.AtGreatest))
	}
	for _, o := range t.outcomes {
		var parts []string
		for _, value := range slices.Sorted(maps.Keys(o.counts)) {
			parts = append(parts, fmt.Sprintf("%.40q in %d", value, o.counts[value]))
		}
		if len(parts) > 0 && len(parts) <= maxOutcomeValues {
			lines = append(lines, fmt.Sprintf("Column %.60q ends as %s.", o.name, strings.Join(parts, ", ")))
		}
	}
	return lines
}

var (
	soundsBad  = regexp.MustCompile(`(?i)fatal|fail|crash|colli|fell|fall|dead|died|death`)
	soundsGood = regexp.MustCompile(`(?i)succe`)
	plainName  = regexp.MustCompile(`^[A-Za-z_]\w*(\.[A-Za-z_]\w*)*$`)
	plainText  = regexp.MustCompile(`^[\pL\pN _.:/-]+$`)
)

// Suggest returns a rule that may fit, as an example for the user to judge.
func (t *Tally) Suggest() string {
	guard := ""
	if t.terminated > 0 {
		guard = "terminated && "
	}
	for _, o := range t.outcomes {
		if suggestion := o.suggest(guard); suggestion != "" {
			return suggestion
		}
	}
	terminatesAtLimit := t.terminatedLengths.Greatest == t.Lengths.Greatest && t.terminatedLengths.AtGreatest > 1
	switch r := t.lastRewards; {
	case r.Least < 0 && r.AtLeast < t.Episodes && (r.AtLeast > 1 || r.Least == math.Trunc(r.Least)):
		return fmt.Sprintf("reward <= %v", float32(r.Least))
	case t.Lengths.AtGreatest > 1 && t.Lengths.AtGreatest < t.Episodes && (t.terminated == 0 || terminatesAtLimit):
		return fmt.Sprintf("%slength < %.0f", guard, t.Lengths.Greatest)
	case t.terminated > 0:
		return "terminated"
	}
	return identifier(t.layout.Features[0]) + " > 1"
}

func (o *outcome) suggest(guard string) string {
	switch {
	case o.isText:
		for _, value := range slices.Sorted(maps.Keys(o.counts)) {
			if soundsBad.MatchString(value) && plainText.MatchString(value) {
				return fmt.Sprintf("%s == %q", identifier(o.name), value)
			}
		}
	case soundsBad.MatchString(o.name):
		return identifier(o.name)
	case soundsGood.MatchString(o.name):
		return guard + "!" + identifier(o.name)
	}
	return ""
}

// identifier spells a name as a rule must, and safely between a shell's single quotes.
func identifier(name string) string {
	if plainName.MatchString(name) {
		return name
	}
	return strings.ReplaceAll(fmt.Sprintf("col(%q)", name), "'", `\x27`)
}
