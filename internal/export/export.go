// Package export turns a model's stream into a log: each step that the model has
// learned, once and in order, in episodes that have unique names and one end each.
package export

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/brink-rl/brink/internal/engine/ledger"
	"github.com/brink-rl/brink/pkg/episode"
)

// A Log is a stream that has been read once, to find where each episode stops.
type Log struct {
	stream episode.Source
	shape
	// stops holds the numbers of the runs that nothing continues, though it might have.
	stops map[int64]bool
	empty bool
}

// A shape says what a log holds for a step, besides its states.
type shape struct {
	actions, probabilities int // the first width that was seen, or 0
	rewards                bool
	columns                []string
}

func (s *shape) include(segment *episode.Segment) {
	s.actions = cmp.Or(s.actions, segment.Actions.Width)
	s.probabilities = cmp.Or(s.probabilities, segment.Probabilities.Width)
	s.rewards = s.rewards || len(segment.Rewards) > 0
	for _, column := range segment.Columns {
		if !slices.Contains(s.columns, column.Name) {
			s.columns = append(s.columns, column.Name)
		}
	}
}

// A field is an array with a row for each step.
type field struct {
	name     string
	width    int
	isColumn bool
	of       func(*episode.Segment) episode.Rows
}

// fields returns the arrays, under their names in an .npz file.
func (s *shape) fields() (fields []field) {
	if s.actions > 0 {
		fields = append(fields, field{"actions", s.actions, false, func(s *episode.Segment) episode.Rows { return s.Actions }})
	}
	if s.probabilities > 0 {
		fields = append(fields, field{"action_probabilities", s.probabilities, false, func(s *episode.Segment) episode.Rows { return s.Probabilities }})
	}
	column := func(name string) func(*episode.Segment) episode.Rows {
		return func(s *episode.Segment) episode.Rows { return episode.Rows{Width: 1, Values: s.Column(name)} }
	}
	if s.rewards {
		fields = append(fields, field{"rewards", 1, false, column(episode.RewardColumn)})
	}
	for _, name := range s.columns {
		fields = append(fields, field{name, 1, true, column(name)})
	}
	return fields
}

// values returns a segment's values of the field, or nil if it has none that fit.
func (f field) values(s *episode.Segment) []float32 {
	if rows := f.of(s); rows.Width == f.width {
		return rows.Values
	}
	return nil
}

// Open reads a stream of checked batches, which must be the same each time that it is read.
func Open(stream episode.Source) (*Log, error) {
	l := &Log{stream: stream, stops: map[int64]bool{}, empty: true}
	latest := map[int64]int64{} // the last run of each episode that may go on, by ordinal
	err := l.runs(func(number int64, _ *episode.Batch, run ledger.Run) error {
		if before, ok := latest[run.Ordinal]; ok && !run.Continues {
			l.stops[before] = true
		}
		latest[run.Ordinal] = number
		if run.IsLast() {
			delete(latest, run.Ordinal)
		}
		l.include(run.Segment)
		l.empty = false
		return nil
	})
	for _, number := range latest {
		l.stops[number] = true
	}
	return l, err
}

// IsEmpty reports whether the stream holds nothing that was learned.
func (l *Log) IsEmpty() bool { return l.empty }

// runs calls each with the runs that were learned, and their numbers.
func (l *Log) runs(each func(int64, *episode.Batch, ledger.Run) error) error {
	var number int64
	return ledger.Runs(l.stream, func(batch *episode.Batch, run ledger.Run) error {
		if !batch.Mode.Learns() {
			return nil
		}
		number++
		return each(number, batch, run)
	})
}

// Producer is the producer of every batch of a Log.
const Producer = "export"

// Batches is the log as an episode.Source. An episode that has not ended is
// truncated, and one with a gap becomes two. A name that is taken gets a number.
func (l *Log) Batches(each func(uint64, *episode.Batch) error) error {
	var from *episode.Batch
	out := &episode.Batch{Producer: Producer}
	flush := func() error {
		if len(out.Segments) == 0 {
			return nil
		}
		full := out
		full.Sequence++
		out = &episode.Batch{Producer: Producer, Sequence: full.Sequence}
		return each(full.Sequence, full)
	}
	names, taken := map[int64]string{}, namer{}
	err := l.runs(func(number int64, batch *episode.Batch, run ledger.Run) error {
		if batch != from {
			if err := flush(); err != nil {
				return err
			}
			from, out.Agent = batch, batch.Agent
		}
		s := *run.Segment
		if !run.Continues {
			names[run.Ordinal] = taken.unique(s.Episode)
		}
		s.Episode, s.Cut = names[run.Ordinal], false
		if run.IsLast() || l.stops[number] {
			s.End = cmp.Or(s.End, episode.Truncated)
			delete(names, run.Ordinal)
		} else {
			s.End, s.Cause = episode.Open, ""
		}
		out.Segments = append(out.Segments, s)
		return nil
	})
	if err != nil {
		return err
	}
	return flush()
}

// A namer counts how often each name has been asked for.
type namer map[string]int

func (n namer) unique(name string) string {
	unique := name
	for n[unique] > 0 {
		const room = 20 // bytes for the number
		n[name]++
		unique = fmt.Sprintf("%s~%d", shorten(name, episode.MaxNameBytes-room), n[name])
	}
	n[unique] = 1
	return unique
}

// shorten cuts a text to at most so many bytes, between two characters.
func shorten(text string, bytes int) string {
	kept := 0
	for i := range text + " " {
		if i <= bytes {
			kept = i
		}
	}
	return text[:kept]
}
