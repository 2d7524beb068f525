package drift

import (
	"cmp"

	"github.com/brink-rl/brink/internal/wire"
)

// fields lists the parts of a value that a record holds, so that writing and reading cannot differ.
type fields struct {
	counts  []*int64
	numbers []*float64
	flags   []*bool
	arrays  [][]float32
}

func (f fields) write(w *wire.Writer) {
	for _, count := range f.counts {
		w.Int(*count)
	}
	for _, number := range f.numbers {
		w.F64(*number)
	}
	for _, flag := range f.flags {
		w.Bool(*flag)
	}
	for _, array := range f.arrays {
		w.F32s(array)
	}
}

func (f fields) read(r *wire.Reader) {
	for _, count := range f.counts {
		*count = r.Int()
	}
	for _, number := range f.numbers {
		*number = r.F64()
	}
	for _, flag := range f.flags {
		*flag = r.Bool()
	}
	for _, array := range f.arrays {
		copy(array, r.F32s(len(array)))
	}
}

func (a *agent) fields() fields { return fields{counts: []*int64{&a.steps, &a.timeLimit, &a.used}} }

func (e *Episode) fields() fields {
	return fields{
		[]*int64{&e.ordinal, &e.touched, &e.states, &e.unfamiliar}, []*float64{&e.expected.failures, &e.expected.costs[0], &e.expected.costs[1], &e.effort},
		[]*bool{&e.failed, &e.ended, &e.truncated}, [][]float32{e.mean, e.variance, e.change},
	}
}

// fields needs the moves to have the shape that goes with their number of episodes.
func (c *checks) fields() fields {
	f := fields{arrays: [][]float32{c.moves.first}}
	for _, v := range []*evidence{&c.unfamiliar, &c.failing} {
		f.counts, f.numbers, f.flags = append(f.counts, &v.episodes, &v.hits), append(f.numbers, &v.product, &v.expected), append(f.flags, &v.raised)
	}
	for j := range c.moves.statistics {
		s := &c.moves.statistics[j]
		f.arrays = append(f.arrays, s.edges[:], s.counts[:], s.sums[:])
	}
	return f
}

// Write writes what has changed since the last call, or all, for Apply.
func (w *Watch) Write(out *wire.Writer, all bool) {
	out.Int(w.clock)
	out.Len(len(w.agents))
	for _, name := range w.names() {
		a := w.agents[name]
		out.Text(name)
		out.Bool(all || a.unsaved)
		if all || a.unsaved {
			a.fields().write(out)
			out.Len(len(a.waiting))
			for _, e := range a.waiting {
				e.fields().write(out)
			}
		}
		out.Bool(all || a.unsavedCheck)
		if all || a.unsavedCheck {
			out.Int(a.moves.episodes)
			a.checks.fields().write(out)
		}
		a.unsaved, a.unsavedCheck = false, false
	}
}

// Apply reads what Write wrote.
func (w *Watch) Apply(r *wire.Reader) {
	w.clock = r.Int()
	agents := map[string]*agent{}
	for range r.Len() {
		name := r.Text()
		a := cmp.Or(w.agents[name], &agent{})
		if changed := r.Bool(); changed {
			a.fields().read(r)
			a.waiting = nil
			for n := r.Len(); n > 0 && r.Err() == nil; n-- {
				e := w.newEpisode(0)
				e.fields().read(r)
				a.waiting = append(a.waiting, e)
			}
		}
		if changed := r.Bool(); changed {
			if a.moves = (moves{episodes: r.Int()}); a.moves.episodes < firstEpisodes {
				a.moves.first = make([]float32, len(ways)*w.width*int(a.moves.episodes))
			} else {
				a.moves.statistics = make([]statistic, len(ways)*w.width)
			}
			a.checks.fields().read(r)
		}
		agents[name] = a
	}
	w.agents = agents
}

// ForgetWaiting drops the episodes that have not been counted, whose ordinals no longer hold.
func (w *Watch) ForgetWaiting() {
	for _, a := range w.agents {
		a.waiting, a.unsaved = nil, true
	}
}
