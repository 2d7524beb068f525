package assemble

import (
	"errors"
	"io"
	"slices"
	"strings"
)

// The ways in which a writer logs the end of an episode.
const (
	EndsPlain    = "plain"     // the flag is in the episode's last row, or before its final state
	EndsLate     = "late"      // the flag is in the next episode's first row
	EndsNextStep = "next-step" // the row after the flag is the reset, which starts from the final state
	EndsSameStep = "same-step" // the next episode's first state is logged in place of the final one
)

// A feed gives a table's rows in the file's order, with each end moved to where a plain log has it.
type feed struct {
	*decoder
	ends    string
	seams   *seams // nil where the ends are known
	streams map[string]*stream
	held    []*stream // those that hold a row back, in order of appearance
	atEnd   bool
}

// A stream is the rows of one environment.
type stream struct {
	last      *row      // nil before the first
	first     []float32 // its first state
	afterFlag bool      // the row before last has a flag
}

// read fills r, all but its key, or returns io.EOF.
func (f *feed) read(r *row) error {
	for !f.atEnd {
		err := f.decoder.read(r)
		if f.atEnd = errors.Is(err, io.EOF); f.atEnd {
			break
		}
		var env string
		if err == nil {
			env, r.id, err = f.readID(r)
		}
		if err != nil {
			return err
		}
		if f.seams == nil && f.ends != EndsLate && f.ends != EndsNextStep || f.pass(f.streamOf(env), r) {
			return nil
		}
	}
	if len(f.held) == 0 {
		return io.EOF
	}
	*r, f.held = *f.held[0].last, f.held[1:]
	return nil
}

func (f *feed) streamOf(env string) *stream {
	s := f.streams[env]
	if s == nil {
		s = &stream{}
		f.streams[strings.Clone(env)] = s
	}
	return s
}

// pass adds a row to its stream, and reports whether r then holds one to hand on.
func (f *feed) pass(s *stream, r *row) bool {
	if s.last == nil {
		s.last, s.first = f.newRow(), slices.Clone(f.state(r))
		s.last.set(r)
		if f.ends == EndsLate {
			s.last.marks &= start
			f.held = append(f.held, s)
		}
		return f.ends != EndsLate
	}
	switch {
	case f.ends == EndsLate:
		*r, *s.last = *s.last, *r
		r.marks |= s.last.marks &^ start
		s.last.marks &= start
		return true
	case f.seams != nil:
		f.seams.observe(s, r)
	case !s.last.marks.ends() || r.marks.ends():
	case f.layout.Next == nil:
		r.id, r.step, r.marks = s.last.id, s.last.step+1, finalState
		for i := range f.fields {
			f.fields[i].blank(r)
		}
	case slices.Equal(f.state(r), f.next(s.last)):
		s.last.marks = 0
		return false
	}
	s.afterFlag = s.last.marks.ends()
	s.last.set(r)
	return true
}

// replaceReset lets the state before an episode's end stand for the final one,
// in whose place the next episode's first state was logged.
func (a *assembler) replaceReset(w *window) {
	switch {
	case a.options.Ends != EndsSameStep || !w.row.marks.ends() || a.options.keepsTruncated && !w.row.marks.terminated():
		return
	case a.layout.Next != nil:
		copy(a.next(w.row), a.state(w.row))
	case w.before != nil:
		copy(a.state(w.row), a.state(w.before))
	}
	a.tally.Resets++
}
