package table

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/brink-rl/brink/pkg/logfile/internal/npz"
)

// An arrayTable reads an .npz file whose arrays have a row for each row of the table.
type arrayTable struct {
	archive   *npz.Archive
	columns   []Column
	cursors   []cursor
	row, rows int
}

// A cursor reads an array as far as it is asked to.
type cursor struct {
	*npz.Array
	read int // rows so far
	row  []byte
}

func (c *cursor) seek(row int) (err error) {
	if row >= c.Len() {
		c.row = nil
		return nil
	}
	for ; c.read <= row && err == nil; c.read++ {
		c.row, err = c.Next()
	}
	return err
}

func (c *cursor) floats(row int, to []float32) ([]float32, error) {
	if err := c.seek(row); err != nil || len(c.row) == 0 {
		return to, err
	}
	if c.Type.IsText() {
		return notation{}.appendFloats(to, strings.TrimSpace(c.Type.Text(c.row)))
	}
	return c.Type.AppendFloats(to, c.row), nil
}

func (c *cursor) text(row int) (string, error) {
	if err := c.seek(row); err != nil || len(c.row) == 0 {
		return "", err
	}
	if text := strings.TrimSpace(c.Type.Text(c.row)); !isBlank(text) {
		return text, nil
	}
	return "", nil
}

func openArrays(content *io.SectionReader) (Table, error) {
	archive, err := npz.Open(content, content.Size(), MaxUnpacked(content.Size()))
	if err != nil {
		return nil, err
	}
	t := &arrayTable{archive: archive, row: -1}
	opened, err := t.open()
	if err != nil {
		archive.Close()
	}
	return opened, err
}

func (t *arrayTable) open() (Table, error) {
	var states *npz.Array
	for _, array := range t.archive.Arrays {
		switch array.Name {
		case "feature_names", "episode_lengths", "indices":
			continue
		case "observations", "obs", "states", "observation", "state":
			if states == nil {
				states = array
			}
		}
		t.cursors, t.columns = append(t.cursors, cursor{Array: array}), append(t.columns, describe(array))
	}
	if err := t.nameFeatures(states); err != nil {
		return nil, err
	}
	lengths, splits := t.archive.Array("episode_lengths"), t.archive.Array("indices")
	if states != nil && (lengths != nil || splits != nil && splits.Len() < states.Len()) && t.archive.Array("next_"+states.Name) == nil {
		return groupArrays(t, states)
	}
	if states == nil {
		states = t.typicalArray()
	}
	if states == nil {
		return nil, errors.New("there is no array of states. Save them as observations")
	}
	t.rows = states.Len()
	// The states may go on to the final one, which has no action, reward or flag.
	hasFinal := t.archive.Array("next_"+states.Name) == nil && !slices.ContainsFunc(t.cursors, func(c cursor) bool {
		return c.Len() == t.rows && slices.Contains(stepLists, c.Name)
	})
	for i, c := range t.cursors {
		if c.Len() != t.rows && (!hasFinal || c.Len() != t.rows-1 || len(c.Shape) == 0) {
			t.misfit(i, fmt.Sprintf("%q has %d", states.Name, t.rows))
		}
	}
	return t, nil
}

func describe(array *npz.Array) Column {
	column := Column{Name: array.Name, Kind: Numbers}
	if len(array.Shape) > 1 {
		column.Shape = array.Shape[1:]
	}
	switch {
	case array.Type.Kind == npz.Other:
		column.Kind = Unreadable
		column.Problem = "holds Python objects (a pickle) or another type that Brink never loads. Save it as a plain array, such as np.stack(rows).astype(np.float32)"
	case array.Type.IsText():
		column.Kind = Text
	case array.Width() == 0:
		column.Kind, column.Shape = Blank, nil
	}
	return column
}

// misfit marks an array of the wrong length, which is an error only if it is needed.
func (t *arrayTable) misfit(column int, expected string) {
	if c := &t.columns[column]; c.Kind != Unreadable {
		c.Kind, c.Problem = Unreadable, fmt.Sprintf("has %d rows, but %s. Save arrays whose lengths match", t.cursors[column].Len(), expected)
	}
}

// typicalArray returns an array of the length that most have.
func (t *arrayTable) typicalArray() (typical *npz.Array) {
	counts := map[int]int{}
	for _, c := range t.cursors {
		if len(c.Shape) == 0 {
			continue
		}
		if counts[c.Len()]++; typical == nil || counts[c.Len()] > counts[typical.Len()] {
			typical = c.Array
		}
	}
	return typical
}

func (t *arrayTable) nameFeatures(states *npz.Array) error {
	names := t.archive.Array("feature_names")
	switch {
	case names == nil || states == nil:
		return nil
	case !names.Type.IsText():
		return errors.New(`array "feature_names" is a pickle or holds no text. Save it as np.array(names, dtype=str)`)
	case names.Len() != states.Width() || names.Len() > MaxColumns:
		return fmt.Errorf(`array "feature_names" has %d names, but %q has %d values in a row`, names.Len(), states.Name, states.Width())
	}
	list, c := make([]string, names.Len()), cursor{Array: names}
	for i := range list {
		var err error
		if list[i], err = c.text(i); err != nil {
			return err
		}
	}
	for i := range t.cursors {
		if t.cursors[i].Array == states {
			t.columns[i].Names = list
		}
	}
	return nil
}

func (t *arrayTable) Columns() []Column { return t.columns }
func (t *arrayTable) Place() int64      { return int64(t.row) }
func (t *arrayTable) Close() error      { return t.archive.Close() }

func (t *arrayTable) Next() error {
	if t.row++; t.row < t.rows {
		return nil
	}
	for _, array := range t.archive.Arrays {
		if err := array.Verify(); err != nil {
			return err
		}
	}
	return io.EOF
}

func (t *arrayTable) Floats(column int, to []float32) ([]float32, error) {
	return t.cursors[column].floats(t.row, to)
}

func (t *arrayTable) Text(column int) (string, error) { return t.cursors[column].text(t.row) }

func (t *arrayTable) Where(place int64, column int) string {
	if column < 0 {
		return fmt.Sprint("row ", place)
	}
	return fmt.Sprintf("array %.60q, row %d", t.cursors[column].Name, place)
}
