package engine

import (
	"github.com/brink-rl/brink/internal/engine/stategraph"
	"github.com/brink-rl/brink/pkg/episode"
)

// gatherStates is how many states the index places at its best speed. Wide ones
// are placed gatherValues at a time, so that the work can be stopped in between.
const gatherStates, gatherValues = 16_000, 400_000

// A backlog holds the pieces that have been taken and are not yet in the graph.
// They wait to be placed together, and are walked while the next ones are placed.
type backlog struct {
	gathering        bool
	unplaced, placed pieceList
	nodes            []stategraph.NodeID // of placed, or of as many of its states as there was room for
}

// A pieceList is pieces, and their fresh states one after another.
type pieceList struct {
	pieces []piece
	z      []float32
}

// Gather lets Merge put its work on the graph off until finish is
// called, which makes small batches about as cheap as large ones and changes no
// result. Until then the batches must not change, and nothing may be read of a
// writer that is not Outgrown.
func (w *Writer) Gather() (finish func()) {
	w.backlog.gathering = true
	return func() {
		w.catchUp()
		w.backlog.gathering = false
	}
}

// learn merges pieces into the graph, as far as the sample and the node budget allow.
func (w *Writer) learn(pieces []piece) {
	b, width, states := &w.backlog, w.graph.Width(), 0
	for _, p := range pieces {
		states += len(p.z) / width
	}
	w.counts.offered += int64(states)
	if len(pieces) > 0 && !w.Outgrown() {
		w.counts.version = w.counts.position
	}
	if w.counts.fullAt > 0 || w.Outgrown() {
		w.catchUp()
		w.skip(pieces)
		return
	}
	for _, p := range pieces {
		start := len(b.unplaced.z)
		b.unplaced.z = append(b.unplaced.z, p.z...)
		p.z = b.unplaced.z[start:]
		b.unplaced.pieces = append(b.unplaced.pieces, p)
	}

	// Nothing waits that could fill the budget, since the next batch must know of that.
	switch waiting := len(b.unplaced.z) / width; {
	case !b.gathering || w.graph.Len()+waiting > w.Settings().MaxNodes:
		w.catchUp()
	case max(waiting, len(b.unplaced.pieces)) >= min(gatherStates, gatherValues/width):
		w.graph.PutOffEdges()
		w.place()
	}
}

// catchUp brings the graph up to date with every batch that has been learned.
func (w *Writer) catchUp() {
	if len(w.backlog.unplaced.pieces) > 0 {
		w.place()
	}
	w.walkPlaced()
	w.graph.CountEdges()
}

func (w *Writer) place() {
	b := &w.backlog
	nodes := make([]stategraph.NodeID, len(b.unplaced.z)/w.graph.Width())
	placed := w.graph.Place(b.unplaced.z, w.Epsilon, w.Settings().MaxNodes, nodes, w.walkPlaced)
	if placed < len(nodes) {
		w.counts.fullAt = w.counts.offered - int64(len(nodes)-placed) + 1
	}
	b.unplaced, b.placed, b.nodes = b.placed, b.unplaced, nodes[:placed]
}

func (w *Writer) walkPlaced() {
	b := &w.backlog
	for i, p := range b.placed.pieces {
		fresh := len(p.z) / w.graph.Width()
		w.walk(p, b.nodes[:min(fresh, len(b.nodes))])
		if fresh > len(b.nodes) {
			w.skip(b.placed.pieces[i+1:])
			break
		}
		b.nodes = b.nodes[fresh:]
	}
	clear(b.placed.pieces)
	b.placed, b.nodes = pieceList{b.placed.pieces[:0], b.placed.z[:0]}, nil
}

func (w *Writer) skip(pieces []piece) {
	for _, p := range pieces {
		w.counts.unmerged += int64(p.Steps())
	}
}

// walk takes a piece's fresh states through their nodes, of which there may be too few.
func (w *Writer) walk(p piece, nodes []stategraph.NodeID) {
	g, walk, width := w.graph, &p.walk, w.graph.Width()
	if !p.Continues {
		*walk = stategraph.Walk{Ordinal: p.Ordinal}
	}
	var before []stategraph.NodeID // the node that the piece goes on from, if any
	if p.Continues && len(nodes) > 0 {
		before = append(before, walk.Last())
	}
	visited := 0
	visit := func(end int) {
		g.Visit(walk, nodes[visited:end])
		visited = end
	}
	for _, failure := range p.failures {
		if end := failure.At + 1 - p.Fresh(); end > 0 && end <= len(nodes) {
			visit(end)
			g.Fail(walk)
		}
	}
	visit(len(nodes))
	for c, name := range w.schema.Columns() {
		if values := p.Column(name); len(values) > 0 && len(nodes) > 0 {
			g.Log(c, before, values)
			g.Log(c, nodes[:len(nodes)-1], values[len(before):])
		}
	}

	if len(nodes) > 0 && !p.counted {
		p.counted = true
		w.counts.episodes++
	}
	if p.Retracts == episode.Fatal && w.counts.fatalEpisodes > 0 {
		w.counts.fatalEpisodes--
	}
	steps := max(len(nodes)+p.Fresh()-1, 0)
	w.counts.transitions += int64(steps)
	w.counts.unmerged += int64(p.Steps() - steps)
	switch {
	case len(nodes)*width < len(p.z):
	case p.End == episode.Fatal:
		// The end may come in a segment of its own, after the final state was placed.
		g.Fail(walk)
		w.counts.fatalEpisodes++
	case p.End == episode.Safe:
		g.EndSafely(walk)
	}
}
