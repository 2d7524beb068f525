package stategraph

import "slices"

// A Walk is an unbroken run of one episode's states through the graph. Its
// zero value, with Episode set, stands before the first state.
type Walk struct {
	Episode Episode

	// tail ends with the nodes of the last horizon+1 states, the current one last.
	tail   []NodeID
	states []float32 // ends with the last unfailed scaled states
	step   int64     // of the current state
	// How many of the last states have no known outcome, and how many no
	// failure has been counted for. unknown <= unfailed <= horizon+1.
	unknown, unfailed int
	absorbed          bool // the step to the current state has been counted as absorbed
}

// Started reports whether the walk has a current state.
func (w *Walk) Started() bool { return len(w.tail) > 0 }

// Last returns the node of the walk's current state.
func (w *Walk) Last() NodeID { return w.back(0) }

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

// Visit moves the walk through its next states, which Place put in the given
// nodes. z starts with those states, and step is that of the first.
func (g *Graph) Visit(w *Walk, ids []NodeID, z []float32, step int64) {
	if len(ids) == 0 {
		return
	}
	// The outcome of a state is known once horizon more have followed it.
	g.settle(w, max(g.horizon-len(ids), 0))
	known := max(len(ids)-g.horizon, 0)
	for k, id := range ids {
		node := g.touch(id)
		if node.Visits == 0 {
			node.Founder = w.Episode.Ordinal
		}
		node.Visits++
		node.Shared = node.Shared || node.Founder != w.Episode.Ordinal
		if k < known {
			node.Known++
		}
	}
	g.states += int64(len(ids))
	g.sums.Add(ids, z, g.width)

	if w.Started() {
		g.touch(w.Last())
		g.countStep(w.Last(), ids[0])
	}
	for k, id := range ids[1:] {
		g.countStep(ids[k], id)
	}

	w.tail = keepLast(w.tail, ids, g.horizon+1)
	w.states = keepLast(w.states, z[:len(ids)*g.width], (g.horizon+1)*g.width)
	w.step, w.absorbed = step+int64(len(ids)-1), false
	w.unknown += len(ids) - known
	w.unfailed = min(w.unfailed+len(ids), g.horizon+1)
}

// keepLast appends to a slice of which only the last n elements matter.
func keepLast[T any](kept, more []T, n int) []T {
	if len(more) >= n {
		return append(kept[:0], more[len(more)-n:]...)
	}
	if len(kept)+len(more) > 2*n {
		kept = kept[:copy(kept, kept[len(kept)-n:])]
	}
	return append(kept, more...)
}

// Log adds a logged column's values for steps that leave the given nodes.
func (g *Graph) Log(column int, from []NodeID, values []float32) {
	for k, id := range from {
		g.touch(id)
		tally := g.sums.At(id)[g.width+2*column:]
		tally[0] += float64(values[k])
		tally[1]++
	}
}

// Fail counts the current state as a failure, once however often it is called.
// The walk may go on.
func (g *Graph) Fail(w *Walk) {
	if w.unfailed == 0 {
		return
	}
	g.touch(w.back(0)).FatalEnds++
	g.failures++
	if len(w.tail) > 1 {
		g.touch(w.back(1)).FatalSteps++
	}
	g.absorb(w)
	for ; w.unfailed > 0; w.unfailed-- {
		left := w.unfailed - 1
		g.touch(w.back(left)).Failed++
		sum := g.failedSum(w.back(left))
		for i, v := range w.states[len(w.states)-w.unfailed*g.width:][:g.width] {
			sum[i] += float64(v)
		}
		g.witnesses[w.back(left)] = Witness{w.Episode, w.step - int64(left), int64(left)}
	}
}

// EndSafely counts the current state as the safe end of its episode.
func (g *Graph) EndSafely(w *Walk) {
	g.touch(w.back(0)).SafeEnds++
	g.absorb(w)
}

// absorb makes all outcomes known, and counts the last step as absorbed.
func (g *Graph) absorb(w *Walk) {
	g.settle(w, 0)
	if len(w.tail) > 1 && !w.absorbed {
		from, to := w.back(1), w.back(0)
		if node := g.touch(from); from == to {
			node.AbsorbedLoops++
		} else {
			g.editEdge(from, to).Absorbed++
		}
	}
	w.absorbed = true
}

// settle counts the outcome of all but the last keep states as known.
func (g *Graph) settle(w *Walk, keep int) {
	for ; w.unknown > keep; w.unknown-- {
		g.touch(w.back(w.unknown-1)).Known++
	}
}

// touch returns a node that is about to change.
func (g *Graph) touch(id NodeID) *Node {
	g.unsaved.add(id)
	g.changed.add(id)
	return &g.nodes[id]
}

// back returns the node of the state that came the given number of steps before the current one.
func (w *Walk) back(steps int) NodeID { return w.tail[len(w.tail)-1-steps] }
