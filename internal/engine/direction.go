package engine

import (
	"cmp"
	"fmt"
	"slices"
	"sync"

	"github.com/dustin/go-humanize/english"

	"github.com/brink-rl/brink/internal/engine/direction"
	"github.com/brink-rl/brink/internal/engine/localfit"
	"github.com/brink-rl/brink/internal/engine/stategraph"
	"github.com/brink-rl/brink/pkg/spec"
)

// A slope is a direction before it is normalised, or the reason for there being none.
type slope struct {
	weights   []float64
	reason    string
	reachable int // the nodes that it was sought in; 0 where it is local
}

func (s slope) normalised() []float64 { return direction.Normalised(s.weights) }

// orElse gives a reason to a slope that is flat and has none.
func (s slope) orElse(reason string) slope {
	if !slices.ContainsFunc(s.weights, func(w float64) bool { return w != 0 }) {
		s.weights, s.reason = nil, cmp.Or(s.reason, reason)
	}
	return s
}

// findDirection fits locally around the state where the model is continuous,
// and otherwise, or on request, over the nodes that it can reach: a hazard
// behind a wall is near, but no danger.
func (m *Model) findDirection(z []float32, estimate localfit.Estimate, query spec.Query) slope {
	switch node := estimate.Nearest.ID; {
	case query.Objective == spec.ObjectiveRisk && m.graph.Failures() == 0:
		return slope{reason: noFailureSeen}
	case query.Direction == spec.ByReachable || m.graph.Discrete():
		return m.reachable.get(directionKey{node, query}, func() slope { return m.overReachable(node, query) })
	case query.Objective != spec.ObjectiveRisk:
		return slope{weights: m.forecaster.Trend(z, m.nodeValue(query.Objective))}.
			orElse(fmt.Sprintf("%s is the same at all nearby states, or is not logged there", query.Objective))
	case !estimate.Known:
		return slope{reason: noOutcomeKnown}
	case len(estimate.Similar) == 0:
		return slope{weights: estimate.Slope}.orElse("no failure followed any nearby state")
	default:
		return slope{weights: estimate.Slope}.orElse("a failure was as likely after all nearby states")
	}
}

func (m *Model) overReachable(node stategraph.NodeID, query spec.Query) slope {
	nodes := direction.Reachable(m.graph, node, query.Depth)
	s := slope{reachable: len(nodes)}
	within := "within " + english.Plural(query.Depth, "edge", "")
	switch {
	case query.Objective == spec.ObjectiveRisk && !slices.ContainsFunc(nodes, m.labels.Risky):
		s.reason = "no node " + within + " is risky"
	case query.Objective == spec.ObjectiveRisk && query.Direction == spec.ByReachable:
		points, labels := make([][]float32, len(nodes)), make([]bool, len(nodes))
		for i, id := range nodes {
			points[i], labels[i] = m.graph.Point(id), m.labels.Risky(id)
		}
		if s.weights = direction.Classify(points, labels); s.weights == nil {
			s.reason = "every node " + within + " is risky"
		}
	default:
		var points [][]float32
		var values []float64
		value := m.nodeValue(query.Objective)
		for _, id := range nodes {
			if v, ok := value(id); ok {
				points, values = append(points, m.graph.Point(id)), append(values, v)
			}
		}
		s.weights = direction.Regress(points, values)
	}
	return s.orElse(fmt.Sprintf("%s changes with no feature %s, or is not logged there", query.Objective, within))
}

// nodeValue returns what gives a node's value of a checked objective.
func (m *Model) nodeValue(objective string) func(stategraph.NodeID) (float64, bool) {
	switch objective {
	case spec.ObjectiveRisk:
		return func(id stategraph.NodeID) (float64, bool) { return m.forecaster.NodeRisk(id), true }
	case spec.ObjectiveGraded:
		return func(id stategraph.NodeID) (float64, bool) { return m.labels.Graded(id), true }
	}
	column := slices.Index(m.schema.Columns(), objective)
	return func(id stategraph.NodeID) (float64, bool) { return m.graph.ColumnMean(id, column) }
}

// A directionCache keeps the slopes over reachable sets, each of which can take
// milliseconds, until the graph changes.
type directionCache struct {
	mutex  sync.Mutex
	slopes map[directionKey]func() slope
}

type directionKey struct {
	node stategraph.NodeID
	spec.Query
}

func (c *directionCache) get(key directionKey, fit func() slope) slope {
	const size = 1 << 15
	c.mutex.Lock()
	once, ok := c.slopes[key]
	if !ok {
		if c.slopes == nil || len(c.slopes) == size {
			c.slopes = map[directionKey]func() slope{}
		}
		once = sync.OnceValue(fit)
		c.slopes[key] = once
	}
	c.mutex.Unlock()
	return once()
}

// clear needs exclusive access to the model.
func (c *directionCache) clear() { c.slopes = nil }
