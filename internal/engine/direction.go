package engine

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"sync"

	"github.com/dustin/go-humanize/english"

	"github.com/brink-rl/brink/internal/engine/direction"
	"github.com/brink-rl/brink/internal/engine/stategraph"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/forecast"
	"github.com/brink-rl/brink/pkg/spec"
)

// A slope is a direction before it is normalised, or the reason for there being none.
type slope struct {
	weights   []float64
	reason    string
	reachable int // the nodes that it was sought in; 0 where it is local
}

// orElse gives a reason to a slope that is flat and has none.
func (s slope) orElse(reason string) slope {
	if !slices.ContainsFunc(s.weights, func(w float64) bool { return w != 0 }) {
		s.weights, s.reason = nil, cmp.Or(s.reason, reason)
	}
	return s
}

// graphDirection finds the directions that come from the graph: the paper's, and
// that of any other objective than risk. It returns false where the forecast's stands.
func (r *Replica) graphDirection(z []float32, node stategraph.NodeID, query spec.Query) (slope, bool) {
	switch {
	case query.Objective == spec.ObjectiveRisk && (query.Direction == spec.ByForecast || r.graph.Failures() == 0):
		return slope{}, false
	case query.Direction == spec.ByReachable || r.graph.Discrete(): // where what lies behind a wall is near, but out of reach
		return r.reachable.get(directionKey{node, query}, func() slope { return r.overReachable(node, query) }), true
	}
	return r.overNearest(z, query.Objective), true
}

// replaceDirection keeps the changes that halve the risk, for the features that are still listed.
func (r *Replica) replaceDirection(e *api.Explanation, state []float32, found slope) {
	before := e.TopFeatures
	if found.weights != nil {
		found.weights = r.Direction(found.weights)
	}
	e.Direction, e.Reason, e.Reachable, e.Steepness = direction.Normalised(found.weights), found.reason, found.reachable, 0
	e.TopFeatures, e.Groups = forecast.TopFeatures(r.schema, state, e.Direction), forecast.Groups(r.schema, e.Direction)
	for i, feature := range e.TopFeatures {
		if at := slices.IndexFunc(before, func(f api.Feature) bool { return f.Name == feature.Name }); at >= 0 {
			e.TopFeatures[i].ToHalve = before[at].ToHalve
		}
	}
}

func (r *Replica) overReachable(node stategraph.NodeID, query spec.Query) slope {
	nodes := direction.Reachable(r.graph, node, query.Depth)
	s := slope{reachable: len(nodes)}
	within := "within " + english.Plural(query.Depth, "edge", "")
	switch {
	case query.Objective != spec.ObjectiveRisk:
		s.weights = direction.Regress(r.valuesAt(nodes, query.Objective))
	case !slices.ContainsFunc(nodes, r.labels.Risky):
		s.reason = "no node " + within + " is risky"
	default:
		points, labels := make([][]float32, len(nodes)), make([]bool, len(nodes))
		for i, id := range nodes {
			points[i], labels[i] = r.graph.Point(id), r.labels.Risky(id)
		}
		if s.weights = direction.Classify(points, labels); s.weights == nil {
			s.reason = "every node " + within + " is risky"
		}
	}
	return s.orElse(fmt.Sprintf("%s changes with no feature %s, or is not logged there", query.Objective, within))
}

// overNearest fits an objective to the nodes around a scaled state.
func (r *Replica) overNearest(z []float32, objective string) slope {
	const neighbours = 128
	near := r.graph.KNearest(z, neighbours, nil)
	nodes := make([]stategraph.NodeID, len(near))
	for i, n := range near {
		nodes[i] = n.ID
	}
	// In units of the neighbourhood's radius, the fit's penalty is as light in a dense graph as in a sparse one.
	radius := cmp.Or(math.Sqrt(near[len(near)-1].Squared), 1)
	points, values := r.valuesAt(nodes, objective)
	for i, point := range points {
		points[i] = make([]float32, len(point))
		for f, value := range point {
			points[i][f] = float32((float64(value) - float64(z[f])) / radius)
		}
	}
	return slope{weights: direction.Regress(points, values)}.
		orElse(fmt.Sprintf("%s is the same at all nearby states, or is not logged there", objective))
}

// valuesAt returns the points of those nodes that have a value of a checked objective other than risk, and the values.
func (r *Replica) valuesAt(nodes []stategraph.NodeID, objective string) (points [][]float32, values []float64) {
	column := slices.Index(r.schema.Columns(), objective)
	for _, id := range nodes {
		value, logged := r.labels.Graded(id), true
		if objective != spec.ObjectiveGraded {
			value, logged = r.graph.ColumnMean(id, column)
		}
		if logged {
			points, values = append(points, r.graph.Point(id)), append(values, value)
		}
	}
	return points, values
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

// clear needs exclusive access to the replica.
func (c *directionCache) clear() { c.slopes = nil }
