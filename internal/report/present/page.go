// Package present writes summaries and explanations for a person at a terminal.
package present

import (
	"bytes"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/brink-rl/brink/internal/platform/console"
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

// section adds a titled table, whose first row is its header.
func (p *Page) section(title string, rows [][]string) {
	if len(rows) == 1 {
		p.Line("\n%s: none.", title)
		return
	}
	p.Line("\n%s:", title)
	p.Table("  ", rows)
}

func (p *Page) notes(notes []string) {
	for _, note := range notes {
		p.Line("\n%s", console.Text(note))
	}
}

// Flush writes the page and empties it.
func (p *Page) Flush(w io.Writer) error {
	_, err := p.text.WriteTo(w)
	return err
}
