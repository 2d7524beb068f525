package export

import (
	"encoding/csv"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/brink-rl/brink/pkg/episode"
)

// WriteCSV writes the log with a row for each state, in the order of the stream.
func (l *Log) WriteCSV(to io.Writer, features []string) error {
	w, fields := csv.NewWriter(to), l.fields()
	header := slices.Concat([]string{"episode", "step", "agent"}, features)
	for _, f := range fields {
		header = append(header, f.headings()...)
	}
	header = append(header, "end", "cause")
	for i, name := range header {
		header[i] = inert(name)
	}
	if err := w.Write(header); err != nil {
		return err
	}
	var row []string
	err := l.Batches(func(_ uint64, batch *episode.Batch) error {
		for i := range batch.Segments {
			s := &batch.Segments[i]
			rows := s.Steps() // the last state of an open segment is the first of the next
			if s.End != episode.Open {
				rows++
			}
			for step := range rows {
				row = appendRow(row[:0], batch.Agent, s, step, fields)
				if err := w.Write(row); err != nil {
					return err
				}
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	w.Flush()
	return w.Error()
}

func (f field) headings() []string {
	name := f.name
	if !f.isColumn && (name == "actions" || name == "rewards") {
		name = strings.TrimSuffix(name, "s")
	}
	if f.width == 1 {
		return []string{name}
	}
	headings := make([]string, f.width)
	for i := range headings {
		headings[i] = fmt.Sprint(name, "_", i)
	}
	return headings
}

func appendRow(row []string, agent string, s *episode.Segment, step int, fields []field) []string {
	row = append(row, inert(s.Episode), strconv.FormatInt(s.FirstStep+int64(step), 10), inert(agent))
	row = appendNumbers(row, s.States.Row(step))
	isFinal := step == s.Steps()
	for _, f := range fields {
		if values := f.values(s); len(values) > 0 && !isFinal {
			row = appendNumbers(row, values[step*f.width:][:f.width])
		} else {
			row = append(row, make([]string, f.width)...)
		}
	}
	if isFinal {
		return append(row, s.End.String(), inert(s.Cause))
	}
	return append(row, "", "")
}

func appendNumbers(row []string, values []float32) []string {
	for _, v := range values {
		row = append(row, strconv.FormatFloat(float64(v), 'g', -1, 32))
	}
	return row
}

// inert keeps a spreadsheet from taking a name for a formula.
func inert(name string) string {
	if name == "" || !strings.ContainsRune("=+-@\t\r", rune(name[0])) {
		return name
	}
	if _, err := strconv.ParseFloat(name, 64); err == nil {
		return name
	}
	return "'" + name
}
