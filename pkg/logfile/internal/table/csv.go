package table

import (
	"bufio"
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
)

// A csvTable reads text with commas, semicolons, tabs, bars or spaces between its cells.
type csvTable struct {
	textRow
	input      *recordLimit
	reader     *csv.Reader
	headerLine int64
	names      []string // for a file without a header
	isAhead    bool     // the first row has been read
}

// openCSV reads the file once to learn what each column holds, and rewinds.
func openCSV(text func() io.Reader, options Options) (Table, error) {
	t, decimalComma := &csvTable{names: options.Header}, options.DecimalComma
	if err := t.rewind(text()); err != nil {
		return nil, err
	}
	columns := t.columns
	for {
		if err := t.Next(); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		for i, cell := range t.cells {
			columns[i].observe(cell)
			decimalComma = decimalComma || columns[i].Kind == Numbers && hasDecimalComma(cell, t.reader.Comma)
		}
	}
	for i, column := range columns {
		// pandas leaves its index, the first column, without a name.
		if column.Name == "" && column.Kind != Blank && i > 0 {
			return nil, fmt.Errorf("line %d: column %d has values but no name. %s", t.headerLine, i+1, headerAdvice)
		}
	}
	err := t.rewind(text())
	t.columns, t.decimalComma = columns, decimalComma
	return t, err
}

var (
	commaNumber     = regexp.MustCompile(`^-?\d+,\d+([eE][-+]?\d+)?$`)
	thousandsNumber = regexp.MustCompile(`^-?[1-9]\d{0,2},\d{3}$`)
	gridCell        = regexp.MustCompile(`^-?\d{1,2},\d{1,2}$`)
)

// hasDecimalComma reports whether a cell has a comma that separates neither
// thousands nor, outside a spreadsheet's semicolons, what may be two coordinates.
func hasDecimalComma(cell string, separator rune) bool {
	return separator != ',' && strings.Contains(cell, ",") && commaNumber.MatchString(cell) &&
		!thousandsNumber.MatchString(cell) && (separator == ';' || !gridCell.MatchString(cell))
}

func (t *csvTable) Where(place int64, column int) string {
	return where("line", place, t.columns, column)
}

// headerBytes is how much of a file is searched for its header.
const headerBytes = 512 << 10

// rewind starts on the text, and reads up to its first row.
func (t *csvTable) rewind(text io.Reader) (err error) {
	t.input = &recordLimit{Reader: text}
	buffered := bufio.NewReaderSize(&lineFeeds{Reader: bufio.NewReader(t.input)}, headerBytes)
	start, _ := buffered.Peek(buffered.Size())
	if bytes.HasPrefix(start, []byte("```")) {
		return errors.New("line 1 is a Markdown code fence. Remove it, and the one at the end")
	}
	skip, separator := findHeader(start, t.names != nil)
	t.reader = newCSVReader(buffered, separator)
	// The lines to skip become empty ones, which keeps the line numbers right.
	lines := bytes.Count(start[:skip], []byte("\n"))
	copy(start[skip-lines:], bytes.Repeat([]byte("\n"), lines))
	_, _ = buffered.Discard(skip - lines)

	if err := t.read(); errors.Is(err, io.EOF) {
		return ErrNoRows
	} else if err != nil {
		return err
	}
	t.headerLine = t.place
	names := t.cells
	if t.isAhead = t.names != nil && slices.ContainsFunc(t.cells, holdsNumbers); t.isAhead {
		for len(names) > len(t.names) && names[len(names)-1] == "" {
			names = names[:len(names)-1]
		}
		if len(names) != len(t.names) {
			return fmt.Errorf("line %d has %d cells, but --header names %d columns", t.place, len(names), len(t.names))
		}
		names = t.names
	}
	t.columns, err = columnsOf(names, t.place)
	return err
}

// read reads the next record that has any value.
func (t *csvTable) read() error {
	for {
		t.input.reset()
		record, err := t.reader.Read()
		var syntax *csv.ParseError
		if errors.As(err, &syntax) {
			return fmt.Errorf("line %d: %w. Put a cell that holds quotes in quotes, and double those inside it", syntax.StartLine, syntax.Err)
		} else if errors.Is(err, errLongRecord) {
			return fmt.Errorf("after line %d: %w", t.place, err)
		} else if err != nil {
			return err
		}
		line, _ := t.reader.FieldPos(0)
		t.cells, t.place = record, int64(line)
		filled := false
		for i, cell := range record {
			record[i] = strings.TrimSpace(cell)
			filled = filled || record[i] != ""
		}
		if filled {
			return nil
		}
	}
}

func (t *csvTable) Next() error {
	if t.isAhead {
		t.isAhead = false
	} else if err := t.read(); err != nil {
		return err
	}
	for len(t.cells) > len(t.columns) && t.cells[len(t.cells)-1] == "" {
		t.cells = t.cells[:len(t.cells)-1]
	}
	for len(t.cells) < len(t.columns) && t.columns[len(t.cells)].Name == "" {
		t.cells = append(t.cells, "")
	}
	switch {
	case len(t.cells) > len(t.columns):
		return fmt.Errorf("line %d has %d cells, but the header on line %d has %d. Quote any cell that holds the separator. %s",
			t.place, len(t.cells), t.headerLine, len(t.columns), headerAdvice)
	case len(t.cells) < len(t.columns):
		return fmt.Errorf("line %d has %d cells, but the header on line %d has %d, so column %.60q is missing. Complete the line or, if the file was cut off, remove it",
			t.place, len(t.cells), t.headerLine, len(t.columns), t.columns[len(t.cells)].Name)
	case slices.EqualFunc(t.cells, t.columns, func(cell string, column Column) bool { return cell == column.Name }):
		return fmt.Errorf("line %d repeats the header, as when files are joined. Pass the files one by one, or their folder", t.place)
	}
	return nil
}

// lineFeeds turns each carriage return that no line feed follows into one.
type lineFeeds struct{ *bufio.Reader }

func (r *lineFeeds) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	for rest := p[:n]; ; {
		i := bytes.IndexByte(rest, '\r')
		if i < 0 {
			return n, err
		}
		next := rest[i+1:]
		if len(next) == 0 {
			next, _ = r.Peek(1)
		}
		if len(next) == 0 || next[0] != '\n' {
			rest[i] = '\n'
		}
		rest = rest[i+1:]
	}
}
