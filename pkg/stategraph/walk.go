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

// Place finds the node of each scaled state in z, in order, founding nodes as
// needed, and returns how many states it placed. That is all of them, unless
// the next would take the nodes past limit. Visit must follow for each.
func (g *Graph) Place(z []float32, epsilon float64, limit int, ids []NodeID) int {
	return g.PlaceBeside(func() {}, z, epsilon, limit, ids)
}

// PlaceBeside is Place, and meanwhile calls chore, which may visit states that were placed earlier.
func (g *Graph) PlaceBeside(chore func(), z []float32, epsilon float64, limit int, ids []NodeID) int {
	placed := g.index.CoverBeside(chore, z, epsilon, limit, ids)
	g.grow(g.index.Len())
	return placed
}

// Visit moves the walk to its next state z, which Place put in node id.
func (g *Graph) Visit(w *Walk, id NodeID, z []float32, step int64) {
	node := g.touch(id)
	if node.Visits == 0 {
		node.Founder = w.Episode.Ordinal
	}
	node.Visits++
	node.Shared = node.Shared || node.Founder != w.Episode.Ordinal
	g.states++
	sum := g.Sum(id)[:len(z)]
	for i, v := range z {
		sum[i] += float64(v)
	}
	g.inexact = g.inexact || !slices.Equal(z, g.Point(id))

	if w.Started() {
		g.countStep(w.back(0), id, 1, 0)
	}
	if len(w.tail) >= 2*(g.horizon+1) {
		w.tail = w.tail[:copy(w.tail, w.tail[len(w.tail)-g.horizon:])]
	}
	if keep := g.horizon * g.width; len(w.states) > 2*keep {
		w.states = w.states[:copy(w.states, w.states[len(w.states)-keep:])]
	}
	w.states = append(w.states, z...)
	w.tail, w.step, w.absorbed = append(w.tail, id), step, false
	w.unknown++
	w.unfailed = min(w.unfailed+1, g.horizon+1)
	g.settle(w, g.horizon)
}

// Log adds a logged column's value for the step that leaves the current state.
func (g *Graph) Log(w *Walk, column int, value float32) {
	g.touch(w.back(0))
	tally := g.record(w.back(0))[g.width+2*column:]
	tally[0] += float64(value)
	tally[1]++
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
		g.countStep(w.back(1), w.back(0), 0, 1)
	}
	w.absorbed = true
}

// settle counts the outcome of all but the last keep states as known.
func (g *Graph) settle(w *Walk, keep int) {
	for ; w.unknown > keep; w.unknown-- {
		g.touch(w.back(w.unknown-1)).Known++
	}
}

func (g *Graph) countStep(from, to NodeID, count, absorbed int64) {
	node := g.touch(from)
	if from == to {
		node.Loops += count
		node.AbsorbedLoops += absorbed
		return
	}
	edge := g.edge(from, to)
	edge.Count += count
	edge.Absorbed += absorbed
	edge.unsaved = true
}

// touch returns a node that is about to change.
func (g *Graph) touch(id NodeID) *Node {
	g.unsaved.add(id)
	g.changed.add(id)
	return &g.nodes[id]
}

// back returns the node of the state that came the given number of steps before the current one.
func (w *Walk) back(steps int) NodeID { return w.tail[len(w.tail)-1-steps] }
