// Package hazard labels the nodes of a state graph: whether each is risky, how
// many edges lead from it to one that is, and its graded risk.
//
// A node is fatal if it holds a failure. It is supercritical if it has an edge,
// no episode ended safely in it, and all its edges lead to risky nodes, taking
// the least fixed point. A risky node is either.
package hazard

import (
	"math"

	"github.com/brink-rl/brink/internal/engine/stategraph"
	"github.com/brink-rl/brink/internal/wire"
)

type (
	// NodeID and Graph are those of package stategraph.
	NodeID = stategraph.NodeID
	Graph  = stategraph.Graph
)

const noPath = math.MaxInt32

// A label is all that is known of one node.
type label struct {
	hops   int32  // 0 exactly where the node is risky; noPath where none can be reached
	graded uint32 // in units of gradedUnit
	fatal  bool
}

// Labels follow one graph as it grows. The zero value belongs to an empty graph.
type Labels struct {
	labels                 []label
	fatalNodes, riskyNodes int

	// What only Relabel keeps.
	risky    []bool
	shapes   []shape
	edited   []NodeID // by the running Relabel, each once
	before   []label  // their labels when it began
	isEdited []bool
	slots    []int32 // scratch, all zero between uses
}

// A shape is all of a node that its risky label and hops depend on. Edges are
// never removed, so their number stands for the set.
type shape struct {
	edges       int32
	fatal, safe bool
}

func shapeOf(g *Graph, id NodeID) shape {
	return shape{int32(len(g.Out(id))), g.Node(id).FatalEnds > 0, g.Node(id).SafeEnds > 0}
}

func (l *Labels) Len() int             { return len(l.labels) }
func (l *Labels) FatalNodes() int      { return l.fatalNodes }
func (l *Labels) RiskyNodes() int      { return l.riskyNodes }
func (l *Labels) Risky(id NodeID) bool { return l.labels[id].hops == 0 }

// Hops returns the fewest edges to a risky node, and false where none can be reached.
func (l *Labels) Hops(id NodeID) (int, bool) {
	return int(l.labels[id].hops), l.labels[id].hops != noPath
}

// Graded returns the graded risk, between 0 and 1.
func (l *Labels) Graded(id NodeID) float64 { return float64(l.labels[id].graded) * gradedUnit }

// Next returns the next node on a shortest path to risk, by the edge most often
// taken, and false where the node is risky or has no such path.
func (l *Labels) Next(g *Graph, id NodeID) (NodeID, bool) {
	var best stategraph.Edge
	for _, edge := range g.Out(id) {
		if l.labels[edge.To].hops == l.labels[id].hops-1 && edge.Count > best.Count {
			best = edge
		}
	}
	return best.To, best.Count > 0
}

// Relabel brings the labels up to date after the counts or edges of the changed
// nodes grew, and returns the nodes whose label differs. New nodes must be among
// the changed; one that is far from risk has the default label and is not returned.
func (l *Labels) Relabel(g *Graph, changed []NodeID) []NodeID {
	l.grow(g.Len())
	l.risky, l.isEdited = stategraph.Grow(l.risky, g.Len()), stategraph.Grow(l.isEdited, g.Len())
	l.shapes, l.slots = stategraph.Grow(l.shapes, g.Len()), stategraph.Grow(l.slots, g.Len())

	reshaped := l.reshape(g, changed)
	suspects := l.retract(g, reshaped)
	suspects = l.derive(g, suspects)
	l.findHops(g, suspects)
	l.grade(g, changed)
	return l.takeDiffering()
}

func (l *Labels) grow(n int) {
	for len(l.labels) < n {
		l.labels = append(l.labels, label{hops: noPath})
	}
}

// edit returns a label that Relabel may be about to change.
func (l *Labels) edit(id NodeID) *label {
	if !l.isEdited[id] {
		l.isEdited[id] = true
		l.edited, l.before = append(l.edited, id), append(l.before, l.labels[id])
	}
	return &l.labels[id]
}

func (l *Labels) takeDiffering() []NodeID {
	var differing []NodeID
	for i, id := range l.edited {
		l.isEdited[id] = false
		if l.labels[id] != l.before[i] {
			differing = append(differing, id)
			l.count(l.before[i], -1)
			l.count(l.labels[id], 1)
		}
	}
	l.edited, l.before = l.edited[:0], l.before[:0]
	return differing
}

func (l *Labels) count(label label, times int) {
	if label.fatal {
		l.fatalNodes += times
	}
	if label.hops == 0 {
		l.riskyNodes += times
	}
}

// WriteChanges writes the labels of the given nodes, for Apply.
func (l *Labels) WriteChanges(w *wire.Writer, ids []NodeID) {
	w.Int(int64(l.Len()))
	w.Len(len(ids))
	for _, id := range ids {
		w.Int(int64(id))
		w.Int(int64(l.labels[id].hops))
		w.Int(int64(l.labels[id].graded))
		w.Bool(l.labels[id].fatal)
	}
}

// WriteSnapshot writes the changes from the zero value.
func (l *Labels) WriteSnapshot(w *wire.Writer) {
	var ids []NodeID
	for id, label := range l.labels {
		if label.hops != noPath {
			ids = append(ids, NodeID(id))
		}
	}
	l.WriteChanges(w, ids)
}

// Apply follows labels that another Labels derived for a graph with the given
// number of nodes. Labels that follow cannot Relabel.
func (l *Labels) Apply(r *wire.Reader, nodes int) {
	if labelled := r.Int(); labelled != int64(nodes) {
		r.Failf("the labels are for %d nodes, but the graph has %d", labelled, nodes)
		return
	}
	l.grow(nodes)
	for range r.Len() {
		id, next := r.Below(nodes), label{int32(r.Below(noPath + 1)), uint32(r.Int()), r.Bool()}
		if r.Err() != nil {
			return
		}
		l.count(l.labels[id], -1)
		l.count(next, 1)
		l.labels[id] = next
	}
}
