// Package present writes summaries and explanations for a person at a terminal.
package present

import (
	"bytes"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/dustin/go-humanize"

	"github.com/brink-rl/brink/internal/console"
)

// A Page collects text, so that only Flush can fail. The zero value is empty.
type Page struct{ text bytes.Buffer }

// Line adds a line. Users' text among the arguments must go through console.Text.
func (p *Page) Line(format string, args ...any) { fmt.Fprintf(&p.text, format+"\n", args...) }

// Table adds rows in aligned columns, each after the indent. Cells may hold users' text.
func (p *Page) Table(indent string, rows [][]string) {
	var aligned strings.Builder
	columns := tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = console.Text(cell)
		}
		fmt.Fprintln(columns, strings.Join(cells, "\t"))
	}
	_ = columns.Flush() // a strings.Builder does not fail
	for line := range strings.Lines(aligned.String()) {
		p.Line("%s%s", indent, strings.TrimRight(line, " \n"))
	}
}

// Flush writes the page and empties it.
func (p *Page) Flush(w io.Writer) error {
	_, err := p.text.WriteTo(w)
	return err
}

// Count returns a number with its noun, as in "1 edge" and "1,024 edges".
func Count[T int | int64](n T, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return humanize.Comma(int64(n)) + " " + many
}

// Risk returns a probability as a percentage that never rounds to certainty.
func Risk(risk *float64) string {
	switch {
	case risk == nil:
		return "unknown"
	case *risk < 0.001:
		return "<0.1%"
	case *risk > 0.999 && *risk < 1:
		return ">99.9%"
	}
	return fmt.Sprintf("%.1f%%", 100**risk)
}
