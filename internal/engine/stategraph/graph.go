// Package stategraph merges logged states into nodes, and the transitions
// between them into edges.
//
// States are scaled and taken in log order. Each joins the nearest node whose
// representative is within epsilon, or founds a new one. The graph is a
// function of that order alone: not of batch boundaries, threads or the CPU.
package stategraph

import (
	"slices"

	"github.com/brink-rl/brink/pkg/nearest"
)

// NodeID counts nodes from 0 in the order of their founding.
type NodeID = int32

// A Node holds the counts of the states that joined it. A failure is the final
// state of a fatal episode, or a state that the user's rule calls risky.
type Node struct {
	Visits    int64
	FatalEnds int64 // visits that were failures
	SafeEnds  int64 // visits that ended an episode safely

	Loops         int64 // steps that stayed in the node; they are no edge
	AbsorbedLoops int64 // of those, the steps to a failure or a safe end
	FatalSteps    int64 // steps from here to a failure, loops included

	Founder int64 // the ordinal of the episode that founded the node
}

// An Edge counts the steps from one node to another.
type Edge struct {
	To       NodeID
	unsaved  bool
	Count    int64
	Absorbed int64 // of Count, the steps to a failure or a safe end
}

// A Graph may be read by many goroutines while none changes it. The slices
// that its methods return are its own, and are valid until it next changes.
type Graph struct {
	width, columns int

	nodes []Node
	out   [][]Edge // each sorted by To
	in    [][]NodeID
	later putOff

	// What a graph made by NewTopology lacks.
	index   *nearest.Index
	tallies []float64 // for each node, a sum and a count for each column

	states, edges, failures int64
	inexact                 bool // some state differs from its representative

	unsaved, changed nodeSet // since WriteChanges, and since TakeChanged
	saved            int     // the number of nodes at the last WriteChanges
}

// New returns an empty graph of points with the given width. It keeps the mean
// of each of the given number of logged columns.
func New(width, columns int) *Graph {
	g := NewTopology(width, columns)
	g.index = nearest.New(width)
	return g
}

// NewTopology returns a graph that can only follow another by Apply, and keeps
// just its counts and edges.
func NewTopology(width, columns int) *Graph { return &Graph{width: width, columns: columns} }

func (g *Graph) Width() int      { return g.width }
func (g *Graph) Len() int        { return len(g.nodes) }
func (g *Graph) Edges() int64    { return g.edges }
func (g *Graph) States() int64   { return g.states }
func (g *Graph) Failures() int64 { return g.failures }

func (g *Graph) Node(id NodeID) *Node  { return &g.nodes[id] }
func (g *Graph) Out(id NodeID) []Edge  { return g.out[id] }
func (g *Graph) In(id NodeID) []NodeID { return g.in[id] }

// Exact reports whether every state equals its representative. Once one does not, the graph is never discrete.
func (g *Graph) Exact() bool { return !g.inexact }

// Discrete reports whether the graph is exact, and nodes are at most NodeShare of the states.
func (g *Graph) Discrete() bool {
	return !g.inexact && float64(g.Len()) <= NodeShare*float64(g.states)
}

// Point returns the node's representative: the scaled state that founded it.
func (g *Graph) Point(id NodeID) []float32 { return g.index.Point(id) }

// ColumnMean returns the mean of a logged column over the steps from the node,
// and false where none of them had a value.
func (g *Graph) ColumnMean(id NodeID, column int) (float64, bool) {
	tally := g.talliesOf(id)[2*column:]
	return tally[0] / max(tally[1], 1), tally[1] > 0
}

func (g *Graph) talliesOf(id NodeID) []float64 { return g.tallies[int(id)*2*g.columns:][:2*g.columns] }

// Nearest returns the node nearest to a scaled state, and false in an empty graph.
func (g *Graph) Nearest(z []float32) (nearest.Neighbour, bool) { return g.index.Nearest(z) }

// KNearest returns the k nodes nearest to a scaled state, nearest first, reusing into.
func (g *Graph) KNearest(z []float32, k int, into []nearest.Neighbour) []nearest.Neighbour {
	return g.index.KNearest(z, k, into)
}

// TakeChanged returns the nodes whose counts or outgoing edges have changed
// since the last call, new nodes included.
func (g *Graph) TakeChanged() []NodeID { return g.changed.take() }

// grow adds nodes without visits until there are n.
func (g *Graph) grow(n int) {
	g.nodes, g.out, g.in = Grow(g.nodes, n), Grow(g.out, n), Grow(g.in, n)
	g.unsaved.has, g.changed.has = Grow(g.unsaved.has, n), Grow(g.changed.has, n)
	if g.index != nil {
		g.tallies = Grow(g.tallies, n*2*g.columns)
	}
}

// Grow extends a slice with zero values to length n, for data kept by node.
func Grow[T any](s []T, n int) []T {
	if n <= len(s) {
		return s
	}
	if n > cap(s) {
		s = slices.Grow(s, max(n-len(s), len(s)/2))
	}
	return append(s, make([]T, n-len(s))...)
}

// A nodeSet lists nodes once each, in the order of their adding.
type nodeSet struct {
	has  []bool
	list []NodeID
}

func (s *nodeSet) add(id NodeID) {
	if !s.has[id] {
		s.has[id], s.list = true, append(s.list, id)
	}
}

func (s *nodeSet) take() []NodeID {
	list := s.list
	for _, id := range list {
		s.has[id] = false
	}
	s.list = nil
	return list
}
