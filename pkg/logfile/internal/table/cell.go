package table

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
)

var nan = float32(math.NaN())

// isBlank reports whether a trimmed cell is one of the usual spellings of "no value".
func isBlank(cell string) bool {
	switch cell {
	case "", "null", "NULL", "None", "nan", "NaN", "NAN", "NA", "N/A", "n/a", "<NA>", "#N/A":
		return true
	}
	return false
}

// A notation says how a file writes numbers as text.
type notation struct {
	decimalComma bool
}

// appendFloats parses a trimmed cell: a number, a flag, or a list of them as
// JSON, Python or NumPy prints it.
func (n notation) appendFloats(to []float32, cell string) ([]float32, error) {
	if isBlank(cell) {
		return to, nil
	}
	list, isList := listIn(cell)
	if !isList {
		value, err := n.parse(cell)
		return append(to, value), err
	}
	start := -1
	for i := 0; i <= len(list); i++ {
		if i < len(list) && !separatesItems[list[i]] {
			if start < 0 {
				start = i
			}
			continue
		}
		if start >= 0 {
			value, err := notation{}.parse(list[start:i])
			if err != nil {
				return to, err
			}
			to, start = append(to, value), -1
		}
	}
	return to, nil
}

var (
	separatesItems = [256]bool{'[': true, ']': true, '(': true, ')': true, ',': true, '"': true, ' ': true, '\t': true, '\r': true, '\n': true}
	// NumPy 2 prints the items of a list as np.float32(0.5).
	wrappers = regexp.MustCompile(`\b(np\.\w+|array|tensor)\(|, *dtype=[\w.]+`)
)

// listIn returns the list that a cell holds. A lone number in parentheses is
// none, since a spreadsheet means a negative number by it.
func listIn(cell string) (string, bool) {
	if cell[0] != '[' && cell[0] != '(' && cell[len(cell)-1] != ')' {
		return "", false
	}
	if strings.Contains(cell, "(") {
		if bare := wrappers.ReplaceAllString(cell, "("); bare != cell {
			return bare, true
		}
	}
	last := cell[len(cell)-1]
	return cell, cell[0] == '[' && last == ']' || cell[0] == '(' && last == ')' && strings.Contains(cell, ",")
}

func (n notation) parse(text string) (float32, error) {
	plain := text
	if n.decimalComma {
		if strings.Contains(text, ".") {
			return nan, fmt.Errorf("%.40q has a point, but the file has decimal commas. Write numbers without thousands separators", text)
		}
		plain = strings.Replace(text, ",", ".", 1)
	}
	// Through float64, so that a number rounds as it does in a binary format.
	if value, err := strconv.ParseFloat(plain, 64); err == nil {
		return float32(value), nil
	}
	switch lower := strings.ToLower(text); {
	case lower == "true" || lower == "np.true_" || lower == "yes":
		return 1, nil
	case lower == "false" || lower == "np.false_" || lower == "no":
		return 0, nil
	case isBlank(text):
		return nan, nil
	case strings.Contains(text, "−"):
		return n.parse(strings.ReplaceAll(text, "−", "-"))
	case text == "...":
		return nan, fmt.Errorf("the list was printed with %q in place of values. Write it with tolist()", text)
	case strings.Contains(text, ",") && !n.decimalComma:
		return nan, fmt.Errorf("%.40q is not a number. Remove thousands separators, put a list in brackets, or pass --decimal-comma", text)
	}
	return nan, fmt.Errorf("%.40q is not a number. Write it like -1234.5, with no unit or other text, or remove the row", text)
}

// listShape returns the shape of a list that holds width values.
func listShape(list string, width int) []int {
	var counts []int // of the lists at each depth
	depth := 0
	for i := range len(list) {
		switch list[i] {
		case '[':
			if depth++; depth > len(counts) {
				counts = append(counts, 0)
			}
			counts[depth-1]++
		case ']':
			depth = max(depth-1, 0)
		}
	}
	if len(counts) == 0 || counts[0] != 1 {
		return []int{width}
	}
	return shapeOf(append(counts[1:], width))
}

// shapeOf turns the number of items at each depth of a nested list into its
// shape. A ragged list is flat.
func shapeOf(counts []int) []int {
	shape, outer := make([]int, len(counts)), 1
	for i, count := range counts {
		if outer == 0 || count%outer != 0 {
			return counts[len(counts)-1:]
		}
		shape[i], outer = count/outer, count
	}
	return shape
}

// badlyWritten matches a number with separators, a sign or a unit in a form that
// is not read. It does not match dates and times.
var badlyWritten = regexp.MustCompile(`^[-+−(\p{Sc}]*\p{Nd}[\p{Nd}.,'\pZ]*([eE][-+]?\d+)?(-|\)|%|\p{Sc}|\pZ[^\pZ\d]{1,6})?$`)

// observe refines a column by one of its cells. One number makes it a column of
// numbers, so that a stray word is an error and not a reason to drop a feature.
func (c *Column) observe(cell string) {
	if c.Kind == Numbers || isBlank(cell) || cell == c.Sample || cell == "[]" {
		return
	}
	list, isList := listIn(cell)
	values, err := notation{}.appendFloats(nil, cell)
	switch {
	case isList && len(values) > 0 && (err == nil || len(values) > 1):
		c.Kind, c.Shape = Numbers, listShape(list, len(values))
	case !isList && (err == nil || badlyWritten.MatchString(cell)):
		c.Kind = Numbers
	case c.Kind == Blank:
		c.Kind, c.Sample = Text, strings.Clone(cell[:min(len(cell), 200)])
	}
}

// textRow is the current row of a format whose cells are all text.
type textRow struct {
	notation
	columns []Column
	cells   []string
	place   int64
}

func (r *textRow) Columns() []Column { return r.columns }
func (r *textRow) Place() int64      { return r.place }
func (r *textRow) Close() error      { return nil }

func (r *textRow) Floats(column int, to []float32) ([]float32, error) {
	return r.appendFloats(to, r.cells[column])
}

func (r *textRow) Text(column int) (string, error) {
	if isBlank(r.cells[column]) {
		return "", nil
	}
	return r.cells[column], nil
}
