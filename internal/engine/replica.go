package engine

import (
	"github.com/brink-rl/brink/internal/engine/hazard"
)

// A Replica is a copy of a writer's state, with the labels of its graph.
// After an error from any of its methods it is unusable.
type Replica struct {
	state
	labels    *hazard.Labels
	reachable directionCache
}

// OpenReplica returns the state in a writer's Snapshot. It needs ApplyLabels before it can answer.
func OpenReplica(snapshot []byte) (*Replica, error) {
	s, err := openState(snapshot)
	if err != nil {
		return nil, err
	}
	return &Replica{state: s, labels: &hazard.Labels{}}, nil
}

// Label labels the writer's graph, and returns it as a replica. The writer must not be used afterwards.
func (w *Writer) Label() *Replica {
	r := &Replica{state: w.state, labels: &hazard.Labels{}}
	r.labels.Relabel(r.graph, r.graph.TakeChanged())
	return r
}

// Promote returns a writer that goes on from the replica, which must not be used afterwards.
func (r *Replica) Promote() *Writer { return newWriter(r.state, true) }

// Labels returns the labels of the graph.
func (r *Replica) Labels() *hazard.Labels { return r.labels }

// Apply follows the writer's next Changes.
func (r *Replica) Apply(changes []byte) error { return r.read(readRecord(changes, modelChanges)) }

// ApplyLabels takes a Labeller's snapshot, or else its next changes. The
// Labeller must have reached the same record as the replica.
func (r *Replica) ApplyLabels(labels []byte) error {
	record := readRecord(labels, labelRecord)
	if whole := record.Bool(); whole {
		r.labels = &hazard.Labels{}
	}
	r.labels.Apply(record.Reader, r.graph.Len())
	r.reachable.clear()
	return record.Finish()
}
