package engine

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/brink-rl/brink/internal/engine/geometry"
	"github.com/brink-rl/brink/internal/engine/stategraph"
	"github.com/brink-rl/brink/internal/wire"
	"github.com/brink-rl/brink/pkg/spec"
)

// A record starts with its format version and its kind. A writer's records then
// hold the graph first, so that a Labeller need read no further.
const recordVersion = 2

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
	geometry.Geometry
	Handover *Handover `json:"handover,omitempty"`
}

func startRecord(kind uint8) *wire.Writer { return &wire.Writer{recordVersion, kind} }

// A recordReader reads a record past its first two bytes.
type recordReader struct {
	*wire.Reader
	version uint8
}

func readRecord(record []byte, kind uint8) recordReader {
	r := recordReader{Reader: wire.NewReader(record)}
	r.version = r.U8()
	if r.version > recordVersion {
		r.Failf("%w: it has format version %d, and this one reads %d", ErrNewerFormat, r.version, recordVersion)
	}
	if found := r.U8(); found != kind {
		r.Failf("the record is of kind %q, not %q", found, kind)
	}
	return r
}

// applyTo reads the record's graph.
func (r recordReader) applyTo(g *stategraph.Graph) {
	if r.version == 1 {
		g.ApplyVersion1(r.Reader)
	} else {
		g.Apply(r.Reader)
	}
}

// readHeader reads a snapshot as far as its graph.
func readHeader(snapshot []byte) (recordReader, *spec.Schema, header, error) {
	r := readRecord(snapshot, modelSnapshot)
	var h header
	if err := json.Unmarshal(r.Bytes(), &h); err != nil {
		r.Failf("the snapshot's header: %w", err)
		return r, nil, h, r.Err()
	}
	schema, err := spec.Compile(h.Settings)
	if err == nil {
		err = h.Check(len(schema.Features()))
	}
	return r, schema, h, err
}

// Snapshot returns the writer's whole state. Later Changes count from here.
func (w *Writer) Snapshot() []byte {
	h, err := json.Marshal(header{w.Settings(), w.Geometry, w.handover})
	if err != nil {
		panic(fmt.Sprintf("checked settings and a finite scale did not encode: %v", err))
	}
	out := startRecord(modelSnapshot)
	out.Bytes(h)
	w.graph.WriteSnapshot(out)
	w.writeRest(out, true)
	return *out
}

// Changes returns what has changed since the last Changes or Snapshot, or since the writer was opened.
func (w *Writer) Changes() []byte {
	out := startRecord(modelChanges)
	w.graph.WriteChanges(out)
	w.writeRest(out, false)
	return *out
}

func (c *counts) all() [8]*int64 {
	return [8]*int64{&c.transitions, &c.episodes, &c.fatalEpisodes, &c.offered, &c.fullAt, &c.unmerged, &c.monitored, &c.rejected}
}

func (w *Writer) writeRest(out *wire.Writer, all bool) {
	out.Uint(w.counts.position)
	out.Uint(w.counts.version)
	out.Uint(w.counts.watched)
	for _, count := range w.counts.all() {
		out.Int(*count)
	}
	out.Bytes([]byte(w.counts.rejection))
	w.ledger.Write(out, all)

	ordinals := slices.Sorted(maps.Keys(w.unsaved))
	if all {
		ordinals = slices.Sorted(maps.Keys(w.open))
	}
	out.Len(len(ordinals))
	for _, ordinal := range ordinals {
		p, open := w.open[ordinal]
		out.Int(ordinal)
		out.Bool(open)
		if open {
			w.graph.WriteWalk(out, &p.walk)
			out.Bool(p.counted)
		}
	}
	clear(w.unsaved)
}

func openState(snapshot []byte) (state, error) {
	r, schema, h, err := readHeader(snapshot)
	if err != nil {
		return state{}, err
	}
	s := newState(schema, h.Geometry)
	s.handover = h.Handover
	err = s.read(r)
	return s, err
}

func (s *state) read(r recordReader) error {
	r.applyTo(s.graph)
	if r.version == 1 {
		return s.readVersion1(r.Reader)
	}
	s.counts.position, s.counts.version, s.counts.watched = r.Uint(), r.Uint(), r.Uint()
	for _, count := range s.counts.all() {
		*count = r.Int()
	}
	s.counts.rejection = string(r.Bytes())
	s.ledger.Apply(r.Reader)
	for range r.Len() {
		if p := s.readProgress(r.Reader, r.Int(), s.graph.ReadWalk); p != nil {
			p.counted = r.Bool()
		}
	}
	return r.Finish()
}

// readProgress reads an episode's walk, and returns nil if the episode has closed.
func (s *state) readProgress(r *wire.Reader, ordinal int64, readWalk func(*wire.Reader, int64) stategraph.Walk) *progress {
	delete(s.open, ordinal)
	if r.Bool() {
		s.open[ordinal] = &progress{walk: readWalk(r, ordinal)}
	}
	return s.open[ordinal]
}
