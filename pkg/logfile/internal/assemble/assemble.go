// Package assemble turns a table's rows into episodes: it groups and orders
// them, cuts them at gaps, and decides how each one ended.
package assemble

import (
	"context"
	"fmt"
	"slices"

	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/logfile/internal/layout"
	"github.com/brink-rl/brink/pkg/logfile/internal/table"
	"github.com/brink-rl/brink/pkg/spec"
)

// What the last of an episode's state rows may be.
const (
	LastRowState = "state" // the final state
	LastRowStep  = "step"  // a step, whose outcome is not logged
)

// Options say what the columns' names cannot.
type Options struct {
	Fatal        []spec.Cause // the first that matches names the cause, if it has a name
	Safe         string
	Ends         string            // "" to tell by where the state jumps
	LastRow      string            // "" to tell by whether the row has an action
	Arrival      []string          // the fields that a row holds for the step that led to it
	NamedStep    bool              // the user chose the step column
	OneEpisode   bool              // a table that marks no episodes holds one
	OneOfSeveral bool              // so does one of several, whose Tally has Pieces
	Earlier      map[string]*Piece // the latest of each id in the tables before
	Progress     func(rows int64)

	keepsTruncated bool // with EndsSameStep, truncated episodes do have their final state
	reusesIDs      bool // episodes that share an id and a first row are not the same
}

// A Retry is the error of a reading that has shown how the table must be read.
// What was emitted so far is void.
type Retry struct {
	Options     Options
	StepColumns []string // were taken for features, but belong to the steps
}

func (*Retry) Error() string { return "the table must be read again" }

// An Emit takes a segment, which is its to keep, and its agent if a column names that.
type Emit func(agent string, s episode.Segment) error

// segmentSteps bounds the memory that a long episode takes.
const segmentSteps = 4095

// Run hands on the table's segments in order. If nothing says
// what is fatal, no episode is, and Tally.Labelled is false.
func Run(ctx context.Context, t table.Table, l *layout.Layout, options Options, emit Emit) (*Tally, error) {
	d := newDecoder(ctx, t, l, options.Progress)
	j, err := newJudge(d, options)
	if err != nil {
		return nil, err
	}
	a := &assembler{decoder: d, judge: j, options: options, emit: emit, tally: j.tally}
	if grouped, knowsEpisodes := t.(table.Grouped); knowsEpisodes {
		a.options.LastRow, a.isGrouped = LastRowState, true
		return a.tally, eachRow(d.inOrder(grouped), d, a.take)
	}
	sorted, err := sortRows(d, options)
	if err != nil {
		return nil, err
	}
	defer sorted.Close()
	a.names, a.tally.Reused, a.tally.Pieces = sorted.names, sorted.reused, sorted.pieces
	a.tally.NextStep = options.Ends == EndsNextStep
	if a.stride, err = learnHabits(sorted, j, options); err != nil {
		return nil, err
	}
	for _, f := range d.fields {
		if f.arrives && f.Refs != nil {
			a.tally.Arrival = append(a.tally.Arrival, f.Name)
		}
	}
	if err := sorted.each(a.take); err != nil {
		return nil, err
	}
	isHabit := a.lateFlags >= fewestSeams && 2*a.lateFlags > a.tally.Episodes-a.tally.Unflagged
	if isHabit && options.Ends == "" && a.tally.Steps > int64(a.tally.Episodes) {
		return nil, errLateFlags
	}
	a.tally.Repeats = sorted.repeats
	return a.tally, nil
}

type assembler struct {
	*decoder
	judge     *judge
	options   Options
	emit      Emit
	tally     *Tally
	names     []string // by key; nil where episodes are numbered
	stride    stride
	isGrouped bool // the table lists its episodes
	part      int  // of the episodes under the current key, from 1
	// lateFlags counts the episodes that are one flagged row, after an episode without a flag.
	lateFlags      int
	afterUnflagged bool

	// The current episode.
	name, agent string
	position    int64 // the step number of the last state
	length      int64 // its steps, logged or not
	total       float64

	// The current segment.
	firstStep int64
	states    []float32
	logged    [][]float32 // for each field
}

// take adds a row to its episode.
func (a *assembler) take(w *window) error {
	var err error
	a.replaceReset(w)
	switch state := a.state(w.row); {
	case w.before == nil:
		err = a.begin(w)
	case a.layout.Next != nil:
		if missed := a.stride.between(w.before, w.row) - 1; missed > 0 || !slices.Equal(state, a.next(w.before)) {
			err = a.skip(w.row, missed)
		}
	case a.stride.between(w.before, w.row) > 1:
		err = a.skip(w.row, a.stride.between(w.before, w.row))
	default:
		err = a.step(w.before, w.row, state)
	}
	if err == nil && a.layout.Next != nil {
		err = a.step(w.row, w.row, a.next(w.row))
	}
	if err != nil || !w.isLast {
		return err
	}
	return a.finish(w)
}

func (a *assembler) begin(w *window) error {
	a.name = fmt.Sprint(w.row.key)
	if a.names != nil {
		a.name = a.names[w.row.key]
	} else if a.isGrouped && w.row.id != "" {
		a.name = w.row.id
		if err := episode.CheckName("the episode's name", a.name); err != nil {
			return a.errorAt(w.row, a.layout.Episode[0], "%w", err)
		}
	}
	a.position, a.length, a.total = 0, 0, 0
	if w.reusesKey {
		a.part++
		a.name = fmt.Sprintf("%s#%d", a.name, a.part)
		a.tally.Reused++
	} else {
		a.part, a.length = 1, a.stride.before(w.row)
	}
	if w.isLast && a.length > 0 {
		if a.tally.Strays++; a.tally.Strays == 1 {
			a.tally.FirstStray = a.table.Where(w.row.place, -1)
		}
	}
	a.restart(a.state(w.row))
	if a.layout.Agent < 0 {
		return nil
	}
	a.agent = a.words.text(w.row.values[a.decoder.agent])
	if err := episode.CheckName("the agent's name", a.agent); err != nil {
		return a.errorAt(w.row, a.layout.Agent, "%w", err)
	}
	return nil
}

// skip ends the segment at a gap of some steps, and starts the next at a row.
func (a *assembler) skip(r *row, missed int64) error {
	if a.tally.Gaps++; a.tally.Gaps == 1 {
		a.tally.FirstGap = a.table.Where(r.place, -1)
	}
	err := a.flush(episode.Open, "", false)
	a.position, a.length = a.position+max(missed, 1), a.length+missed
	if a.position > episode.MaxCount {
		return a.errorAt(r, a.layout.Step, "the step number is too large. If the column is a clock, pass --step-column none")
	}
	a.restart(a.state(r))
	return err
}

// step adds the step from one row to the next, which is the same for a row that is a transition.
func (a *assembler) step(from, to *row, state []float32) error {
	cut := len(a.states) > segmentSteps*len(state)
	for i := range a.fields {
		values, err := a.fieldOf(i, from, to)
		if err != nil {
			return err
		}
		// A segment has a field at all its steps or at none.
		cut = cut || len(a.states) > len(state) && (len(values) == 0) != (len(a.logged[i]) == 0)
		a.fields[i].pending = values
	}
	if cut {
		if err := a.flush(episode.Open, "", false); err != nil {
			return err
		}
		a.restart(a.states[len(a.states)-len(state):])
	}
	for i := range a.fields {
		a.logged[i] = append(a.logged[i], a.fields[i].pending...)
	}
	for _, reward := range a.fields[rewardField].pending {
		a.total += float64(reward)
	}
	a.states = append(a.states, state...)
	a.position++
	a.length++
	a.tally.Steps++
	return nil
}

// fieldOf returns a field's checked values for a step, or nil if it may be left off.
func (a *assembler) fieldOf(i int, from, to *row) ([]float32, error) {
	f, r := &a.fields[i], from
	if f.arrives {
		r = to
	}
	values := f.of(r)
	if len(values) == 0 || f.Optional && f.isBlank(r) {
		return nil, nil
	}
	if err := a.checkFinite(r, values, f.Refs); err != nil {
		return nil, err
	}
	if i == probabilitiesField && !episode.AreProbabilities(values) {
		return nil, a.errorAt(r, f.Refs[0].Column, "the probabilities are negative or do not sum to 1. Log one for each action, not logits, or pass --probabilities-column none")
	}
	return values, nil
}

func (a *assembler) finish(w *window) error {
	for _, f := range a.fields {
		if f.padded {
			f.blank(w.row)
		}
	}
	e := ending{last: w.row, before: w.before, marks: w.row.marks, final: a.state(w.row)}
	if w.before != nil && w.before.marks.ends() {
		e.marks |= w.before.marks
	}
	cut := !e.marks.ends()
	if !cut && w.before == nil && a.afterUnflagged {
		a.lateFlags++
	}
	a.afterUnflagged = cut
	switch {
	case a.layout.Next != nil:
		e.before, e.final = nil, a.next(w.row)
	case a.isStep(w):
		// Where earlier episodes have a row for the final state, this one's is yet to be written.
		e.before, cut = nil, cut || a.tally.Repeated < a.tally.Episodes
		a.tally.Repeated++
		if err := a.step(w.row, w.row, e.final); err != nil {
			return err
		}
	case e.marks.ends() && !w.row.marks.ends():
		// The step before ended the episode, and this row only adds the final state.
		e.last, e.before = w.before, nil
	}
	e.length, e.total = a.length, a.total
	end, cause, err := a.judge.decide(&e)
	if err != nil {
		return err
	}
	// A list of episodes must give an end to one that is still under way.
	return a.flush(end, cause, cut || a.isGrouped && w.endsTable && end == episode.Truncated)
}

// isStep reports whether the last of an episode's state rows is a step, which
// leaves the final state unlogged.
func (a *assembler) isStep(w *window) bool {
	if a.options.LastRow != "" && w.row.marks&finalState == 0 {
		return a.options.LastRow == LastRowStep
	}
	endedBefore := w.before != nil && w.before.marks.ends() && !w.row.marks.ends()
	// The reward of a step at which the log was cut would have come in the next row.
	lacksReward := hasEnds(a.layout) && !w.row.marks.ends() && a.fields[rewardField].arrives
	return a.layout.End < 0 && !endedBefore && !lacksReward && !a.lead().arrives && !a.lead().isBlank(w.row)
}

func (a *assembler) restart(state []float32) {
	a.firstStep, a.states = a.position, append(a.states[:0], state...)
	if a.logged == nil {
		a.logged = make([][]float32, len(a.fields))
	}
	for i := range a.logged {
		a.logged[i] = a.logged[i][:0]
	}
}

func (a *assembler) flush(end episode.End, cause string, cut bool) error {
	rows := func(i int) episode.Rows {
		if len(a.logged[i]) == 0 {
			return episode.Rows{}
		}
		return episode.Rows{Width: len(a.fields[i].Refs), Values: slices.Clone(a.logged[i])}
	}
	s := episode.Segment{
		Episode:       a.name,
		FirstStep:     a.firstStep,
		States:        episode.Rows{Width: len(a.layout.State), Values: slices.Clone(a.states)},
		Actions:       rows(actionField),
		Probabilities: rows(probabilitiesField),
		Rewards:       rows(rewardField).Values,
		End:           end,
		Cause:         cause,
		Cut:           cut,
	}
	for i := firstExtraField; i < len(a.fields); i++ {
		if values := rows(i).Values; values != nil {
			s.Columns = append(s.Columns, episode.Column{Name: a.fields[i].Name, Values: values})
		}
	}
	return a.emit(a.agent, s)
}
