package engine

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/brink-rl/brink/internal/engine/alert"
	"github.com/brink-rl/brink/internal/engine/hazard"
	"github.com/brink-rl/brink/internal/engine/stategraph"
	"github.com/brink-rl/brink/internal/wire"
	"github.com/brink-rl/brink/pkg/spec"
)

// A record starts with its format version and its kind. A model's records then
// hold the graph first, so that a Labeller need read no further.
const recordVersion = 1

const (
	modelSnapshot = 'S'
	modelChanges  = 'C'
	labelRecord   = 'L'
)

// ErrNewerFormat is returned for a record that a later release of Brink wrote.
var ErrNewerFormat = errors.New("the record was written by a newer Brink")

// A header opens a snapshot.
type header struct {
	Settings spec.Settings `json:"settings"`
	geometry
}

func startRecord(kind uint8) *wire.Writer { return &wire.Writer{recordVersion, kind} }

func readRecord(record []byte, kind uint8) *wire.Reader {
	r := wire.NewReader(record)
	if version := r.U8(); version > recordVersion {
		r.Failf("%w: it has format version %d, and this one reads %d", ErrNewerFormat, version, recordVersion)
	}
	if found := r.U8(); found != kind {
		r.Failf("the record is of kind %q, not %q", found, kind)
	}
	return r
}

// readHeader reads a snapshot as far as its graph.
func readHeader(snapshot []byte) (*wire.Reader, *spec.Schema, geometry, error) {
	r := readRecord(snapshot, modelSnapshot)
	var h header
	if err := json.Unmarshal(r.Bytes(), &h); err != nil {
		r.Failf("the snapshot's header: %w", err)
		return nil, nil, geometry{}, r.Err()
	}
	schema, err := spec.Compile(h.Settings)
	if err == nil && (len(h.Scale.Offset) != len(schema.Features()) || len(h.Scale.Span) != len(schema.Features())) {
		err = errors.New("the snapshot's scale does not fit its features")
	}
	return r, schema, h.geometry, err
}

// Snapshot returns the whole model but its labels, for Open. Later Changes count from here.
func (m *Model) Snapshot() []byte {
	h, err := json.Marshal(header{m.Settings(), m.geometry})
	if err != nil {
		panic(fmt.Sprintf("checked settings and a finite scale did not encode: %v", err))
	}
	w := startRecord(modelSnapshot)
	w.Bytes(h)
	m.graph.WriteSnapshot(w)
	m.writeRest(w, true)
	return *w
}

// Changes returns what has changed since the last Changes, Snapshot, Open or Apply, for Apply.
func (m *Model) Changes() []byte {
	w := startRecord(modelChanges)
	m.graph.WriteChanges(w)
	m.writeRest(w, false)
	return *w
}

// Open returns the model in a snapshot. It answers after ApplyLabels or Relabel.
func Open(snapshot []byte) (*Model, error) {
	r, schema, g, err := readHeader(snapshot)
	if err != nil {
		return nil, err
	}
	m := newModel(schema, g)
	if err := m.read(r); err != nil {
		return nil, err
	}
	return m, nil
}

// Apply follows the next Changes of the model that this one was opened from.
// After an error the model is unusable.
func (m *Model) Apply(changes []byte) error { return m.read(readRecord(changes, modelChanges)) }

// ApplyLabels takes a Labeller's snapshot, or
// else its next changes. The Labeller must have reached the same record as the
// model. After an error the model is unusable.
func (m *Model) ApplyLabels(labels []byte) error {
	r := readRecord(labels, labelRecord)
	if whole := r.Bool(); whole {
		m.labels = &hazard.Labels{}
	}
	m.labels.Apply(r, m.graph.Len())
	if err := r.Finish(); err != nil {
		return err
	}
	m.reachable.clear()
	m.refit(0)
	return nil
}

func (c *counts) all() [9]*int64 {
	return [9]*int64{&c.transitions, &c.episodes, &c.fatalEpisodes, &c.offered, &c.fullAt, &c.unmerged, &c.monitored, &c.candidates, &c.rejected}
}

func (m *Model) writeRest(w *wire.Writer, all bool) {
	w.Uint(m.counts.position)
	w.Uint(m.counts.version)
	for _, count := range m.counts.all() {
		w.Int(*count)
	}
	w.Bytes([]byte(m.counts.rejection))
	m.ledger.Write(w, all)
	m.surveyor.Write(w, all)
	m.calibration.Write(w, all)

	ordinals := slices.Sorted(maps.Keys(m.unsaved))
	if all {
		ordinals = slices.Sorted(maps.Keys(m.open))
	}
	w.Len(len(ordinals))
	for _, ordinal := range ordinals {
		p, open := m.open[ordinal]
		w.Int(ordinal)
		if w.Bool(open); open {
			m.graph.WriteWalk(w, &p.walk)
			p.watch.Write(w)
			w.Bool(p.counted)
			w.Bool(p.failed)
			w.Bool(p.scored)
		}
	}
	clear(m.unsaved)
}

func (m *Model) read(r *wire.Reader) error {
	m.graph.Apply(r)
	m.counts.position, m.counts.version = r.Uint(), r.Uint()
	for _, count := range m.counts.all() {
		*count = r.Int()
	}
	m.counts.rejection = string(r.Bytes())
	m.ledger.Apply(r)
	m.surveyor.Apply(r, m.graph.Width())
	m.calibration.Apply(r)

	for range r.Len() {
		ordinal := r.Int()
		if !r.Bool() {
			delete(m.open, ordinal)
			continue
		}
		e, _ := m.ledger.Episode(ordinal)
		walk := m.graph.ReadWalk(r, stategraph.Episode{Producer: e.Producer, Name: e.Name, Ordinal: ordinal})
		m.open[ordinal] = &progress{walk, alert.ReadWatch(r), r.Bool(), r.Bool(), r.Bool()}
	}
	return r.Finish()
}
