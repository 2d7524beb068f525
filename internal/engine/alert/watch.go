package alert

import (
	"github.com/brink-rl/brink/internal/wire"
)

// A Watch follows the risk along one episode. The zero value stands before its first state.
type Watch struct {
	seen   int64 // states
	raised int64 // how many had been seen at the first alert, its own state included; 0 without one
	hold   int64 // calm steps still needed before the excursion is over
	// highs lists the risks that were higher than all before them. It keeps
	// the last one that is a horizon old, and all that came later.
	highs []high
}

type high struct {
	state int64
	risk  float64
}

// Observe takes the next state's risk, and reports whether it starts an
// excursion. One ends after horizon steps in a row at or below the threshold,
// so a risk that hovers there raises a single alert.
func (w *Watch) Observe(risk, threshold float64, horizon int) bool {
	if len(w.highs) == 0 || risk > w.highs[len(w.highs)-1].risk {
		w.highs = append(w.highs, high{w.seen, risk})
	}
	w.seen++
	for len(w.highs) > 1 && w.highs[1].state < w.seen-int64(horizon) {
		w.highs = w.highs[1:]
	}
	if risk <= threshold {
		w.hold = max(w.hold-1, 0)
		return false
	}
	starts := w.hold == 0
	w.hold = int64(horizon)
	if w.raised == 0 {
		w.raised = w.seen
	}
	return starts
}

// Resume sets the calm steps that an excursion under way still needs, in an episode that has raised an alert.
func (w *Watch) Resume(hold int64) { w.hold, w.raised = hold, max(w.raised, 1) }

// Calm forgets the episode's alerts.
func (w *Watch) Calm() { w.hold, w.raised = 0, 0 }

// Seen returns the number of states that have been observed.
func (w *Watch) Seen() int { return int(w.seen) }

// RaisedWithin reports whether one of the first states raised an alert.
func (w *Watch) RaisedWithin(states int) bool { return w.raised > 0 && w.raised <= int64(states) }

// PeakWithin returns the highest risk of the first states, which leave out at most the last horizon.
func (w *Watch) PeakWithin(states int) float64 {
	peak := 0.0
	for _, h := range w.highs {
		if h.state < int64(states) {
			peak = h.risk
		}
	}
	return peak
}

// Write writes the watch, for ReadWatch.
func (w *Watch) Write(out *wire.Writer) {
	out.Int(w.seen)
	out.Int(w.raised)
	out.Int(w.hold)
	out.Len(len(w.highs))
	for _, h := range w.highs {
		out.Int(h.state)
		out.F64(h.risk)
	}
}

// ReadWatch reads what Watch.Write wrote.
func ReadWatch(r *wire.Reader) Watch {
	w := Watch{seen: r.Int(), raised: r.Int(), hold: r.Int()}
	for range r.Len() {
		w.highs = append(w.highs, high{r.Int(), r.F64()})
	}
	return w
}
