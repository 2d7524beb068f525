package layout

import (
	"fmt"
	"slices"
	"strings"

	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/logfile/internal/table"
)

const (
	ignoredBookkeeping = "ignored: an id, a clock or the learner's own"
	ignoredOutcome     = "ignored: an outcome, for use in --fatal"
	ignoredExtra       = "ignored: a cost or info"
	ignoredUnreadable  = "ignored: info that is not read, such as a pickle"
)

// whyIgnored returns the role of a column whose name says that it is no feature, or "".
func (d *detector) whyIgnored(i int) string {
	name, spelled := d.names[i], d.columns[i].Name
	switch {
	case outcome.MatchString(name):
		return ignoredOutcome
	case cost.MatchString(name) || episode.IsProposed(name) || extra.MatchString(spelled) || name == "info" || name == "infos" || d.columns[i].InDict:
		return ignoredExtra
	case d.isRoleName(i) || bookkeeping.MatchString(name) || strings.HasPrefix(spelled, "m:") || strings.HasPrefix(spelled, "r:"):
		return ignoredBookkeeping
	}
	return ""
}

// extraName returns the name under which a column is carried by default: info.cost becomes cost.
func (d *detector) extraName(i int) string {
	if d.names[i] == "costs" {
		return "cost"
	}
	if episode.IsProposed(d.names[i]) {
		return d.names[i]
	}
	return extra.ReplaceAllString(d.columns[i].Name, "")
}

// findExtra finds a column by its own name or by its extraName, or returns -1.
func (d *detector) findExtra(name string) int {
	if i := d.lookup(name); i >= 0 {
		return i
	}
	for i := range d.columns {
		if d.extraName(i) == name {
			return i
		}
	}
	return -1
}

// isAskedFor reports whether the user named a column as a further value of each step.
func (d *detector) isAskedFor(i int) bool {
	return slices.ContainsFunc(d.options.Columns, func(name string) bool { return d.lookup(name) == i })
}

func (d *detector) findExtras() {
	for _, name := range d.options.Columns {
		switch i := d.findExtra(name); {
		case name == episode.RewardColumn:
		case i < 0:
			d.failf("--columns: %s", d.noSuchColumn(name))
		case slices.Contains(d.Features, name):
			d.failf("--columns: %q is a feature too. Leave it out of one", name)
		case d.columns[i].Width() != 1 || d.columns[i].Kind == table.Text:
			d.failf("--columns: column %q must hold one number in each row", name)
		default:
			d.carry(name, i, false)
		}
	}
	for _, name := range d.options.Wanted {
		if i := d.findExtra(name); i >= 0 && d.isScalar(i) && d.roles[i] != "state" {
			d.carry(name, i, true)
		}
	}
	if len(d.Extras) > episode.MaxColumns {
		d.failf("%d further columns are asked for; the limit is %d", len(d.Extras), episode.MaxColumns)
	}
	for _, i := range d.where(func(i int) bool { return d.isScalar(i) && d.whyIgnored(i) == ignoredExtra }) {
		if len(d.Extras) < episode.MaxColumns {
			d.carry(d.extraName(i), i, true)
		}
	}
}

func (d *detector) isScalar(i int) bool {
	return d.columns[i].Kind == table.Numbers && d.columns[i].Width() == 1
}

// carry keeps a column for each step, unless its name is taken.
func (d *detector) carry(name string, i int, optional bool) {
	taken := slices.ContainsFunc(d.Extras, func(f Field) bool { return f.Name == name })
	if taken || name == episode.RewardColumn || slices.Contains(d.Features, name) || episode.CheckName("", name) != nil {
		return
	}
	d.Extras = append(d.Extras, Field{name, []Ref{{i, 0}}, optional})
	if d.roles[i] == "" {
		d.claim("column "+name, i)
	}
}

// explainRest gives the unclaimed columns their reasons, and warns of those that may be features.
func (d *detector) explainRest() {
	var unused, texts, named []int
	for i, column := range d.columns {
		why := d.whyIgnored(i)
		if why == ignoredExtra && column.Kind == table.Unreadable {
			why = ignoredUnreadable
		}
		if (why == ignoredOutcome || d.roles[i] == "" && why == "" && column.Kind == table.Text) && column.Kind != table.Unreadable && column.Width() == 1 {
			d.Outcomes = append(d.Outcomes, i)
		}
		switch {
		case d.roles[i] != "":
		case why != "":
			d.roles[i] = why
			isIndex := d.names[i] == "" || strings.HasPrefix(d.names[i], "unnamed_") || strings.HasPrefix(d.names[i], "index_level_")
			if d.isLoose && why == ignoredBookkeeping && column.Kind == table.Numbers && !isIndex && !d.isRoleName(i) {
				named = append(named, i)
			}
		case strings.Contains(d.names[i], "image") && d.whyNoFeature(i) != "":
			d.roles[i] = "ignored: images"
		case column.Kind == table.Numbers:
			d.roles[i], unused = "ignored: not part of the state", append(unused, i)
		case column.Kind == table.Unreadable:
			d.roles[i] = "ignored: " + column.Problem
			if !strings.HasPrefix(d.names[i], "meta") && d.options.Features == nil && !d.options.Grouped {
				d.Warnings = append(d.Warnings, fmt.Sprintf("%.60q is left out: it %s", column.Name, column.Problem))
			}
		default:
			d.roles[i], texts = "ignored: holds no numbers", append(texts, i)
		}
		d.Roles = append(d.Roles, Role{column.Name, d.roles[i]})
	}
	if d.options.Features != nil || d.options.Require != nil {
		return
	}
	if unused != nil {
		d.Warnings = append(d.Warnings, fmt.Sprintf("left out of the state: %s. To use them, list the features with --features", d.list(unused)))
	}
	if named != nil {
		d.Warnings = append(d.Warnings, fmt.Sprintf("left out of the state, as ids, clocks or a learner's own values: %s. To use them, list the features with --features", d.list(named)))
	}
	if texts != nil {
		d.Warnings = append(d.Warnings, fmt.Sprintf("left out of the state, since they hold no numbers: %s", d.list(texts)))
	}
}
