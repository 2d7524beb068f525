package engine

import (
	"github.com/brink-rl/brink/internal/engine/hazard"
	"github.com/brink-rl/brink/internal/engine/stategraph"
	"github.com/brink-rl/brink/pkg/spec"
)

// A Labeller follows a writer's records, keeping only counts and edges, and
// derives the labels for other followers.
type Labeller struct {
	schema *spec.Schema
	graph  *stategraph.Graph
	labels hazard.Labels
}

// OpenLabeller starts from a writer's Snapshot.
func OpenLabeller(snapshot []byte) (*Labeller, error) {
	r, schema, h, err := readHeader(snapshot)
	if err != nil {
		return nil, err
	}
	l := &Labeller{schema: schema, graph: stategraph.NewTopology(h.Width(), len(schema.Columns()))}
	r.applyTo(l.graph)
	return l, r.Err()
}

// Schema returns the settings of the graph that is followed.
func (l *Labeller) Schema() *spec.Schema { return l.schema }

// Discrete and Failures are as the writer had them at the last record.
func (l *Labeller) Discrete() bool  { return isDiscrete(l.graph) }
func (l *Labeller) Failures() int64 { return l.graph.Failures() }

// Apply follows the writer's next Changes. After an error the labeller is unusable.
func (l *Labeller) Apply(changes []byte) error {
	r := readRecord(changes, modelChanges)
	r.applyTo(l.graph)
	return r.Err()
}

// Changes relabels the region that has changed since the last Changes or
// Snapshot, and returns the labels that differ, for Replica.ApplyLabels.
func (l *Labeller) Changes() []byte {
	w := startRecord(labelRecord)
	w.Bool(false)
	l.labels.WriteChanges(w, l.relabel())
	return *w
}

// Snapshot relabels, and returns all the labels. They replace any that a replica has.
func (l *Labeller) Snapshot() []byte {
	l.relabel()
	w := startRecord(labelRecord)
	w.Bool(true)
	l.labels.WriteSnapshot(w)
	return *w
}

func (l *Labeller) relabel() []stategraph.NodeID {
	return l.labels.Relabel(l.graph, l.graph.TakeChanged())
}
