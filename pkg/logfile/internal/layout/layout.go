// Package layout works out what each column of a table means, from its name and
// the user's options.
package layout

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/logfile/internal/table"
)

// None, given as the name of a column, says that no column has the role.
const None = "none"

// A Mapping names the columns of each role, where their names are not the usual ones.
type Mapping struct {
	Episode, Env                            []string // several columns make one id
	Agent, Step                             string
	State, NextState                        string // a column of lists, or the stem of numbered columns
	Action                                  []string
	Probabilities                           string
	Reward                                  string
	Terminated, Truncated, Done, End, Cause string
}

// Options say what the user knows of a table, and what is needed from it.
type Options struct {
	Mapping
	Features, Require []string
	Exactly           bool // the table may have no features but the required ones
	Columns, Wanted   []string
	Grouped           bool              // the table knows its episodes and their order
	LeftOut           map[string]string // columns that are no features, each with what it is
	// An earlier table's OwnFeatures and ActionColumns. The same names take the same places here.
	FeatureOrder, ActionOrder []string
}

// A Ref is one value of a row.
type Ref struct{ Column, Index int }

// A Field is a value or vector of each step.
type Field struct {
	Name     string
	Refs     []Ref // none if it was not logged
	Optional bool  // it may be left off the steps that lack it
}

// A Role tells what became of a column.
type Role struct {
	Column string `json:"column"`
	Role   string `json:"role"`
}

// A Layout says where a table keeps each part of a transition. A single column is -1 if absent.
type Layout struct {
	Features    []string
	State, Next []Ref // Next is nil where each row is a state
	// Guessed is nil where the user, a model or a vector says what the features are.
	// Otherwise it has the column of each feature that is a whole column.
	Guessed []string
	// OwnFeatures and ActionColumns are the table's own names for them, if they are more than numbers.
	OwnFeatures, ActionColumns []string

	Episode, Env []int
	Agent, Step  int // the agent is one of Env too

	Terminated, Truncated, Done, Start, Fatal, End, Cause int

	Action, Probabilities, Reward Field
	Extras                        []Field
	// AreLogits says that Probabilities holds logits. LogProbability, if it is
	// logged, is that of the chosen action, and shows whether they really are.
	AreLogits      bool
	LogProbability int

	Outcomes []int // columns that may tell how an episode went
	Roles    []Role
	Warnings []string
}

// Detect finds the layout of a table with the given columns.
func Detect(columns []table.Column, options Options) (*Layout, error) {
	d := &detector{Layout: &Layout{LogProbability: -1}, columns: columns, options: options, roles: make([]string, len(columns)), byName: map[string]int{}}
	for i := range columns {
		d.names = append(d.names, normal(columns[i].Name))
	}
	for i, name := range slices.Backward(d.names) {
		d.byName[name] = i
	}
	for name, what := range options.LeftOut {
		if i := d.lookup(name); i >= 0 {
			d.roles[i] = "ignored: " + what
			if next := d.successor(i); next >= 0 {
				d.roles[next] = d.roles[i]
			}
		}
	}
	for _, stage := range []func(){d.findOrder, d.findEnds, d.findStepFields, d.findLogits, d.findFeatures, d.findExtras} {
		if stage(); d.err != nil {
			return nil, d.err
		}
	}
	d.explainRest()
	return d.Layout, nil
}

type detector struct {
	*Layout
	columns []table.Column
	options Options
	names   []string       // the columns' normal names
	byName  map[string]int // the first column of each normal name
	roles   []string       // "" until a column is claimed
	isLoose bool           // no column is called a state
	err     error          // the first
}

func (d *detector) failf(format string, args ...any) {
	if d.err == nil {
		d.err = fmt.Errorf(format, args...)
	}
}

func (d *detector) findOrder() {
	o := d.options
	d.Agent, d.Step = -1, -1
	if o.Grouped {
		d.Episode, d.Agent = appendFound(nil, d.single("episode", "", []string{"episode_names"})), d.single("agent", "", []string{"episode_agents"})
		return
	}
	for _, name := range o.Episode {
		d.Episode = appendFound(d.Episode, d.single("episode", name, nil))
	}
	if i, exists := d.byName["agent"]; o.Agent != "" || !exists || d.columns[i].Width() == 1 {
		d.Agent = d.single("agent", o.Agent, agentNames)
	}
	if d.Agent >= 0 && d.columns[d.Agent].Kind == table.Blank {
		d.Agent = -1
	}
	d.Env = appendFound(nil, d.Agent)
	for _, name := range o.Env {
		d.Env = appendFound(d.Env, d.single("env", name, nil))
	}
	if o.Episode == nil {
		d.Episode = appendFound(nil, d.single("episode", "", episodeNames))
	}
	for _, name := range streamNames {
		// RLlib logs agent_id as a column of nulls.
		if i, exists := d.byName[name]; exists && o.Env == nil && d.columns[i].Kind != table.Blank {
			d.Env = appendFound(d.Env, d.single("env", "", []string{name}))
		}
	}
	d.Step = d.single("step", o.Step, stepNames)
}

func (d *detector) findEnds() {
	o := d.options
	d.End = d.single("end", o.End, endNames)
	d.Terminated = d.single("terminated", o.Terminated, d.flagsNamed(terminatedName))
	d.Truncated = d.single("truncated", o.Truncated, d.flagsNamed(truncatedName))
	d.Done = d.single("done", o.Done, d.flagsNamed(doneName))
	d.Start = d.single("start", "", startNames)
	d.Fatal = d.single("fatal", "", fatalNames)
	d.Cause = d.single("cause", o.Cause, causeNames)
	if d.End >= 0 && d.columns[d.End].Kind == table.Numbers && d.Done < 0 && o.End == "" {
		// A flag called "end" says that an episode ended, not how.
		d.Done, d.End, d.roles[d.End] = d.End, -1, "done"
	}
}

// single claims the column that the user gave for a role, or else the first with a usual name.
func (d *detector) single(role, given string, usual []string) int {
	found := -1
	if given == None {
		return -1
	} else if given != "" {
		if found = d.lookup(given); found < 0 {
			d.failf("--%s-column: %s", role, d.noSuchColumn(given))
			return -1
		}
	}
	for _, name := range usual {
		if i, exists := d.byName[name]; exists && found < 0 && d.roles[i] == "" && !d.isReserved(i) {
			found = i
		}
	}
	if found < 0 {
		return -1
	}
	if d.claim(role, found); d.columns[found].Width() != 1 {
		d.failf("column %q has %d values in a row, but the %s is one. If they come from parallel environments, write a row for each, with a column env",
			d.columns[found].Name, d.columns[found].Width(), role)
	}
	return found
}

// isReserved reports whether the user gave a column to some role by name.
func (d *detector) isReserved(i int) bool {
	m := d.options.Mapping
	given := slices.Concat(m.Episode, m.Env, m.Action, []string{m.Agent, m.Step, m.State, m.NextState, m.Reward, m.Terminated, m.Truncated, m.Done, m.End, m.Cause})
	return slices.Contains(given, d.columns[i].Name) || d.names[i] == "t" && slices.Contains(d.options.Features, d.columns[i].Name)
}

// findVector returns the columns of the vector that the user gave, or else of the first usual stem.
func (d *detector) findVector(role, given string, usual []string) []int {
	if given == None {
		return nil
	} else if given != "" {
		usual = []string{normal(given)}
	}
	for _, stem := range usual {
		if columns := d.vector(stem); columns != nil {
			return columns
		}
	}
	if given != "" {
		d.failf("--%s-column: %s", role, d.noSuchColumn(given))
	}
	return nil
}

// vector returns the unclaimed column of that name or, by number, the numbered columns of that stem.
func (d *detector) vector(stem string) []int {
	if i, exists := d.byName[stem]; exists && d.roles[i] == "" {
		return []int{i}
	}
	columns := d.where(func(i int) bool {
		if !strings.HasPrefix(d.names[i], stem) {
			return false
		}
		own, number := splitNumber(d.names[i])
		return own == stem && number >= 0
	})
	slices.SortStableFunc(columns, func(a, b int) int { return cmp.Compare(d.number(a), d.number(b)) })
	return columns
}

func (d *detector) number(column int) int {
	_, number := splitNumber(d.names[column])
	return number
}

// where returns the unclaimed columns that pass a test.
func (d *detector) where(passes func(column int) bool) (columns []int) {
	for i := range d.columns {
		if d.roles[i] == "" && passes(i) {
			columns = append(columns, i)
		}
	}
	return columns
}

// claim gives columns a role. They must be readable.
func (d *detector) claim(role string, columns ...int) {
	for _, i := range columns {
		if column := &d.columns[i]; column.Kind == table.Unreadable {
			d.failf("%q %s", column.Name, column.Problem)
		}
		d.roles[i] = role
	}
}

// lookup finds a column by the user's name for it, or returns -1.
func (d *detector) lookup(name string) int {
	if i := slices.IndexFunc(d.columns, func(c table.Column) bool { return c.Name == name }); i >= 0 {
		return i
	}
	if i, exists := d.byName[normal(name)]; exists && normal(name) != "" {
		return i
	}
	return -1
}

func (d *detector) refs(columns []int) (refs []Ref) {
	for _, i := range columns {
		// A cell that is wider still is refused by whoever asked.
		for index := range min(d.columns[i].Width(), episode.MaxWidth+1) {
			refs = append(refs, Ref{i, index})
		}
	}
	return refs
}

func (d *detector) noSuchColumn(name string) string {
	return fmt.Sprintf("there is no column %q; the columns are %s", name, d.list(nil))
}

// list quotes the names of the given columns, or of all.
func (d *detector) list(columns []int) string {
	var names []string
	for i, column := range d.columns {
		if columns == nil || slices.Contains(columns, i) {
			names = append(names, column.Name)
		}
	}
	return Quote(names)
}

// Quote lists names for a message, leaving out the end of a long list.
func Quote(names []string) string {
	const most = 30
	var quoted []string
	for _, name := range names[:min(len(names), most)] {
		quoted = append(quoted, fmt.Sprintf("%.60q", name))
	}
	if len(names) > most {
		quoted = append(quoted, fmt.Sprintf("and %d more", len(names)-most))
	}
	return strings.Join(quoted, ", ")
}

func appendFound(columns []int, column int) []int {
	if column < 0 {
		return columns
	}
	return append(columns, column)
}
