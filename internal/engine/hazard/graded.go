package hazard

import "math"

const (
	gradedRounds = 50
	gradedRate   = 0.01

	// gradedUnit is the resolution of a stored graded risk, about 1e-9.
	gradedUnit = 1.0 / (1 << 30)

	// gradedReach bounds how far a change is felt. A value moves along an edge
	// at gradedRate in each round, so its effect ten edges away is at most the
	// chance of ten successes in fifty such trials: 7e-11, well under gradedUnit.
	gradedReach = 9
)

// grade recomputes the graded risk wherever the changed nodes can be felt.
// Hops must be up to date: beyond gradedReach of them, graded risk is 0.
func (l *Labels) grade(g *Graph, changed []NodeID) {
	region, affected := l.regionOf(g, changed)
	byDegree := sortedByDegree(g, region)
	for place, id := range byDegree {
		l.slots[id] = int32(place) + 1
	}
	risk := iterate(g, byDegree, l.linksOf(g, byDegree))
	for _, id := range region[:affected] {
		l.edit(id).graded = uint32(math.Round(risk[l.slots[id]-1] / gradedUnit))
	}
	l.release(region)
}

// regionOf returns first the nodes that can feel the changed ones, and how many
// they are, and then those that they depend on. It marks all of them in slots.
func (l *Labels) regionOf(g *Graph, changed []NodeID) (region []NodeID, affected int) {
	include := func(id NodeID) {
		if l.slots[id] == 0 && l.labels[id].hops <= gradedReach {
			region, l.slots[id] = append(region, id), 1
		}
	}
	// To trace a region of over a quarter of the graph costs more than it can save.
	large := func() bool { return len(region) > g.Len()/4 }
	spread := func(from func(NodeID)) {
		for start, depth := 0, 0; depth < gradedReach; depth++ {
			for end := len(region); start < end && !large(); start++ {
				from(region[start])
			}
		}
	}
	for _, id := range changed {
		include(id)
	}
	spread(func(id NodeID) {
		for _, from := range g.In(id) {
			include(from)
		}
	})
	affected = len(region)
	spread(func(id NodeID) {
		for _, edge := range g.Out(id) {
			include(edge.To)
		}
	})
	if large() {
		for id := range NodeID(g.Len()) {
			include(id)
		}
		affected = len(region)
	}
	return region, affected
}

// sortedByDegree returns the nodes, those with the most outgoing edges first.
func sortedByDegree(g *Graph, ids []NodeID) []NodeID {
	most := 0
	for _, id := range ids {
		most = max(most, len(g.Out(id)))
	}
	starts := make([]int32, most+2)
	for _, id := range ids {
		starts[most-len(g.Out(id))+1]++
	}
	for i := range most {
		starts[i+1] += starts[i]
	}
	sorted := make([]NodeID, len(ids))
	for _, id := range ids {
		start := &starts[most-len(g.Out(id))]
		sorted[*start] = id
		*start++
	}
	return sorted
}

// abreast is how many nodes are summed side by side. Their sums do not wait for
// each other, and with like degrees the loop's length can be predicted.
const abreast = 4

// A link is an edge within a region. The zero value adds nothing.
type link struct {
	to    uint32
	count float32
}

// links holds a region's edges, for groups of nodes side by side.
type links struct {
	rows    [][abreast]link
	ends    []int32   // of each group's rows
	perStep []float64 // 1 over the steps that leave each node, for those that have an edge
}

// linksOf takes a region that is sorted by degree. slots[id] is 1 + a node's place in it.
func (l *Labels) linksOf(g *Graph, region []NodeID) (all links) {
	rows := int32(0)
	for first := 0; first < len(region) && len(g.Out(region[first])) > 0; first += abreast {
		rows += int32(len(g.Out(region[first])))
		all.ends = append(all.ends, rows)
	}
	all.rows, all.perStep = make([][abreast]link, rows), make([]float64, 0, len(region))
	var group [][abreast]link
	for place, id := range region {
		out, steps := g.Out(id), int64(0)
		if len(out) == 0 {
			break
		}
		if place%abreast == 0 {
			group = all.rows[int(all.ends[place/abreast])-len(out):]
		}
		for i, edge := range out {
			if steps += edge.Count; l.slots[edge.To] != 0 {
				group[i][place%abreast] = link{uint32(l.slots[edge.To] - 1), float32(edge.Count)}
			}
		}
		all.perStep = append(all.perStep, 1/float64(steps))
	}
	return all
}

// iterate runs the rounds on a region, taking the risk outside it as 0. A node with no edge keeps its risk.
func iterate(g *Graph, region []NodeID, all links) []float64 {
	risk, squared, ahead := make([]float64, len(region)), make([]float64, len(region)), make([]float64, abreast*len(all.ends))
	for place, id := range region {
		if node := g.Node(id); node.FatalEnds > 0 {
			risk[place] = 0.5 + float64(node.FatalEnds)/float64(2*node.Visits)
			squared[place] = risk[place] * risk[place]
		}
	}
	for range gradedRounds {
		all.sum(squared, ahead)
		for place, perStep := range all.perStep {
			r := risk[place] + gradedRate*(math.Sqrt(ahead[place]*perStep)-risk[place])
			risk[place], squared[place] = r, r*r
		}
	}
	return risk
}

// sum writes for each node the sum of a value over the steps that leave it.
func (all links) sum(values, sums []float64) {
	start := int32(0)
	for group, end := range all.ends {
		var a, b, c, d float64
		for rows := all.rows[start:end]; len(rows) > 0; rows = rows[1:] {
			row := &rows[0]
			a += float64(row[0].count) * values[row[0].to]
			b += float64(row[1].count) * values[row[1].to]
			c += float64(row[2].count) * values[row[2].to]
			d += float64(row[3].count) * values[row[3].to]
		}
		out := sums[group*abreast:][:abreast]
		out[0], out[1], out[2], out[3], start = a, b, c, d, end
	}
}
