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
	"unicode/utf8"
)

// A csvTable reads text with commas, semicolons or tabs between its cells.
type csvTable struct {
	textRow
	input      *recordLimit
	reader     *csv.Reader
	headerLine int64
}

const headerAdvice = "The first line must name the columns, such as episode,step,x,y,action,reward,end: remove any title or note above it"

// openCSV reads the file once to learn what each column holds, and rewinds.
func openCSV(text func() io.Reader, decimalComma bool) (Table, error) {
	t := &csvTable{textRow: textRow{unit: "line"}}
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
			decimalComma = decimalComma || t.reader.Comma == ';' && columns[i].Kind == Numbers && hasDecimalComma(cell)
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
)

// hasDecimalComma reports whether a cell has a comma that cannot separate thousands.
func hasDecimalComma(cell string) bool {
	return strings.Contains(cell, ",") && commaNumber.MatchString(cell) && !thousandsNumber.MatchString(cell)
}

// rewind starts on the text, and reads up to its first row.
func (t *csvTable) rewind(text io.Reader) error {
	t.input = &recordLimit{Reader: text}
	buffered := bufio.NewReaderSize(&lineFeeds{Reader: bufio.NewReader(t.input)}, 64<<10)
	start, _ := buffered.Peek(buffered.Size())
	skip, header := findHeader(start)
	t.reader = csv.NewReader(buffered)
	t.reader.Comma, t.reader.FieldsPerRecord, t.reader.ReuseRecord = separatorOf(header), -1, true
	t.reader.TrimLeadingSpace = t.reader.Comma != '\t'
	// The lines to skip become empty ones, which keeps the line numbers right.
	lines := bytes.Count(start[:skip], []byte("\n"))
	copy(start[skip-lines:], bytes.Repeat([]byte("\n"), lines))
	_, _ = buffered.Discard(skip - lines)

	if err := t.read(); errors.Is(err, io.EOF) {
		return errEmpty
	} else if err != nil {
		return err
	}
	t.headerLine = t.place
	return t.readHeader()
}

// findHeader skips Excel's "sep=" line and comments. numpy.savetxt writes the
// header as a comment, so the last comment is the header if numbers follow it.
func findHeader(start []byte) (skip int, header []byte) {
	offset, comment := 0, -1
	for line := range bytes.Lines(start) {
		trimmed := bytes.TrimSpace(line)
		switch {
		case bytes.HasPrefix(trimmed, []byte("#")):
			comment = offset + bytes.IndexByte(line, '#') + 1
		case len(trimmed) == 0 || bytes.HasPrefix(bytes.Trim(trimmed, `"`), []byte("sep=")):
		case comment >= 0 && strings.ContainsRune("-0123456789", rune(trimmed[0])):
			return comment, line
		default:
			return offset, line
		}
		offset += len(line)
	}
	return 0, nil
}

func separatorOf(header []byte) rune {
	return slices.MaxFunc([]rune{',', '\t', ';'}, func(a, b rune) int {
		return bytes.Count(header, []byte{byte(a)}) - bytes.Count(header, []byte{byte(b)})
	})
}

func (t *csvTable) readHeader() error {
	if len(t.cells) > MaxColumns {
		return errTooManyColumns
	}
	t.columns = nil
	seen, numbers := map[string]bool{}, 0
	for _, name := range t.cells {
		switch {
		case !utf8.ValidString(name) || strings.Contains(name, "\x00"):
			return fmt.Errorf("line %d is not UTF-8 text. Save the file as CSV UTF-8, JSON Lines, Parquet or .npz", t.place)
		case strings.HasPrefix(name, "```"):
			return fmt.Errorf("line %d is a Markdown code fence. Remove it, and the one at the end", t.place)
		case badlyWritten.MatchString(name):
			numbers++
		case seen[name] && name != "":
			return fmt.Errorf("line %d names column %.60q twice. %s", t.place, name, headerAdvice)
		}
		seen[name] = true
		t.columns = append(t.columns, Column{Name: name})
	}
	if numbers > 0 && !slices.ContainsFunc(t.cells, func(name string) bool { return len(name) > 1 && !badlyWritten.MatchString(name) }) {
		return fmt.Errorf("line %d holds numbers, so the header is missing. %s", t.place, headerAdvice)
	}
	return nil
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
	if err := t.read(); err != nil {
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
