package stategraph

import (
	"slices"

	"github.com/brink-rl/brink/internal/kernel/parallel"
	"github.com/brink-rl/brink/internal/wire"
)

// Changes carry absolute counts, and a snapshot is the changes from an empty
// graph. The record that they are part of carries the format version.

// WriteChanges writes what has changed since the last call, or since the last Apply.
func (g *Graph) WriteChanges(w *wire.Writer) {
	ids := g.unsaved.take()
	g.writeHeader(w, g.saved, len(ids))
	for _, id := range ids {
		g.writeNode(w, id, false)
	}
	g.saved = g.Len()
}

// WriteSnapshot writes the whole graph. Later changes count from here.
func (g *Graph) WriteSnapshot(w *wire.Writer) {
	g.unsaved.take()
	g.writeHeader(w, 0, g.Len())
	for id := range NodeID(g.Len()) {
		g.writeNode(w, id, true)
	}
	g.saved = g.Len()
}

func (g *Graph) writeHeader(w *wire.Writer, firstNew, nodes int) {
	w.Int(int64(firstNew))
	w.Len(g.Len() - firstNew)
	for id := firstNew; id < g.Len(); id++ {
		w.F32s(g.Point(NodeID(id)))
	}
	w.Int(g.states)
	w.Int(g.failures)
	w.Bool(g.inexact)
	w.Len(nodes)
}

func (n *Node) counts() [7]*int64 {
	return [7]*int64{&n.Visits, &n.FatalEnds, &n.SafeEnds, &n.Loops, &n.AbsorbedLoops, &n.FatalSteps, &n.Founder}
}

func (g *Graph) writeNode(w *wire.Writer, id NodeID, allEdges bool) {
	w.Int(int64(id))
	for _, count := range g.nodes[id].counts() {
		w.Int(*count)
	}
	w.F64s(g.talliesOf(id))
	// An edge that exists has a count, so a zero ends the list.
	for i := range g.out[id] {
		if edge := &g.out[id][i]; allEdges || edge.unsaved {
			w.Int(edge.Count)
			w.Int(edge.Absorbed)
			w.Int(int64(edge.To))
			edge.unsaved = false
		}
	}
	w.Int(0)
}

// Apply reads changes, or a snapshot into an empty graph. If r has an error
// afterwards, the graph is unusable.
func (g *Graph) Apply(r *wire.Reader) { g.apply(r, g.readCounts) }

func (g *Graph) apply(r *wire.Reader, readCounts func(*wire.Reader, NodeID)) {
	if firstNew := r.Int(); firstNew != int64(g.Len()) {
		r.Failf("the changes start from %d nodes, but the graph has %d", firstNew, g.Len())
	}
	added := r.Len()
	jobs := []func(){func() { g.readNodes(r, added, readCounts) }}
	if g.index == nil {
		r.Take(4 * added * g.width)
	} else {
		points := r.F32s(added * g.width)
		jobs = append(jobs, func() { g.index.Add(points) })
	}
	if r.Err() != nil {
		return
	}
	const manyPoints = 512 // repay waking a core, which the changes of one batch seldom do
	grain := len(jobs)
	if added >= manyPoints {
		grain = 1
	}
	parallel.For(len(jobs), grain, func(i int) { jobs[i]() })
}

func (g *Graph) readNodes(r *wire.Reader, added int, readCounts func(*wire.Reader, NodeID)) {
	g.grow(g.Len() + added)
	g.saved = g.Len()
	g.states, g.failures, g.inexact = r.Int(), r.Int(), r.Bool()
	for range r.Len() {
		id := NodeID(r.Below(g.Len()))
		if r.Err() != nil {
			return
		}
		g.changed.add(id)
		readCounts(r, id)
		g.readEdges(r, id)
	}
}

func (g *Graph) readCounts(r *wire.Reader, id NodeID) {
	for _, count := range g.nodes[id].counts() {
		*count = r.Int()
	}
	g.readTallies(r, id)
}

func (g *Graph) readTallies(r *wire.Reader, id NodeID) {
	if g.index == nil {
		r.Take(8 * 2 * g.columns)
	} else {
		r.F64s(g.talliesOf(id))
	}
}

func (g *Graph) readEdges(r *wire.Reader, id NodeID) {
	read := make([]Edge, 0, 64)
	for count := r.Int(); count > 0; count = r.Int() {
		read = append(read, Edge{Count: count, Absorbed: r.Int(), To: NodeID(r.Below(g.Len()))})
	}
	if len(g.out[id]) == 0 {
		g.out[id] = slices.Grow(g.out[id], len(read))
	}
	for _, e := range read {
		edge := g.edge(id, e.To)
		edge.Count, edge.Absorbed = e.Count, e.Absorbed
	}
}

// WriteWalk writes all of a walk but its Ordinal, for ReadWalk.
func (g *Graph) WriteWalk(w *wire.Writer, walk *Walk) {
	tail := []NodeID{walk.previous, walk.current}[2-walk.known:]
	w.Len(len(tail))
	for _, id := range tail {
		w.Int(int64(id))
	}
	w.Bool(walk.failed)
	w.Bool(walk.absorbed)
}

// ReadWalk reads a walk of the given episode through this graph.
func (g *Graph) ReadWalk(r *wire.Reader, ordinal int64) Walk {
	walk := g.readTail(r, ordinal)
	walk.failed, walk.absorbed = r.Bool(), r.Bool()
	return walk
}

func (g *Graph) readTail(r *wire.Reader, ordinal int64) Walk {
	walk := Walk{Ordinal: ordinal}
	for range r.Len() {
		walk.moveTo([]NodeID{NodeID(r.Below(g.Len()))})
	}
	return walk
}
