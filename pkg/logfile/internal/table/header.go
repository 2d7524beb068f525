package table

import (
	"bytes"
	"encoding/csv"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"
)

const headerAdvice = "A line above the rows must name each column, such as episode,step,x,y,action,reward,end"

// findHeader finds the header in the start of a file, below any title, comment or
// Excel's "sep=" line. Where no line looks like one, it takes the first.
// Where the user names the columns, a comment is no header.
func findHeader(start []byte, isNamed bool) (skip int, separator rune) {
	const mostTitles = 30
	offset, comment, titles := 0, -1, 0
	skip, separator = 0, ','
	for line := range bytes.Lines(start) {
		trimmed := bytes.TrimSpace(line)
		switch {
		case bytes.HasPrefix(trimmed, []byte("#")):
			comment = offset + bytes.IndexByte(line, '#') + 1
		case len(trimmed) == 0 || bytes.HasPrefix(bytes.Trim(trimmed, `"`), []byte("sep=")):
		case titles == 0 && !isNamed && comment >= 0 && strings.ContainsRune("-0123456789", rune(trimmed[0])):
			// numpy.savetxt writes the header as a comment.
			return comment, separatorOf(line)
		case titles == mostTitles:
			return skip, separator
		case isHeader(start[offset:], separatorOf(line)):
			return offset, separatorOf(line)
		default:
			if titles++; titles == 1 {
				skip, separator = offset, separatorOf(line)
			}
		}
		offset += len(line)
	}
	return skip, separator
}

// isHeader reports whether a text's first line holds no number, and a name for
// each value in the rows below it, which hold numbers.
func isHeader(text []byte, separator rune) bool {
	const rows = 5
	reader := newCSVReader(bytes.NewReader(text), separator)
	names, err := reader.Read()
	if err != nil || slices.ContainsFunc(names, holdsNumbers) {
		return false
	}
	names = slices.Clone(names)
	hasNumbers := false
	for range rows {
		cells, err := reader.Read()
		if err != nil {
			break
		}
		for i, cell := range cells {
			// pandas leaves its index, the first column, without a name.
			if i > 0 && strings.TrimSpace(cell) != "" && (i >= len(names) || names[i] == "") {
				return false
			}
		}
		hasNumbers = hasNumbers || len(cells) > 1 && len(cells) >= len(names)-1 && slices.ContainsFunc(cells, holdsNumbers)
	}
	return hasNumbers
}

func holdsNumbers(cell string) bool {
	var column Column
	column.observe(strings.TrimSpace(cell))
	return column.Kind == Numbers
}

// separatorOf returns the most frequent separator in a line, or else a space.
func separatorOf(line []byte) rune {
	if !bytes.ContainsAny(line, ",\t;|") && bytes.Contains(bytes.TrimSpace(line), []byte(" ")) {
		return ' '
	}
	return slices.MaxFunc([]rune{',', '\t', ';', '|'}, func(a, b rune) int {
		return bytes.Count(line, []byte{byte(a)}) - bytes.Count(line, []byte{byte(b)})
	})
}

// columnsOf checks the cells of a header.
func columnsOf(names []string, line int64) (columns []Column, err error) {
	if len(names) > MaxColumns {
		return nil, errTooManyColumns
	}
	// pandas numbers the columns that have no names, but never with a fraction.
	isName := func(name string) bool { return len(name) > 1 && !holdsNumbers(name) }
	isFraction := func(name string) bool { return strings.Contains(name, ".") && holdsNumbers(name) }
	if slices.ContainsFunc(names, isFraction) || slices.ContainsFunc(names, badlyWritten.MatchString) && !slices.ContainsFunc(names, isName) {
		return nil, fmt.Errorf("line %d holds numbers, so the header is missing. Name the columns in order, as in --header episode,step,x,y", line)
	}
	seen := map[string]bool{}
	for _, name := range names {
		switch {
		case !utf8.ValidString(name) || strings.Contains(name, "\x00"):
			return nil, fmt.Errorf("line %d is not UTF-8 text. Save the file as CSV UTF-8, JSON Lines, Parquet or .npz", line)
		case seen[name] && name != "" && !badlyWritten.MatchString(name):
			return nil, fmt.Errorf("line %d names column %.60q twice. %s", line, name, headerAdvice)
		}
		seen[name] = true
		columns = append(columns, Column{Name: name})
	}
	return columns, nil
}

func newCSVReader(text io.Reader, separator rune) *csv.Reader {
	reader := csv.NewReader(text)
	reader.Comma, reader.FieldsPerRecord, reader.ReuseRecord = separator, -1, true
	reader.TrimLeadingSpace = separator != '\t'
	return reader
}
