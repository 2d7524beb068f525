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
	inner            int     // rows that are neither first nor last
	habit            []habit // for each field
}

// A habit is what a field holds where it may have no meaning.
type habit struct {
	blank, filler, repeat byPlace // a filler is all 0 or, for an action, all -1
	isAction, continuous  bool
}

// byPlace counts rows by their place in an episode.
type byPlace struct{ first, inner, last, any int }

func (c *byPlace) add(w *window, holds bool) {
	if !holds {
		return
	}
	switch c.any++; {
	case w.before == nil && w.isLast:
	case w.before == nil:
		c.first++
	case w.isLast:
		c.last++
	default:
		c.inner++
	}
}

func (h *habit) observe(f *field, w *window, cut bool) {
	values := f.of(w.row)
	if h.blank.add(w, f.isBlank(w.row)); len(values) == 0 {
		return
	}
	v := values[0]
	h.filler.add(w, cut || (v == 0 || v == -1 && h.isAction) && !slices.ContainsFunc(values, func(other float32) bool { return other != v }))
	h.repeat.add(w, cut || w.before != nil && slices.Equal(values, f.of(w.before)))
	h.continuous = h.continuous || len(values) > 1 || v == v && float64(v) != math.Trunc(float64(v))
}

// learnHabits reads the rows once, for their stride and for the fields that arrive.
func learnHabits(rows *sortedRows, j *judge, options Options) (stride, error) {
	h := &habits{sortedRows: rows, least: math.Inf(1), habit: make([]habit, len(rows.fields))}
	h.habit[actionField].isAction = true
	if rows.layout.Step >= 0 || rows.layout.Next == nil || j.label != nil {
		observe := func(w *window) error {
			j.watchLabel(w)
			return h.observe(w)
		}
		if err := rows.each(observe); err != nil {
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
	// The row at which a log was cut is no exception to what its finished episodes show.
	cut := w.endsTable && w.before != nil && h.longer > 1 && hasEnds(h.layout) && !w.row.marks.ends() && !w.before.marks.ends()
	for i := range h.fields {
		h.habit[i].observe(&h.fields[i], w, cut)
	}
	if w.before != nil && !w.isLast {
		h.inner++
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

// isHabit reports whether something holds at one end of every episode, and too
// seldom in between for that to be chance.
func (h *habits) isHabit(atEnd, inner int, continuous bool) bool {
	const chance = 1e-3
	share := float64(inner+1) / float64(h.inner+2)
	return atEnd == h.longer && h.inner > 0 && (continuous && inner == 0 || math.Pow(share, float64(h.longer)) < chance)
}

// settleArrivals decides, for rows that are states, which fields describe the
// step into the state and not the step out of it, and which are padded. Arrays
// have no blanks, so their writers fill the spare row with zeros or a repeat.
func (h *habits) settleArrivals(options Options) {
	leadField := actionField
	if h.layout.Action.Refs == nil {
		leadField = rewardField
	}
	isBlankAtFirst := func(i int) bool { return 2*h.habit[i].blank.first > h.longer && h.habit[i].blank.last == 0 }
	leadArrives := isBlankAtFirst(leadField) || slices.Contains(options.Arrival, h.fields[leadField].Name)
	// A discrete action may well be the same at every start, or twice at every end.
	if a := &h.habit[actionField]; options.LastRow != LastRowStep && !leadArrives {
		padded := h.isHabit(a.filler.last, a.filler.inner, a.continuous) || a.continuous && h.isHabit(a.repeat.last, a.repeat.inner, true)
		h.fields[actionField].padded = padded
		// A first row to which no step led has a filler for its reward, and for any action.
		r := &h.habit[rewardField]
		startsEmpty := r.filler.first == h.longer && (a.filler.first == h.longer || leadField == rewardField)
		isRare := h.isHabit(r.filler.first, r.filler.inner, false) || a.continuous && h.inner > 0 && a.filler.inner == 0
		leadArrives = !padded && startsEmpty && isRare && h.habit[leadField].blank.any == 0
	}
	hasFinalRows := h.habit[leadField].blank.any > 0 || h.fields[actionField].padded || h.layout.End >= 0 || options.LastRow == LastRowState
	for i := range h.fields {
		f, habit := &h.fields[i], &h.habit[i]
		isFull := habit.blank.any == 0
		f.arrives = isBlankAtFirst(i) || isFull && leadArrives || slices.Contains(options.Arrival, f.Name)
		if f.arrives || !isFull || !hasFinalRows || i < rewardField || h.longer == 0 {
			continue
		}
		// A final state has a reward only if that came with it. A cost is the state's own.
		f.padded = i == rewardField && habit.filler.last == h.longer
		f.arrives = i > rewardField || !f.padded && habit.filler.first == h.longer && habit.repeat.last < h.longer
	}
}
