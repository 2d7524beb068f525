// Package alert decides when a rising risk deserves an alert.
//
// The threshold is the risk that only a chosen share of the episodes without a
// failure ever exceed. An episode raises one alert for each excursion above it.
package alert

import (
	"slices"

	"github.com/brink-rl/brink/internal/wire"
)

// Highest bounds a threshold, so that a failure which the model is sure of always raises an alert.
const Highest = 0.999

// Threshold returns the risk that a further episode exceeds with probability
// rate, given the peak risks of episodes like it that did not fail. It returns
// false where they are too few to tell: fewer than 1/rate - 1.
func Threshold(peaks []float64, rate float64) (float64, bool) {
	// A further peak is equally likely to take any of the n+1 ranks.
	n := float64(len(peaks))
	rank := (n + 1) * (1 - rate)
	if rank > n+1e-9 {
		return 0, false
	}
	sorted := slices.Sorted(slices.Values(peaks))
	below := max(int(rank), 1)
	if below == len(sorted) {
		return min(sorted[below-1], Highest), true
	}
	return min(sorted[below-1]+max(rank-float64(below), 0)*(sorted[below]-sorted[below-1]), Highest), true
}

// A Watch follows the risk along one episode. The zero value stands before its first state.
type Watch struct {
	Peak   float64
	Raised bool  // it has raised an alert
	hold   int64 // calm steps still needed before the excursion is over
}

// Observe takes the next state's risk, and reports whether it starts an
// excursion. One ends after patience steps in a row at or below the threshold,
// so a risk that hovers there raises a single alert.
func (w *Watch) Observe(risk, threshold float64, patience int) bool {
	w.Peak = max(w.Peak, risk)
	if risk <= threshold {
		w.hold = max(w.hold-1, 0)
		return false
	}
	starts := w.hold == 0
	w.Raised, w.hold = true, int64(patience)
	return starts
}

// Write writes the watch, for ReadWatch.
func (w Watch) Write(out *wire.Writer) {
	out.F64(w.Peak)
	out.Bool(w.Raised)
	out.Int(w.hold)
}

// ReadWatch reads what Watch.Write wrote.
func ReadWatch(r *wire.Reader) Watch { return Watch{r.F64(), r.Bool(), r.Int()} }
