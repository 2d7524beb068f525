package engine

import (
	"github.com/brink-rl/brink/internal/wire"
	"github.com/brink-rl/brink/pkg/api"
)

// A Handover is the monitor's state as format 1 stored it, inside the graph's
// records. It stays with the graph so that a monitor can go on from it, and
// raise no alert again.
type Handover struct {
	// Position is that of the last batch that had been monitored.
	Position uint64               `json:"position"`
	Tallies  map[string]api.Tally `json:"tallies"` // by agent
	// Holds has an entry, by ordinal, for each open episode that had raised an
	// alert: the calm steps that its excursion still needed.
	Holds map[int64]int64 `json:"holds"`
	// Alerts had been raised, and may not have been published.
	Alerts []api.Alert `json:"alerts,omitempty"`
}

// Handover returns nil unless the state was first stored in format 1.
func (s *state) Handover() *Handover { return s.handover }

// readVersion1 reads what follows the graph in a record of format 1.
func (s *state) readVersion1(r *wire.Reader) error {
	c := &s.counts
	c.position, c.version = r.Uint(), r.Uint()
	var unused int64
	for _, count := range []*int64{&c.transitions, &c.episodes, &c.fatalEpisodes, &c.offered, &c.fullAt, &c.unmerged, &c.monitored, &unused, &c.rejected} {
		*count = r.Int()
	}
	c.rejection = string(r.Bytes())
	if c.monitored > 0 {
		c.watched = c.position
	}
	s.ledger.Apply(r)
	skipMetric(r, s.graph.Width())

	if s.handover == nil {
		s.handover = &Handover{Holds: map[int64]int64{}}
	}
	h := s.handover
	h.Position, h.Tallies = c.position, readTallies(r, h.Tallies)
	for range r.Len() {
		ordinal := r.Int()
		delete(h.Holds, ordinal)
		if p := s.readProgress(r, ordinal, s.graph.ReadWalkOfVersion1); p != nil {
			r.F64() // the peak risk
			if raised, hold := r.Bool(), r.Int(); raised {
				h.Holds[ordinal] = hold
			}
			p.counted = r.Bool()
			r.Take(2) // whether the episode had failed, and had been scored throughout
		}
	}
	return r.Finish()
}

// skipMetric passes over a radius and a matrix, which no forecast uses.
func skipMetric(r *wire.Reader, width int) {
	if !r.Bool() {
		return
	}
	r.F64()
	if r.Bool() {
		r.Take(8 * width * width)
	}
}

// readTallies reads a calibration. An agent that it marks as unchanged keeps its tally from before.
func readTallies(r *wire.Reader, before map[string]api.Tally) map[string]api.Tally {
	readWindow := func(tally api.Tally) api.Tally {
		if changed := r.Bool(); changed {
			r.Int() // when it was last used
			tally = api.Tally{Passed: r.Int(), FalseAlarms: r.Int(), Failed: r.Int(), Warned: r.Int()}
			r.Take(8 * r.Len()) // the peak risks
		}
		return tally
	}
	r.Int()                 // the clock
	readWindow(api.Tally{}) // of the training log
	tallies := map[string]api.Tally{}
	for range r.Len() {
		agent := r.Text()
		tallies[agent] = readWindow(before[agent])
	}
	return tallies
}
