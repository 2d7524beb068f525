package monitor

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/brink-rl/brink/internal/engine"
	"github.com/brink-rl/brink/internal/engine/alert"
	"github.com/brink-rl/brink/internal/engine/ledger"
	"github.com/brink-rl/brink/internal/wire"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/spec"
)

// Version 2 adds the checks for drift.
const recordVersion = 2

// Snapshot returns the monitor's whole state but its forecast, for Open. Later Changes count from here.
func (m *Monitor) Snapshot() []byte { return m.write(true) }

// Changes returns what has changed since the last Changes or Snapshot, for Apply.
func (m *Monitor) Changes() []byte { return m.write(false) }

func (g *growth) numbers() [6]*uint64 {
	return [6]*uint64{&g.steps.count, &g.steps.last, &g.steps.previous, &g.failures.count, &g.failures.last, &g.failures.previous}
}

func (m *Monitor) write(all bool) []byte {
	w := &wire.Writer{recordVersion}
	ordinals := slices.Sorted(maps.Keys(m.unsaved))
	if all {
		settings, _ := json.Marshal(m.schema.Settings()) // checked settings encode
		w.Bytes(settings)
		ordinals = slices.Sorted(maps.Keys(m.open))
	}
	w.Text(m.calibratedFor)
	for _, number := range m.growth.numbers() {
		w.Uint(*number)
	}
	m.ledger.Write(w, all)
	m.calibration.Write(w, all)
	w.Len(len(ordinals))
	for _, ordinal := range ordinals {
		e, open := m.open[ordinal]
		w.Int(ordinal)
		w.Bool(open)
		if open {
			e.watch.Write(w)
			w.Int(e.steps)
			w.Len(len(e.past))
			w.F32s(e.past)
			w.Bool(e.failed)
			w.Bool(e.uncounted)
			w.Bool(e.unfit)
		}
	}
	m.drift.Write(w, all)
	clear(m.unsaved)
	return *w
}

func readRecord(record []byte) (r *wire.Reader, version uint8) {
	r = wire.NewReader(record)
	if version = r.U8(); version > recordVersion {
		r.Failf("%w: the monitor's has format version %d, and this one reads %d", engine.ErrNewerFormat, version, recordVersion)
	}
	return r, version
}

// Open returns the monitor in a snapshot. It scores nothing before Use.
func Open(snapshot []byte) (*Monitor, error) {
	r, version := readRecord(snapshot)
	var settings spec.Settings
	if err := json.Unmarshal(r.Bytes(), &settings); err != nil {
		r.Failf("the monitor's settings: %w", err)
		return nil, r.Err()
	}
	schema, err := spec.Compile(settings)
	if err != nil {
		return nil, fmt.Errorf("the monitor's settings: %w", err)
	}
	m := New(schema)
	return m, m.read(r, version)
}

// Apply follows the next Changes. After an error the monitor is unusable.
func (m *Monitor) Apply(changes []byte) error { return m.read(readRecord(changes)) }

func (m *Monitor) read(r *wire.Reader, version uint8) error {
	m.calibratedFor = r.Text()
	for _, number := range m.growth.numbers() {
		*number = r.Uint()
	}
	m.ledger.Apply(r)
	m.calibration.Apply(r)
	for range r.Len() {
		ordinal := r.Int()
		delete(m.open, ordinal)
		if open := r.Bool(); open {
			m.open[ordinal] = &tracked{alert.ReadWatch(r), r.Int(), r.F32s(r.Len()), r.Bool(), r.Bool(), r.Bool()}
		}
	}
	if version > 1 {
		m.drift.Apply(r)
	}
	return r.Finish()
}

// A name identifies an open episode where ordinals do not.
type name struct{ producer, episode string }

func (m *Monitor) byName() map[name]*tracked {
	open := map[name]*tracked{}
	for ordinal, e := range m.open {
		known, _ := m.ledger.Episode(ordinal)
		open[name{known.Producer, known.Name}] = e
	}
	return open
}

// Inherit takes over the excursions under way from a monitor that has seen the
// same batches, so that none alerts again or is missed.
func (m *Monitor) Inherit(old *Monitor) {
	before := old.byName()
	for name, e := range m.byName() {
		if was := before[name]; was != nil {
			e.watch, e.uncounted, e.unfit = was.watch, e.uncounted || was.uncounted, true
		}
	}
}

// Renumber puts the ledger of a whole log in the place of the monitor's, which has seen only its end.
func (m *Monitor) Renumber(whole *ledger.Ledger) {
	open := m.byName()
	m.drift.ForgetWaiting()
	m.ledger, m.open = whole, map[int64]*tracked{}
	for _, known := range whole.Episodes() {
		if e := open[name{known.Producer, known.Name}]; e != nil && known.End == episode.Open {
			m.open[known.Ordinal] = e
		}
	}
}

// TakeOver goes on from what format 1 had stored. The monitor must have read the log through the handover's position.
func (m *Monitor) TakeOver(h *engine.Handover) {
	for _, agent := range slices.Sorted(maps.Keys(h.Tallies)) {
		*m.calibration.Tally(agent) = h.Tallies[agent]
	}
	for _, e := range m.open {
		e.watch.Calm()
	}
	for ordinal, hold := range h.Holds {
		if m.open[ordinal] == nil { // its steps have been trimmed away
			m.open[ordinal] = &tracked{uncounted: true}
		}
		m.open[ordinal].watch.Resume(hold)
	}
}
