package hazard

import "slices"

// reshape returns the changed nodes that have gained an edge or a first end of either kind.
func (l *Labels) reshape(g *Graph, changed []NodeID) []NodeID {
	var reshaped []NodeID
	for _, id := range changed {
		if now := shapeOf(g, id); now != l.shapes[id] {
			l.shapes[id], l.edit(id).fatal = now, now.fatal
			reshaped = append(reshaped, id)
		}
	}
	return reshaped
}

// retract clears the reshaped supercritical nodes and all that leaned on them,
// and returns those with the reshaped.
//
// It does not ask whether a node still has support: a new edge can close a
// cycle of risky nodes, which would then support each other.
func (l *Labels) retract(g *Graph, reshaped []NodeID) []NodeID {
	var cleared []NodeID
	clearLabel := func(id NodeID) {
		if l.risky[id] && !l.shapes[id].fatal {
			l.risky[id], cleared = false, append(cleared, id)
		}
	}
	for _, id := range reshaped {
		clearLabel(id)
	}
	for i := 0; i < len(cleared); i++ {
		for _, from := range g.In(cleared[i]) {
			clearLabel(from)
		}
	}
	return slices.Concat(reshaped, cleared)
}

// derive labels every node that the suspects make risky, themselves included,
// and returns those with the suspects.
func (l *Labels) derive(g *Graph, suspects []NodeID) []NodeID {
	// Labels are only set here, so slots[id] of a node's edges stay known to lead to risk.
	var looked, derived []NodeID
	try := func(id NodeID) {
		if l.risky[id] {
			return
		}
		out, shape := g.Out(id), l.shapes[id]
		looked = append(looked, id)
		for l.slots[id] < shape.edges && l.risky[out[l.slots[id]].To] {
			l.slots[id]++
		}
		if shape.fatal || shape.edges > 0 && !shape.safe && l.slots[id] == shape.edges {
			l.risky[id], derived = true, append(derived, id)
		}
	}
	for _, id := range suspects {
		try(id)
	}
	for i := 0; i < len(derived); i++ {
		for _, from := range g.In(derived[i]) {
			try(from)
		}
	}
	l.release(looked)
	return append(suspects, derived...)
}

// release zeroes the slots of the given nodes.
func (l *Labels) release(ids []NodeID) {
	for _, id := range ids {
		l.slots[id] = 0
	}
}
