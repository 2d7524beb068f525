package table

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
)

// A dictTable spreads the cells that hold a dictionary, as Python or JSON prints
// it, over columns with dotted names. They take the place of the cell's own column.
type dictTable struct {
	Table
	plain, dicts []int // the columns of Table
	spread       textRow
	index        map[string]int // of spread's columns, by name
	sources      []int          // for each of those, its column of Table
	columns      []Column
	broken       map[int]error // for the columns of Table whose current cell is no dictionary
}

func holdsDicts(c Column) bool { return c.Kind == Text && strings.HasPrefix(c.Sample, "{") }

// spreadDicts reads a table to its end to find every key, and goes on with the one that reopen returns.
func spreadDicts(first Table, reopen func() (Table, error)) (Table, error) {
	defer first.Close()
	t := &dictTable{Table: first, index: map[string]int{}, broken: map[int]error{}}
	for i, column := range first.Columns() {
		if holdsDicts(column) {
			t.dicts = append(t.dicts, i)
		} else {
			t.plain, t.columns = append(t.plain, i), append(t.columns, column)
		}
	}
	err := t.Next()
	for ; err == nil; err = t.Next() {
		for i, cell := range t.spread.cells {
			t.spread.columns[i].observe(cell)
		}
	}
	if !errors.Is(err, io.EOF) {
		return nil, err
	}
	t.columns = append(t.columns, t.spread.columns...)
	t.Table, err = reopen()
	return t, err
}

func (t *dictTable) Columns() []Column { return t.columns }

func (t *dictTable) Next() error {
	if err := t.Table.Next(); err != nil {
		return err
	}
	clear(t.spread.cells)
	clear(t.broken)
	for _, column := range t.dicts {
		cell, err := t.Table.Text(column)
		if err != nil {
			return err
		}
		if cell != "" && !isDict(cell) {
			t.broken[column] = fmt.Errorf("%.40q is no dictionary, as the column's other cells are. Write one between { and }, or leave the cell blank", cell)
		}
		t.readDict(column, t.Table.Columns()[column].Name, cell)
		if len(t.plain)+len(t.sources) > MaxColumns {
			return errTooManyColumns
		}
	}
	return nil
}

func isDict(text string) bool { return strings.HasPrefix(text, "{") && strings.HasSuffix(text, "}") }

func (t *dictTable) readDict(source int, name, text string) {
	const maxNameBytes = 1024
	if !isDict(text) || len(name) > maxNameBytes {
		return
	}
	for rest := text[1 : len(text)-1]; rest != "" && len(t.sources) <= MaxColumns; {
		var key, value string
		key, rest = cutOutside(rest, ':')
		value, rest = cutOutside(rest, ',')
		key = name + "." + key
		if strings.HasPrefix(value, "{") {
			t.readDict(source, key, value)
			continue
		}
		if _, known := t.index[key]; !known {
			t.index[key], t.sources = len(t.sources), append(t.sources, source)
			t.spread.columns, t.spread.cells = append(t.spread.columns, Column{Name: key, InDict: true}), append(t.spread.cells, "")
		}
		t.spread.cells[t.index[key]] = value
	}
}

// cutOutside cuts text at the first separator outside quotes and brackets, and takes the quotes off what is before it.
func cutOutside(text string, separator byte) (before, after string) {
	var quote byte
	end, depth := 0, 0
	for ; end < len(text) && (text[end] != separator || quote != 0 || depth > 0); end++ {
		switch b := text[end]; {
		case quote != 0 && b == '\\':
			end++
		case quote != 0:
			if b == quote {
				quote = 0
			}
		case b == '"' || b == '\'':
			quote = b
		case strings.IndexByte("([{<", b) >= 0:
			depth++
		case strings.IndexByte(")]}>", b) >= 0:
			depth--
		}
	}
	return strings.Trim(strings.TrimSpace(text[:min(end, len(text))]), `"'`), text[min(end+1, len(text)):]
}

func (t *dictTable) Floats(column int, to []float32) ([]float32, error) {
	if column < len(t.plain) {
		return t.Table.Floats(t.plain[column], to)
	}
	to, err := t.spread.Floats(column-len(t.plain), to)
	return to, cmp.Or(t.broken[t.sources[column-len(t.plain)]], err)
}

func (t *dictTable) Text(column int) (string, error) {
	if column < len(t.plain) {
		return t.Table.Text(t.plain[column])
	}
	text, err := t.spread.Text(column - len(t.plain))
	return text, cmp.Or(t.broken[t.sources[column-len(t.plain)]], err)
}

func (t *dictTable) Where(place int64, column int) string {
	if column >= 0 {
		column = slices.Concat(t.plain, t.sources)[column]
	}
	return t.Table.Where(place, column)
}
