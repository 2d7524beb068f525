package assemble

import (
	"errors"
	"io"
	"slices"
)

// A window is a row and its place in its episode.
type window struct {
	before, row *row // before is nil at an episode's first row
	isLast      bool
	endsTable   bool
	reusesKey   bool // the episode follows another under the same id
}

// eachRow visits ordered rows, and finds where their episodes end.
func eachRow(read func(*row) error, d *decoder, visit func(*window) error) error {
	// Four rows are live at once: one before the current row, and two after it.
	buffers := [4]*row{d.newRow(), d.newRow(), d.newRow(), d.newRow()}
	var w window
	var next, after *row
	for i, atEnd := 0, false; !atEnd || next != nil; i++ {
		w.before, w.row, next, after = w.row, next, after, nil
		if !atEnd {
			after = buffers[i%len(buffers)]
			if err := read(after); errors.Is(err, io.EOF) {
				after, atEnd = nil, true
			} else if err != nil {
				return err
			}
		}
		if w.row == nil {
			continue
		}
		if w.isLast {
			w.before, w.reusesKey = nil, w.before.key == w.row.key
		}
		w.isLast, w.endsTable = d.endsEpisode(w.row, next, after), next == nil
		if err := visit(&w); err != nil {
			return err
		}
	}
	return nil
}

// endsEpisode reports whether a row is its episode's last, given the two after it.
// A flag ends the episode even if its id goes on, unless the flag stays set, or
// only the final state follows.
func (d *decoder) endsEpisode(r, next, after *row) bool {
	switch {
	case next == nil || next.key != r.key || next.marks&start != 0:
		return true
	case !r.marks.ends():
		return false
	case d.layout.Next != nil:
		return !next.marks.ends() || !slices.Equal(d.next(r), d.state(next))
	case next.marks.ends() || next.marks&finalState != 0:
		return false
	}
	return d.layout.End >= 0 || after != nil && after.key == r.key
}
