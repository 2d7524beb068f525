package hazard

import (
	"cmp"
	"slices"

	"github.com/brink-rl/brink/internal/engine/stategraph"
)

// findHops brings the hops up to date, given every node whose edges or risky
// label may have changed. First it forgets the hops that counted on a cleared
// node, which leaves upper bounds; then it lowers them until they are exact.
func (l *Labels) findHops(g *Graph, suspects []NodeID) {
	l.lowerHops(g, append(l.forgetHops(g, suspects), suspects...))
}

// forgetHops works outwards from the cleared nodes, a level at a time, and
// returns the nodes that have lost their every shortest path.
func (l *Labels) forgetHops(g *Graph, suspects []NodeID) []NodeID {
	var lost, looked []NodeID
	for _, id := range suspects {
		if l.labels[id].hops == 0 && !l.risky[id] {
			l.edit(id).hops, lost = noPath, append(lost, id)
		}
	}
	for start, level := 0, int32(1); start < len(lost); level++ {
		below := lost[start:]
		start = len(lost)
		supports := func(edge stategraph.Edge) bool { return l.labels[edge.To].hops < level }
		for _, id := range below {
			for _, from := range g.In(id) {
				if l.labels[from].hops != level || l.slots[from] != 0 {
					continue
				}
				l.slots[from], looked = 1, append(looked, from)
				if !slices.ContainsFunc(g.Out(from), supports) {
					l.edit(from).hops, lost = noPath, append(lost, from)
				}
			}
		}
	}
	l.release(looked)
	return lost
}

// lowerHops is a breadth-first search backwards from seeds at different depths.
func (l *Labels) lowerHops(g *Graph, seeds []NodeID) {
	type reached struct {
		id   NodeID
		hops int32
	}
	lower := func(list []reached, id NodeID, hops int32) []reached {
		if hops >= l.labels[id].hops {
			return list
		}
		l.edit(id).hops = hops
		return append(list, reached{id, hops})
	}
	var starts, queue []reached
	for _, id := range seeds {
		starts = lower(starts, id, l.hopsByEdges(g, id))
	}
	slices.SortFunc(starts, func(a, b reached) int { return cmp.Compare(a.hops, b.hops) })
	for len(starts)+len(queue) > 0 {
		var next reached
		if len(queue) == 0 || len(starts) > 0 && starts[0].hops <= queue[0].hops {
			next, starts = starts[0], starts[1:]
		} else {
			next, queue = queue[0], queue[1:]
		}
		if next.hops == l.labels[next.id].hops {
			for _, from := range g.In(next.id) {
				queue = lower(queue, from, next.hops+1)
			}
		}
	}
}

func (l *Labels) hopsByEdges(g *Graph, id NodeID) int32 {
	if l.risky[id] {
		return 0
	}
	least := int32(noPath - 1)
	for _, edge := range g.Out(id) {
		least = min(least, l.labels[edge.To].hops)
	}
	return least + 1
}
