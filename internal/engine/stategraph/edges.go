package stategraph

import "slices"

// edge returns the edge between two different nodes, adding it if need be.
func (g *Graph) edge(from, to NodeID) *Edge {
	out, i := g.out[from], 0
	for n := len(out); n > 0; { // bisection without a branch to mispredict
		half := n / 2
		i += (n - half) & int((out[i+half].To-to)>>31)
		n = half
	}
	if i == len(out) || out[i].To != to {
		g.out[from] = slices.Insert(g.out[from], i, Edge{To: to})
		g.in[to] = append(g.in[to], from)
		g.edges++
	}
	return &g.out[from][i]
}

// editEdge is edge for one that is about to change.
func (g *Graph) editEdge(from, to NodeID) *Edge {
	edge := g.edge(from, to)
	edge.unsaved = true
	return edge
}

// countStep counts a step from a node that has been touched.
func (g *Graph) countStep(from, to NodeID) {
	switch {
	case from == to:
		g.nodes[from].Loops++
	case !g.later.on:
		g.editEdge(from, to).Count++
	default:
		if g.later.steps = append(g.later.steps, [2]NodeID{from, to}); len(g.later.steps) >= max(fewestPutOff, 4*g.Len()) {
			g.countPutOff()
		}
	}
}

// fewestPutOff is how many steps are counted together, even in a small graph.
const fewestPutOff = 1 << 18

// putOff holds the steps that have yet to be counted in their edges.
type putOff struct {
	on      bool
	steps   [][2]NodeID
	targets []NodeID // scratch
}

// PutOffEdges lets Visit gather steps and count them node by node, which on a
// long log is several times faster. Nothing may read the edges before CountEdges.
func (g *Graph) PutOffEdges() { g.later.on = true }

// CountEdges counts the steps that have been put off, and ends the putting off.
func (g *Graph) CountEdges() {
	g.countPutOff()
	g.later = putOff{}
}

func (g *Graph) countPutOff() {
	if len(g.later.steps) < g.Len()/4 { // too few to repay a pass over the nodes
		for _, step := range g.later.steps {
			g.editEdge(step[0], step[1]).Count++
		}
		g.later.steps = g.later.steps[:0]
		return
	}

	// A counting sort by source. Afterwards ends[id] is where the node's targets end.
	steps, ends := g.later.steps, make([]int32, g.Len()+1)
	for _, step := range steps {
		ends[step[0]+1]++
	}
	for id := range g.Len() {
		ends[id+1] += ends[id]
	}
	targets := Grow(g.later.targets, len(steps))
	for _, step := range steps {
		targets[ends[step[0]]] = step[1]
		ends[step[0]]++
	}
	g.later.steps, g.later.targets = steps[:0], targets

	counts, start := make([]int32, g.Len()), int32(0)
	for from, end := range ends[:g.Len()] {
		distinct := targets[start:start]
		for _, to := range targets[start:end] {
			if counts[to]++; counts[to] == 1 {
				distinct = append(distinct, to)
			}
		}
		g.addCounts(NodeID(from), distinct, counts)
		start = end
	}
}

// addCounts moves the counts of distinct targets to the node's edges, and leaves them zero.
func (g *Graph) addCounts(from NodeID, targets []NodeID, counts []int32) {
	if len(targets) == 0 {
		return
	}
	for i := range g.out[from] {
		if edge := &g.out[from][i]; counts[edge.To] > 0 {
			edge.Count += int64(counts[edge.To])
			edge.unsaved, counts[edge.To] = true, 0
		}
	}
	targets = slices.DeleteFunc(targets, func(to NodeID) bool { return counts[to] == 0 })
	slices.Sort(targets)

	// The new edges are merged in from the end, so that each old one moves once.
	old := len(g.out[from])
	out := slices.Grow(g.out[from], len(targets))[:old+len(targets)]
	for n, to := range slices.Backward(targets) {
		for ; old > 0 && out[old-1].To > to; old-- {
			out[old+n] = out[old-1]
		}
		out[old+n] = Edge{To: to, unsaved: true, Count: int64(counts[to])}
		g.in[to], counts[to] = append(g.in[to], from), 0
	}
	g.out[from], g.edges = out, g.edges+int64(len(targets))
}
