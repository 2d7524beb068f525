package stategraph

import (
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

func (n *Node) counts() [9]*int64 {
	return [9]*int64{&n.Visits, &n.FatalEnds, &n.SafeEnds, &n.Known, &n.Failed, &n.Loops, &n.AbsorbedLoops, &n.FatalSteps, &n.Founder}
}

func (g *Graph) writeNode(w *wire.Writer, id NodeID, allEdges bool) {
	w.Int(int64(id))
	for _, count := range g.nodes[id].counts() {
		w.Int(*count)
	}
	w.Bool(g.nodes[id].Shared)
	w.F64s(g.sums.At(id))
	if witness, ok := g.Witness(id); ok {
		witness.Write(w)
		w.Int(witness.Step)
		w.Int(witness.StepsLeft)
		w.F64s(g.FailedSum(id))
	}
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
func (g *Graph) Apply(r *wire.Reader) {
	if firstNew := r.Int(); firstNew != int64(g.Len()) {
		r.Failf("the changes start from %d nodes, but the graph has %d", firstNew, g.Len())
	}
	added := r.Len()
	if g.index == nil {
		r.Take(4 * added * g.width)
	} else {
		g.index.Add(r.F32s(added * g.width))
	}
	if r.Err() != nil {
		return
	}
	g.grow(g.Len() + added)
	g.saved = g.Len()
	g.states, g.failures, g.inexact = r.Int(), r.Int(), r.Bool()
	for range r.Len() {
		id := NodeID(r.Below(g.Len()))
		if r.Err() != nil {
			return
		}
		g.readNode(r, id)
	}
}

func (g *Graph) readNode(r *wire.Reader, id NodeID) {
	g.changed.add(id)
	node := &g.nodes[id]
	for _, count := range node.counts() {
		*count = r.Int()
	}
	node.Shared = r.Bool()
	if g.index == nil {
		r.Take(8 * g.sums.Width)
	} else {
		r.F64s(g.sums.At(id))
	}
	if node.Failed > 0 {
		witness := Witness{ReadEpisode(r), r.Int(), r.Int()}
		if g.index == nil {
			r.Take(8 * g.width)
		} else {
			g.witnesses[id] = witness
			r.F64s(g.failedSum(id))
		}
	}
	for count := r.Int(); count > 0; count = r.Int() {
		absorbed := r.Int()
		edge := g.edge(id, NodeID(r.Below(g.Len())))
		edge.Count, edge.Absorbed = count, absorbed
	}
}

// Write writes the episode's identity, for ReadEpisode.
func (e Episode) Write(w *wire.Writer) {
	w.Text(e.Producer)
	w.Text(e.Name)
	w.Int(e.Ordinal)
}

// ReadEpisode reads what Episode.Write wrote.
func ReadEpisode(r *wire.Reader) Episode { return Episode{r.Text(), r.Text(), r.Int()} }

// WriteWalk writes all of a walk but its Episode, for ReadWalk.
func (g *Graph) WriteWalk(w *wire.Writer, walk *Walk) {
	tail := walk.tail[max(0, len(walk.tail)-g.horizon-1):]
	w.Len(len(tail))
	for _, id := range tail {
		w.Int(int64(id))
	}
	w.Int(walk.step)
	w.Int(int64(walk.unknown))
	w.Int(int64(walk.unfailed))
	w.Bool(walk.absorbed)
	w.F32s(walk.states[len(walk.states)-walk.unfailed*g.width:])
}

// ReadWalk reads a walk of the given episode through this graph.
func (g *Graph) ReadWalk(r *wire.Reader, episode Episode) Walk {
	tail := make([]NodeID, r.Len())
	for i := range tail {
		tail[i] = NodeID(r.Below(g.Len()))
	}
	walk := Walk{episode, tail, nil, r.Int(), r.Below(len(tail) + 1), r.Below(len(tail) + 1), r.Bool()}
	walk.states = r.F32s(walk.unfailed * g.width)
	return walk
}
