// Package table shows a file of any supported format as rows of named cells.
// It knows formats, and leaves the meaning of the columns to package layout.
package table

import (
	"fmt"
	"strconv"
)

// The limits of a table.
const (
	MaxColumns     = 16384
	MaxRecordBytes = 64 << 20 // of a CSV row or JSON record
	maxCellValues  = 1 << 20
)

// A Table is read once, row by row. Columns that nobody asks for cost little.
type Table interface {
	Columns() []Column
	// Next moves to the next row, or returns io.EOF.
	Next() error
	// Floats appends the numbers in a cell of the current row: none if it is
	// blank, and NaN for a blank inside a list. True is 1 and false is 0.
	Floats(column int, to []float32) ([]float32, error)
	// Text returns a cell of the current row, or "" if it is blank.
	Text(column int) (string, error)
	// Place numbers the current row, for Where.
	Place() int64
	// Where names a cell as its user would look for it, or a row if column is -1.
	Where(place int64, column int) string
	Close() error
}

// A Grouped table knows its episodes: its rows come in order, and each episode's
// last row is its final state.
type Grouped interface {
	Table
	// Episode returns the number of the current row's episode, from 0.
	Episode() int
}

// Options say what a text file does not.
type Options struct {
	DecimalComma bool
	Header       []string // names the columns of a CSV file that has no header
}

// A Kind says what a column holds.
type Kind uint8

const (
	Blank      Kind = iota // no value in any row
	Numbers                // numbers, flags, or lists of them
	Text                   // words, dates or bytes
	Unreadable             // see Column.Problem
)

// A Column describes one column. Nested objects are flattened into dotted names.
type Column struct {
	Name    string
	Kind    Kind
	Shape   []int    // of a cell; nil for a single value
	Names   []string // of a cell's values, where the file gives them
	Sample  string   // the start of the first text
	InDict  bool     // it is a key of the dictionaries that a column holds as text
	Problem string   // why it is Unreadable, with the fix
}

// Width returns the number of values in a cell.
func (c *Column) Width() int {
	width := 1
	for _, n := range c.Shape {
		width *= n
	}
	return width
}

// where names a cell of a table whose rows are counted in the given unit.
func where(unit string, place int64, columns []Column, column int) string {
	row := unit + " " + strconv.FormatInt(place, 10)
	if column < 0 {
		return row
	}
	return fmt.Sprintf("%s, column %.60q", row, columns[column].Name)
}

var errTooManyColumns = fmt.Errorf("there are over %d columns, which is the limit. Brink reads vectors of features, not pixels", MaxColumns)
