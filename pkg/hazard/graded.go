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
	// slots[id] is 1 + the node's place in the region.
	var region []NodeID
	include := func(id NodeID) {
		if l.slots[id] == 0 && l.labels[id].hops <= gradedReach {
			region = append(region, id)
			l.slots[id] = int32(len(region))
		}
	}
	spread := func(from func(NodeID)) {
		for start, depth := 0, 0; depth < gradedReach; depth++ {
			level := region[start:]
			start = len(region)
			for _, id := range level {
				from(id)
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
	affected := len(region)
	spread(func(id NodeID) {
		for _, edge := range g.Out(id) {
			include(edge.To)
		}
	})

	for i, risk := range l.iterate(g, region)[:affected] {
		l.edit(region[i]).graded = uint32(math.Round(risk / gradedUnit))
	}
	l.release(region)
}

// iterate runs the rounds on a region, taking the risk outside it as 0.
func (l *Labels) iterate(g *Graph, region []NodeID) []float64 {
	type link struct {
		to    int32
		share float64
	}
	edges := 0
	for _, id := range region {
		edges += len(g.Out(id))
	}
	links := make([]link, 0, edges)
	ends := make([]int32, len(region)) // of each node's links
	risk, squared, next := make([]float64, len(region)), make([]float64, len(region)), make([]float64, len(region))
	for i, id := range region {
		if node := g.Node(id); node.FatalEnds > 0 {
			risk[i] = 0.5 + float64(node.FatalEnds)/float64(2*node.Visits)
			squared[i] = risk[i] * risk[i]
		}
		total := int64(0)
		for _, edge := range g.Out(id) {
			total += edge.Count
		}
		for _, edge := range g.Out(id) {
			if slot := l.slots[edge.To]; slot != 0 {
				links = append(links, link{slot - 1, float64(edge.Count) / float64(total)})
			}
		}
		ends[i] = int32(len(links))
	}
	for range gradedRounds {
		start := int32(0)
		for i, end := range ends {
			if end > start || len(g.Out(region[i])) > 0 {
				ahead := 0.0
				for _, link := range links[start:end] {
					ahead += link.share * squared[link.to]
				}
				risk[i] += gradedRate * (math.Sqrt(ahead) - risk[i])
			}
			next[i], start = risk[i]*risk[i], end
		}
		squared, next = next, squared
	}
	return risk
}
