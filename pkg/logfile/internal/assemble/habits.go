package assemble

import (
	"fmt"
	"math"
	"slices"
)

// A stride is how a file numbers its steps. The zero value knows of no gaps.
type stride struct {
	size     float64 // the difference between consecutive steps
	origin   float64 // the number of an episode's first step
	restarts bool    // each episode counts from origin
}

// between returns the number of steps from one row to a later one.
func (s stride) between(from, to *row) int64 {
	if s.size == 0 {
		return 1
	}
	return max(1, s.steps(to.step-from.step))
}

// before returns the number of steps that an episode took before its first logged row.
func (s stride) before(first *row) int64 {
	if s.size == 0 || !s.restarts {
		return 0
	}
	return max(0, s.steps(first.step-s.origin))
}

func (s stride) steps(difference float64) int64 {
	return int64(math.Round(min(difference/s.size, 1<<54)))
}

// habits counts what the rows show of their writer's conventions.
type habits struct {
	*sortedRows
	episodes, longer int    // all of them, and those of several rows
	origins          [2]int // episodes that start at step 0 and at step 1
	least            float64
	atLeast          int // differences that equal least
	fractional       bool
	blanks           []struct{ first, last, any int } // for each field
}

// learnHabits reads the rows once, for their stride and for the fields that arrive.
func learnHabits(rows *sortedRows, options Options) (stride, error) {
	h := &habits{sortedRows: rows, least: math.Inf(1), blanks: make([]struct{ first, last, any int }, len(rows.fields))}
	if rows.layout.Step >= 0 || rows.layout.Next == nil {
		if err := rows.each(h.observe); err != nil {
			return stride{}, err
		}
	}
	for _, name := range options.Arrival {
		if !slices.ContainsFunc(rows.fields, func(f field) bool { return f.Name == name && f.Refs != nil }) {
			return stride{}, fmt.Errorf("--arrival: %q is not action, reward, probabilities or a further column of this file", name)
		}
	}
	if rows.layout.Next == nil {
		h.settleArrivals(options)
	}
	return h.stride(), nil
}

func (h *habits) observe(w *window) error {
	for i := range h.fields {
		if h.fields[i].isBlank(w.row) {
			h.blanks[i].any++
			if w.before == nil && !w.isLast {
				h.blanks[i].first++
			} else if w.before != nil && w.isLast {
				h.blanks[i].last++
			}
		}
	}
	h.fractional = h.fractional || w.row.step != math.Trunc(w.row.step)
	if w.before == nil {
		if h.episodes++; !w.isLast {
			h.longer++
		}
		if w.row.step == 0 || w.row.step == 1 {
			h.origins[int(w.row.step)]++
		}
		return nil
	}
	switch difference := w.row.step - w.before.step; {
	case difference == 0 && h.layout.Step >= 0:
		return h.errorAt(w.row, h.layout.Step, "the episode has step %v twice, here and at %s. Remove one or, if these are two episodes, list the columns that tell them apart in --episode-column",
			w.row.step, h.table.Where(w.before.place, -1))
	case difference == h.least:
		h.atLeast++
	// A log of every tenth step adds the final state whenever it comes.
	case difference < h.least && !w.isLast:
		h.least, h.atLeast = difference, 1
	}
	return nil
}

func (h *habits) stride() stride {
	// Fewer equal differences than this are taken for gaps, and not for a habit.
	const convincing = 8
	if h.layout.Step < 0 || h.fractional || h.isCounter {
		return stride{}
	}
	s := stride{size: 1}
	if h.atLeast >= convincing {
		s.size = h.least
	}
	for origin, count := range h.origins {
		if 2*count > h.episodes {
			s.origin, s.restarts = float64(origin), true
		}
	}
	return s
}

// settleArrivals decides, for rows that are states, which fields describe the
// step into the state and not the step out of it.
func (h *habits) settleArrivals(options Options) {
	leadField := actionField
	if h.layout.Action.Refs == nil {
		leadField = rewardField
	}
	isBlankAtFirst := func(i int) bool { return 2*h.blanks[i].first > h.longer && h.blanks[i].last == 0 }
	leadArrives := isBlankAtFirst(leadField) || slices.Contains(options.Arrival, h.fields[leadField].Name)
	hasFinalRows := h.blanks[leadField].any > 0 || h.layout.End >= 0 || options.LastRow == LastRowState
	for i := range h.fields {
		f, isFull := &h.fields[i], h.blanks[i].any == 0
		// A cost that is logged at every state, the final one included, is that state's.
		isOfState := isFull && i >= firstExtraField && hasFinalRows
		f.arrives = isBlankAtFirst(i) || isFull && leadArrives || isOfState || slices.Contains(options.Arrival, f.Name)
	}
}
