package engine

import (
	"slices"

	"github.com/brink-rl/brink/internal/engine/stategraph"
	"github.com/brink-rl/brink/pkg/episode"
)

// gatherStates is how many states the index places at its best speed.
const gatherStates = 4000

// A backlog holds the pieces that have been taken and are not yet in the graph.
// They wait to be placed together, and are walked while the next ones are placed.
type backlog struct {
	gathering        bool
	unplaced, placed lot
	nodes            []stategraph.NodeID // of placed, or of as many of its states as there was room for
}

// A lot is pieces, and their fresh states one after another.
type lot struct {
	pieces []piece
	z      []float32
}

// Gather lets Merge and Replay put their work on the graph off until finish is
// called, which makes small batches about as cheap as large ones and changes no
// result. Until then the batches must not change, and nothing may be read of a
// model that is not Outgrown.
func (m *Model) Gather() (finish func()) {
	m.backlog.gathering = true
	return func() {
		m.catchUp()
		m.backlog.gathering = false
	}
}

// learn merges pieces into the graph, as far as the sample and the node budget allow.
func (m *Model) learn(pieces []piece) {
	b, width, states := &m.backlog, m.graph.Width(), 0
	for _, p := range pieces {
		states += len(p.z) / width
	}
	m.counts.offered += int64(states)
	if m.counts.fullAt > 0 || m.Outgrown() {
		m.catchUp()
		m.skip(pieces)
		return
	}
	if len(pieces) > 0 {
		m.counts.version = m.counts.position
	}
	for _, p := range pieces {
		start := len(b.unplaced.z)
		b.unplaced.z = append(b.unplaced.z, p.z...)
		p.z = b.unplaced.z[start:]
		b.unplaced.pieces = append(b.unplaced.pieces, p)
	}

	// Nothing waits that could fill the budget, since the next batch must know of that.
	switch waiting := len(b.unplaced.z) / width; {
	case !b.gathering || m.graph.Len()+waiting > m.Settings().MaxNodes:
		m.catchUp()
	case max(waiting, len(b.unplaced.pieces)) >= gatherStates:
		m.graph.PutOffEdges()
		m.place()
	}
}

// catchUp brings the graph up to date with every batch that has been learned.
func (m *Model) catchUp() {
	if len(m.backlog.unplaced.pieces) > 0 {
		m.place()
	}
	m.walkPlaced()
	m.graph.CountEdges()
}

func (m *Model) place() {
	b := &m.backlog
	nodes := make([]stategraph.NodeID, len(b.unplaced.z)/m.graph.Width())
	placed := m.graph.Place(b.unplaced.z, m.Epsilon, m.Settings().MaxNodes, nodes, m.walkPlaced)
	if placed < len(nodes) {
		m.counts.fullAt = m.counts.offered - int64(len(nodes)-placed) + 1
	}
	b.unplaced, b.placed, b.nodes = b.placed, b.unplaced, nodes[:placed]
}

func (m *Model) walkPlaced() {
	b := &m.backlog
	for i, p := range b.placed.pieces {
		fresh := len(p.z) / m.graph.Width()
		m.walk(p, b.nodes[:min(fresh, len(b.nodes))])
		if fresh > len(b.nodes) {
			m.skip(b.placed.pieces[i+1:])
			break
		}
		b.nodes = b.nodes[fresh:]
	}
	clear(b.placed.pieces)
	b.placed, b.nodes = lot{b.placed.pieces[:0], b.placed.z[:0]}, nil
}

func (m *Model) skip(pieces []piece) {
	for _, p := range pieces {
		m.counts.unmerged += int64(p.Steps())
	}
}

// walk takes a piece's fresh states through their nodes, of which there may be too few.
func (m *Model) walk(p piece, nodes []stategraph.NodeID) {
	g, w, width := m.graph, &p.walk, m.graph.Width()
	if !p.Continues {
		*w = stategraph.Walk{Episode: w.Episode}
	}
	var before []stategraph.NodeID // the node that the piece goes on from, if any
	if p.Continues && len(nodes) > 0 {
		before = append(before, w.Last())
	}
	failures := p.failures[p.Fresh():]
	for k := 0; k < len(nodes); {
		// One visit goes as far as the next survey or failure.
		end := k + int(min(m.surveyor.Watch(g), int64(len(nodes)-k)))
		if failure := slices.Index(failures[k:end], true); failure >= 0 {
			end = k + failure + 1
		}
		g.Visit(w, nodes[k:end], p.z[k*width:], p.FirstStep+int64(p.Fresh()+k))
		if k = end; failures[k-1] {
			g.Fail(w)
		}
	}
	for c, name := range m.schema.Columns() {
		if values := p.Column(name); len(values) > 0 && len(nodes) > 0 {
			g.Log(c, before, values)
			g.Log(c, nodes[:len(nodes)-1], values[len(before):])
		}
	}

	if len(nodes) > 0 && !p.counted {
		p.counted = true
		m.counts.episodes++
	}
	if p.Retracts == episode.Fatal && m.counts.fatalEpisodes > 0 {
		m.counts.fatalEpisodes--
	}
	steps := max(len(nodes)+p.Fresh()-1, 0)
	m.counts.transitions += int64(steps)
	m.counts.unmerged += int64(p.Steps() - steps)
	switch {
	case len(nodes)*width < len(p.z):
	case p.End == episode.Fatal:
		// The end may come in a segment of its own, after the final state was placed.
		g.Fail(w)
		m.counts.fatalEpisodes++
	case p.End == episode.Safe:
		g.EndSafely(w)
	}
}
