package assemble

import (
	"fmt"
	"math"
	"slices"

	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/logfile/internal/layout"
	"github.com/brink-rl/brink/pkg/logfile/internal/table"
)

// A Tally counts a table's episodes, and how they ended.
type Tally struct {
	Labelled               bool // a rule or a column says what is fatal
	Steps                  int64
	Episodes               int
	Fatal, Safe, Truncated int
	Lengths                Range
	FatalLengths           Range

	Unflagged      int // episodes with no flag on their last row, in a table that has flags
	UnflaggedFatal int
	Repeated       int   // episodes whose last logged state stands for their final one
	Reused         int   // episodes whose id an earlier one had
	Repeats        int64 // rows that were dropped, since they were written before
	Resets         int   // episodes whose final state was replaced, since it was a reset
	Gaps           int
	FirstGap       string
	Strays         int // episodes of a single row that is not a first step
	FirstStray     string

	// NextStep says that the row after each flag was read as a reset.
	NextStep bool
	// ByLabel says that the fatal rule reads a label of the whole episode, and ByFlag
	// that it reads only a flag which may also stand for a time limit.
	ByLabel, ByFlag bool

	Arrival []string          // the fields that a row holds for the step that led to it
	Pieces  map[string]*Piece // by id

	layout                         *layout.Layout
	terminated                     int
	terminatedLengths, lastRewards Range
	outcomes                       []outcome
}

// A Range holds the least and greatest of some numbers, and how often each came.
type Range struct {
	Least, Greatest     float64
	AtLeast, AtGreatest int
}

func (r *Range) add(v float64) { r.merge(Range{v, v, 1, 1}) }

func (r *Range) merge(other Range) {
	if other.AtLeast == 0 {
		return
	}
	if r.AtLeast == 0 || other.Least < r.Least {
		r.Least, r.AtLeast = other.Least, 0
	}
	if r.AtGreatest == 0 || other.Greatest > r.Greatest {
		r.Greatest, r.AtGreatest = other.Greatest, 0
	}
	if other.Least == r.Least {
		r.AtLeast += other.AtLeast
	}
	if other.Greatest == r.Greatest {
		r.AtGreatest += other.AtGreatest
	}
}

// An outcome counts a column's values in episodes' last rows.
type outcome struct {
	name   string
	isText bool
	offset int
	counts map[string]int
}

const maxOutcomes, maxOutcomeValues = 4, 8

func (t *Tally) watchOutcomes(d *decoder) {
	for _, i := range t.layout.Outcomes[:min(len(t.layout.Outcomes), maxOutcomes)] {
		isText := d.columns[i].Kind == table.Text
		t.outcomes = append(t.outcomes, outcome{d.columns[i].Name, isText, d.keep(isText, layout.Ref{Column: i}), map[string]int{}})
	}
}

func (t *Tally) count(d *decoder, e *ending, end episode.End) {
	length := float64(e.length)
	t.Episodes++
	t.Lengths.add(length)
	unflagged := int(truth(hasEnds(t.layout) && !e.marks.ends()))
	t.Unflagged += unflagged
	if e.marks.terminated() {
		t.terminated++
		t.terminatedLengths.add(length)
	}
	switch end {
	case episode.Fatal:
		t.Fatal, t.UnflaggedFatal = t.Fatal+1, t.UnflaggedFatal+unflagged
		t.FatalLengths.add(length)
	case episode.Safe:
		t.Safe++
	default:
		t.Truncated++
	}
	if t.layout.Reward.Refs != nil {
		if reward := float64(e.value(d.fields[rewardField].offset)); !math.IsNaN(reward) {
			t.lastRewards.add(reward)
		}
	}
	for _, o := range t.outcomes {
		if value := e.value(o.offset); value != value || len(o.counts) > maxOutcomeValues {
			continue
		} else if o.isText {
			o.counts[d.words.text(value)]++
		} else {
			o.counts[fmt.Sprint(value)]++
		}
	}
}

// Add counts the ends of another table's episodes too.
func (t *Tally) Add(other *Tally) {
	t.Steps += other.Steps
	t.Episodes += other.Episodes
	t.Fatal += other.Fatal
	t.Safe += other.Safe
	t.Truncated += other.Truncated
	t.Resets += other.Resets
	t.Unflagged += other.Unflagged
	t.UnflaggedFatal += other.UnflaggedFatal
	t.terminated += other.terminated
	t.Lengths.merge(other.Lengths)
	t.FatalLengths.merge(other.FatalLengths)
	t.terminatedLengths.merge(other.terminatedLengths)
	t.lastRewards.merge(other.lastRewards)
	for _, o := range other.outcomes {
		if i := slices.IndexFunc(t.outcomes, func(own outcome) bool { return own.name == o.name }); i >= 0 {
			for value, count := range o.counts {
				t.outcomes[i].counts[value] += count
			}
		}
	}
}
