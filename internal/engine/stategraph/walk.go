package stategraph

import "slices"

// A Walk is an unbroken run of one episode's states through the graph. Its
// zero value, with Ordinal set, stands before the first state.
type Walk struct {
	Ordinal int64 // of its episode

	previous, current NodeID
	known             int  // how many of those two there are
	failed            bool // the current state has been counted as a failure
	absorbed          bool // the step to the current state has been counted as absorbed
}

// Started reports whether the walk has a current state.
func (w *Walk) Started() bool { return w.known > 0 }

// Last returns the node of the walk's current state.
func (w *Walk) Last() NodeID { return w.current }

// moveTo makes the last of some nodes the current one.
func (w *Walk) moveTo(ids []NodeID) {
	for _, id := range ids[max(len(ids)-2, 0):] {
		w.previous, w.current, w.known = w.current, id, min(w.known+1, 2)
	}
}

// Place finds the node of each scaled state in z, in order, founding nodes as
// needed, and returns how many states it placed. That is all of them, unless
// the next would take the nodes past limit. Visit must follow for each.
//
// Meanwhile another core runs chore, unless it is nil. The chore may visit
// states that were placed earlier, and must not read a node's point.
func (g *Graph) Place(z []float32, epsilon float64, limit int, ids []NodeID, chore func()) int {
	placed := g.index.CoverBeside(chore, z, epsilon, limit, ids)
	g.grow(g.index.Len())
	for k := 0; k < placed && !g.inexact; k++ {
		g.inexact = !slices.Equal(z[k*g.width:][:g.width], g.Point(ids[k]))
	}
	return placed
}

// Visit moves the walk through its next states, which Place put in the given nodes.
func (g *Graph) Visit(w *Walk, ids []NodeID) {
	if len(ids) == 0 {
		return
	}
	for _, id := range ids {
		node := g.touch(id)
		if node.Visits == 0 {
			node.Founder = w.Ordinal
		}
		node.Visits++
	}
	g.states += int64(len(ids))

	if w.Started() {
		g.touch(w.current)
		g.countStep(w.current, ids[0])
	}
	for k, id := range ids[1:] {
		g.countStep(ids[k], id)
	}
	w.moveTo(ids)
	w.failed, w.absorbed = false, false
}

// Log adds a logged column's values for steps that leave the given nodes.
func (g *Graph) Log(column int, from []NodeID, values []float32) {
	for k, id := range from {
		g.touch(id)
		tally := g.talliesOf(id)[2*column:]
		tally[0] += float64(values[k])
		tally[1]++
	}
}

// Fail counts the current state as a failure, once however often it is called.
// The walk may go on.
func (g *Graph) Fail(w *Walk) {
	if w.failed || !w.Started() {
		return
	}
	g.touch(w.current).FatalEnds++
	g.failures++
	if w.known > 1 {
		g.touch(w.previous).FatalSteps++
	}
	g.absorb(w)
	w.failed = true
}

// EndSafely counts the current state as the safe end of its episode.
func (g *Graph) EndSafely(w *Walk) {
	g.touch(w.current).SafeEnds++
	g.absorb(w)
}

// absorb counts the last step as absorbed.
func (g *Graph) absorb(w *Walk) {
	if w.known > 1 && !w.absorbed {
		from, to := w.previous, w.current
		if node := g.touch(from); from == to {
			node.AbsorbedLoops++
		} else {
			g.editEdge(from, to).Absorbed++
		}
	}
	w.absorbed = true
}

// touch returns a node that is about to change.
func (g *Graph) touch(id NodeID) *Node {
	g.unsaved.add(id)
	g.changed.add(id)
	return &g.nodes[id]
}
