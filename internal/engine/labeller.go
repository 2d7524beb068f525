package engine

import (
	"github.com/brink-rl/brink/internal/engine/hazard"
	"github.com/brink-rl/brink/internal/engine/stategraph"
)

// A Labeller follows a model's records, keeping only counts and edges, and
// derives the labels for other followers.
type Labeller struct {
	graph  *stategraph.Graph
	labels hazard.Labels
}

// OpenLabeller starts from a model's Snapshot.
func OpenLabeller(snapshot []byte) (*Labeller, error) {
	r, schema, _, err := readHeader(snapshot)
	if err != nil {
		return nil, err
	}
	l := &Labeller{graph: stategraph.NewTopology(len(schema.Features()), len(schema.Columns()), schema.Settings().Horizon)}
	l.graph.Apply(r)
	return l, r.Err()
}

// Apply follows the model's next Changes. After an error the labeller is unusable.
func (l *Labeller) Apply(changes []byte) error {
	r := readRecord(changes, modelChanges)
	l.graph.Apply(r)
	return r.Err()
}

// Changes relabels the region that has changed since the last Changes or
// Snapshot, and returns the labels that differ, for Model.ApplyLabels.
func (l *Labeller) Changes() []byte {
	w := startRecord(labelRecord)
	w.Bool(false)
	l.labels.WriteChanges(w, l.relabel())
	return *w
}

// Snapshot relabels, and returns all the labels. They replace any that a model has.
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
