// Package forecast estimates the probability of a failure within the horizon
// from the counts of a state graph, and how that probability changes with each
// feature.
//
// Nothing is trained ahead of a query but a few numbers that Refit derives from
// the graph. So the forecast is as fresh as the graph, and two replicas of a
// graph give the same answers.
package forecast

import (
	"math"
	"slices"

	"github.com/brink-rl/brink/pkg/nearest"
	"github.com/brink-rl/brink/pkg/stategraph"
)

// A Forecaster answers for one graph, which may grow between calls but not
// during one. Refit needs exclusive access; the other methods are safe for
// concurrent use.
type Forecaster struct {
	graph *stategraph.Graph

	// What the last Refit derived.
	chain  []float64 // each node's risk; nil unless the graph was discrete
	radius float64
}

// An Estimate is the forecast for one state.
type Estimate struct {
	// Known is false where the graph holds no failure, or no outcome nearby is
	// known. Risk is then 0 and means nothing.
	Known bool
	Risk  float64

	// Slope is the change in the logit of risk for a unit of each scaled
	// feature. It is nil where all nearby outcomes agree, and in discrete
	// graphs. A feature that is constant in the log has a slope of exactly 0.
	Slope []float64

	Nearest    nearest.Neighbour
	Neighbours []nearest.Neighbour // nearest first; the caller's to keep
	Familiar   bool                // Nearest is within FamiliarWithin
}

// New returns a forecaster that is fitted to the graph as it is now.
func New(g *stategraph.Graph) *Forecaster {
	f := &Forecaster{graph: g}
	f.Refit()
	return f
}

// Refit derives again what depends on the whole graph. The result is a function
// of the graph alone, not of earlier calls.
func (f *Forecaster) Refit() {
	f.chain, f.radius = nil, 0
	switch {
	case f.graph.Len() == 0:
	case f.graph.Discrete():
		f.chain = chainRisks(f.graph)
	default:
		f.radius = familiarRadius(f.graph)
	}
}

// At returns the forecast for a scaled state.
func (f *Forecaster) At(z []float32) Estimate {
	if f.graph.Len() == 0 {
		return Estimate{}
	}
	w := takeWorkspace()
	defer w.release()
	estimate := f.estimate(w, z)
	estimate.Slope, estimate.Neighbours = slices.Clone(estimate.Slope), slices.Clone(estimate.Neighbours)
	return estimate
}

// Risk returns At's Risk and Known without allocating.
func (f *Forecaster) Risk(z []float32) (risk float64, known bool) {
	if f.graph.Failures() == 0 {
		return 0, false
	}
	w := takeWorkspace()
	defer w.release()
	estimate := f.estimate(w, z)
	return estimate.Risk, estimate.Known
}

// FamiliarWithin returns the distance from the nearest node, in scaled units,
// past which a state is unfamiliar.
func (f *Forecaster) FamiliarWithin() float64 { return f.radius }

// NodeRisk returns a node's own risk: the chain's in a discrete graph, and
// otherwise the share of its known outcomes that were failures.
func (f *Forecaster) NodeRisk(id stategraph.NodeID) float64 {
	if int(id) < len(f.chain) {
		return f.chain[id]
	}
	node := f.graph.Node(id)
	return float64(node.Failed) / float64(max(node.Known, 1))
}

// estimate returns a forecast whose slices belong to w.
func (f *Forecaster) estimate(w *workspace, z []float32) Estimate {
	w.near = f.graph.KNearest(z, neighbours, w.near)
	e := Estimate{Nearest: w.near[0], Neighbours: w.near}
	e.Familiar = e.Nearest.Squared <= f.radius*f.radius
	switch {
	case f.graph.Failures() == 0:
	case f.chain != nil:
		e.Risk, e.Known = f.NodeRisk(e.Nearest.ID), true
	default:
		e.Risk, e.Slope, e.Known = w.logistic(f.graph, z)
	}
	if e.Known && !e.Familiar {
		e.Risk = max(e.Risk, doubt*(1-f.radius/math.Sqrt(e.Nearest.Squared)))
	}
	return e
}
