package assemble

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/unicode/norm"

	"github.com/brink-rl/brink/pkg/logfile/internal/layout"
	"github.com/brink-rl/brink/pkg/logfile/internal/table"
)

// A row is what is kept of a table's row.
type row struct {
	key    uint32 // its episode's id, numbered in order of first appearance
	id     string // its environment and episode, until it has a key
	step   float64
	place  int64
	marks  marks
	values []float32 // the state, next state, fields and what rules need; NaN where blank
}

// set makes r a copy of another row.
func (r *row) set(other *row) {
	values := r.values
	copy(values, other.values)
	*r = *other
	r.values = values
}

// marks are a row's flags.
type marks uint8

const (
	terminated marks = 1 << iota
	truncated
	done // ended, one way or the other
	fatal
	safe
	otherEnd // the end column holds a word of the user's own
	start
	finalState // the row follows the flag, and only adds the final state
)

func (m marks) ends() bool { return m&^(start|finalState) != 0 }

func (m marks) terminated() bool {
	return m&(terminated|fatal|safe|otherEnd) != 0 || m&(done|truncated) == done
}

// A field is a layout's field, with its place in a row.
type field struct {
	layout.Field
	offset  int
	padded  bool      // the row of a final state holds a filler in its place
	arrives bool      // a row holds it for the step that led to the row's state
	pending []float32 // its values for the step that is being added
}

const (
	actionField = iota
	probabilitiesField
	rewardField
	firstExtraField
)

func (f *field) of(r *row) []float32 { return r.values[f.offset:][:len(f.Refs)] }

func (f *field) isBlank(r *row) bool {
	return !slices.ContainsFunc(f.of(r), func(v float32) bool { return v == v })
}

func (f *field) blank(r *row) {
	for i := range f.Refs {
		f.of(r)[i] = nan
	}
}

// A decoder reads rows from a table.
type decoder struct {
	ctx      context.Context
	table    table.Table
	columns  []table.Column
	layout   *layout.Layout
	fields   []field
	progress func(rows int64)
	rows     int64

	cells   []cell
	offsets map[cell]int // of each cell in scratch
	width   int          // of scratch
	gather  []int        // for each of a row's values, its place in scratch
	scratch []float32
	words   *words
	blanks  *blanks // nil where every feature must be in every row

	agent, logProbability int // their places in a row, where the layout has them
}

// A cell is a column, to be read as numbers or as the number of its text.
type cell struct {
	column int
	isText bool
}

func newDecoder(ctx context.Context, t table.Table, l *layout.Layout, progress func(int64)) *decoder {
	d := &decoder{ctx: ctx, table: t, columns: t.Columns(), layout: l, progress: progress, offsets: map[cell]int{}, words: newWords()}
	d.keep(false, l.State...)
	d.keep(false, l.Next...)
	for _, f := range append([]layout.Field{l.Action, l.Probabilities, l.Reward}, l.Extras...) {
		d.fields = append(d.fields, field{Field: f, offset: d.keep(false, f.Refs...)})
	}
	if l.Agent >= 0 {
		d.agent = d.keep(true, layout.Ref{Column: l.Agent})
	}
	if l.LogProbability >= 0 {
		d.logProbability = d.keep(false, layout.Ref{Column: l.LogProbability})
	}
	return d
}

// keep adds values to every row, and returns the place of the first.
func (d *decoder) keep(isText bool, refs ...layout.Ref) int {
	first := len(d.gather)
	for _, ref := range refs {
		c := cell{ref.Column, isText}
		if _, known := d.offsets[c]; !known {
			d.cells, d.offsets[c] = append(d.cells, c), d.width
			d.width += d.columns[c.column].Width()
		}
		d.gather = append(d.gather, d.offsets[c]+ref.Index)
	}
	return first
}

func (d *decoder) newRow() *row           { return &row{values: make([]float32, len(d.gather))} }
func (d *decoder) state(r *row) []float32 { return r.values[:len(d.layout.State)] }
func (d *decoder) next(r *row) []float32  { return r.values[len(d.layout.State):][:len(d.layout.Next)] }

// lead returns the field that shows whether a row holds a step: the action, or else the reward.
func (d *decoder) lead() *field {
	if d.layout.Action.Refs != nil {
		return &d.fields[actionField]
	}
	return &d.fields[rewardField]
}

// lacksStep reports whether a row is blank where others hold their step.
func (d *decoder) lacksStep(r *row) bool { return d.lead().Refs != nil && d.lead().isBlank(r) }

// read fills r, all but its id and key, from the table's next row, or returns io.EOF.
func (d *decoder) read(r *row) (err error) {
	if d.rows++; d.rows%8192 == 0 {
		if d.progress != nil {
			d.progress(d.rows)
		}
		if err := d.ctx.Err(); err != nil {
			return err
		}
	}
	if err := d.table.Next(); err != nil {
		return err
	}
	r.place, d.scratch = d.table.Place(), d.scratch[:0]
	for _, c := range d.cells {
		if err := d.readCell(c); err != nil {
			return d.errorAt(r, c.column, "%w", err)
		}
	}
	for i, from := range d.gather {
		r.values[i] = d.scratch[from]
	}
	if err := d.checkFinite(r, d.state(r), d.layout.State); d.blanks != nil && d.lacksStep(r) {
		d.blanks.excuse(d.state(r), err)
	} else if err != nil {
		return err
	}
	if err := d.checkFinite(r, d.next(r), d.layout.Next); err != nil {
		return fmt.Errorf("%w. If final states are not logged, pass --next-state-column none", err)
	}
	if d.layout.AreLogits {
		d.softmax(r)
	}
	if err := d.readStep(r); err != nil {
		return err
	}
	return d.readMarks(r)
}

var nan = float32(math.NaN())

// softmax turns a row's logits into probabilities, or blanks them if the action was not drawn from them.
func (d *decoder) softmax(r *row) {
	values, action := d.fields[probabilitiesField].of(r), float64(d.fields[actionField].of(r)[0])
	var sum float32
	greatest := slices.Max(values)
	for i, logit := range values {
		values[i] = float32(math.Exp(float64(logit - greatest)))
		sum += values[i]
	}
	fits := action == math.Trunc(action) && action >= 0 && action < float64(len(values))
	if fits && d.layout.LogProbability >= 0 {
		fits = math.Abs(float64(values[int(action)]/sum)-math.Exp(float64(r.values[d.logProbability]))) < 1e-3
	}
	if !fits {
		sum = nan
	}
	for i := range values {
		values[i] /= sum
	}
}

func (d *decoder) readCell(c cell) (err error) {
	if c.isText {
		text, err := d.table.Text(c.column)
		d.scratch = append(d.scratch, d.words.number(text))
		return err
	}
	before, width := len(d.scratch), d.columns[c.column].Width()
	if d.scratch, err = d.table.Floats(c.column, d.scratch); err != nil {
		return err
	}
	if n := len(d.scratch) - before; n > 0 && n != width {
		return fmt.Errorf("it has %d values, but the first row has %d. Give every row the same number", n, width)
	}
	for len(d.scratch) < before+width {
		d.scratch = append(d.scratch, nan)
	}
	return nil
}

// readID joins the columns that tell episodes or environments apart. The first part of id is env.
func (d *decoder) readID(r *row) (env, id string, err error) {
	for _, columns := range [][]int{d.layout.Env, d.layout.Episode} {
		env = id
		for _, column := range columns {
			text, err := d.table.Text(column)
			if err != nil {
				return "", "", d.errorAt(r, column, "%w", err)
			}
			if text == "" {
				return "", "", d.errorAt(r, column, missingValue)
			}
			// pandas writes 12 as 12.0 in a column that ever held a blank.
			if whole, isFloat := strings.CutSuffix(text, ".0"); isFloat && whole != "" && strings.Trim(whole, "-0123456789") == "" {
				text = whole
			}
			if id != "" {
				id += "/"
			}
			id += norm.NFKC.String(text)
		}
	}
	return env, id, nil
}

func (d *decoder) readStep(r *row) error {
	column := d.layout.Step
	if column < 0 {
		r.step = 0
		return nil
	}
	text, err := d.table.Text(column)
	if err != nil {
		return d.errorAt(r, column, "%w", err)
	}
	if text == "" && d.lacksStep(r) {
		r.step = math.NaN() // a final state follows the last step
		return nil
	} else if text == "" {
		return d.errorAt(r, column, missingValue)
	}
	if r.step, err = strconv.ParseFloat(strings.Replace(text, ",", ".", 1), 64); err != nil || math.IsInf(r.step, 0) || math.IsNaN(r.step) {
		return d.errorAt(r, column, "%.40q is not a step number. Correct it, or pass --step-column none to take the rows in the file's order", text)
	}
	return nil
}

// A flag is a column, or -1, and the mark that it sets.
type flag struct {
	column int
	mark   marks
}

func (d *decoder) flags() [5]flag {
	l := d.layout
	return [...]flag{{l.Terminated, terminated}, {l.Truncated, truncated}, {l.Done, done}, {l.Fatal, fatal}, {l.Start, start}}
}

func (d *decoder) readMarks(r *row) (err error) {
	l := d.layout
	r.marks = 0
	for _, flag := range d.flags() {
		if flag.column < 0 {
			continue
		}
		if d.scratch, err = d.table.Floats(flag.column, d.scratch[:0]); err == nil && len(d.scratch) > 0 && d.scratch[0] != 0 {
			if v := d.scratch[0]; v == 1 {
				r.marks |= flag.mark
			} else if !math.IsNaN(float64(v)) {
				err = errors.ErrUnsupported
			}
		}
		if err != nil {
			text, err := d.table.Text(flag.column)
			if err != nil {
				return d.errorAt(r, flag.column, "%w", err)
			}
			return d.errorAt(r, flag.column, "%.40q is not a flag. Write true or false, 1 or 0", text)
		}
	}
	if r.marks&done != 0 && l.Terminated >= 0 && r.marks&terminated == 0 {
		r.marks |= truncated
	}
	if l.End < 0 {
		return nil
	}
	text, err := d.table.Text(l.End)
	if err != nil {
		return d.errorAt(r, l.End, "%w", err)
	}
	r.marks |= endMark(text)
	return nil
}

func endMark(text string) marks {
	switch strings.ToLower(text) {
	case "", "open":
		return 0
	case "fatal":
		return fatal
	case "safe":
		return safe
	case "truncated", "timeout":
		return truncated
	}
	return otherEnd
}

const missingValue = "the value is missing or NaN. Fill it in, or remove the row"

func (d *decoder) checkFinite(r *row, values []float32, refs []layout.Ref) error {
	const exponent = 0x7f800000
	for i, v := range values {
		if math.Float32bits(v)&exponent != exponent {
			continue
		}
		place, column := d.table.Where(r.place, refs[i].Column), &d.columns[refs[i].Column]
		if column.Names != nil {
			place += fmt.Sprintf(", feature %.60q", column.Names[refs[i].Index])
		} else if column.Width() > 1 {
			place += fmt.Sprintf(", index %d", refs[i].Index)
		}
		if v != v {
			return fmt.Errorf("%s: %s", place, missingValue)
		}
		return fmt.Errorf("%s: the value is infinite, or too large for a float32. Clip it, or remove the row", place)
	}
	return nil
}

func (d *decoder) errorAt(r *row, column int, format string, args ...any) error {
	return fmt.Errorf("%s: %w", d.table.Where(r.place, column), fmt.Errorf(format, args...))
}

// inOrder returns a reader of the rows of a table that needs no sorting.
func (d *decoder) inOrder(t table.Grouped) func(*row) error {
	return func(r *row) error {
		err := d.read(r)
		r.key = uint32(t.Episode())
		if err == nil && d.layout.Episode != nil {
			r.id, err = t.Text(d.layout.Episode[0])
		}
		return err
	}
}
