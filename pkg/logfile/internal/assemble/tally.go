package assemble

import (
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/logfile/internal/layout"
	"github.com/brink-rl/brink/pkg/logfile/internal/table"
)

// A Tally counts a table's episodes, and how they ended.
type Tally struct {
	Labelled               bool // a rule or a column says what is fatal
	Steps                  int64
	Episodes               int
	Fatal, Safe, Truncated int
	Lengths                Range
	FatalLengths           Range
	FatalAtLongest         int

	Unflagged      int // episodes with no flag on their last row, in a table that has flags
	UnflaggedFatal int
	Repeated       int // episodes whose last logged state stands for their final one
	Reused         int // episodes whose id an earlier one had
	Gaps           int
	FirstGap       string

	layout                          *layout.Layout
	terminated, terminatedAtLongest int
	lastRewards                     Range
	outcomes                        []outcome
}

// A Range holds the least and greatest of some numbers, and how often each came.
type Range struct {
	Least, Greatest     float64
	AtLeast, AtGreatest int
}

func (r *Range) add(v float64) {
	if r.AtLeast == 0 || v < r.Least {
		r.Least, r.AtLeast = v, 0
	}
	if r.AtGreatest == 0 || v > r.Greatest {
		r.Greatest, r.AtGreatest = v, 0
	}
	if v == r.Least {
		r.AtLeast++
	}
	if v == r.Greatest {
		r.AtGreatest++
	}
}

// An outcome counts a column's values in episodes' last rows.
type outcome struct {
	name   string
	isText bool
	offset int
	counts map[string]int
}

const maxOutcomes, maxOutcomeValues = 4, 8

func newTally(l *layout.Layout) *Tally { return &Tally{layout: l} }

func (t *Tally) watchOutcomes(d *decoder) {
	for _, i := range t.layout.Outcomes[:min(len(t.layout.Outcomes), maxOutcomes)] {
		isText := d.columns[i].Kind == table.Text
		t.outcomes = append(t.outcomes, outcome{d.columns[i].Name, isText, d.keep(isText, layout.Ref{Column: i}), map[string]int{}})
	}
}

func (t *Tally) count(d *decoder, e *ending, end episode.End) {
	length := float64(e.length)
	if length > t.Lengths.Greatest {
		t.FatalAtLongest, t.terminatedAtLongest = 0, 0
	}
	t.Episodes++
	t.Lengths.add(length)
	atLongest, unflagged := int(truth(length == t.Lengths.Greatest)), int(truth(hasEnds(t.layout) && !e.marks.ends()))
	t.Unflagged += unflagged
	if e.marks.terminated() {
		t.terminated, t.terminatedAtLongest = t.terminated+1, t.terminatedAtLongest+atLongest
	}
	switch end {
	case episode.Fatal:
		t.Fatal, t.FatalAtLongest, t.UnflaggedFatal = t.Fatal+1, t.FatalAtLongest+atLongest, t.UnflaggedFatal+unflagged
		t.FatalLengths.add(length)
	case episode.Safe:
		t.Safe++
	default:
		t.Truncated++
	}
	if t.layout.Reward.Refs != nil {
		if reward := float64(e.value(d.fields[rewardField].offset)); !math.IsNaN(reward) {
			t.lastRewards.add(reward)
		}
	}
	for _, o := range t.outcomes {
		if value := e.value(o.offset); value != value || len(o.counts) > maxOutcomeValues {
			continue
		} else if o.isText {
			o.counts[d.words.text(value)]++
		} else {
			o.counts[fmt.Sprint(value)]++
		}
	}
}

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
	plainText  = regexp.MustCompile(`^[\pL\pN _.:/-]{1,60}$`)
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
	switch r := t.lastRewards; {
	case r.Least < 0 && r.AtLeast < t.Episodes && (r.AtLeast > 1 || r.Least == math.Trunc(r.Least)):
		return fmt.Sprintf("reward <= %v", float32(r.Least))
	case t.Lengths.AtGreatest > 1 && t.Lengths.AtGreatest < t.Episodes && (t.terminated == 0 || t.terminatedAtLongest > 1):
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
