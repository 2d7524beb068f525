// Package localfit estimates the probability of a failure within the horizon
// from the counts of a state graph, and how that probability changes with each
// feature.
//
// A query fits the outcomes of the nodes around it, so the forecast is as fresh
// as the graph. All that is trained ahead is a Survey, which says what "around"
// means, and is taken again only when the log has grown by a third or more.
package localfit

import (
	"math"
	"slices"
	"sync"

	"github.com/brink-rl/brink/internal/engine/stategraph"
	"github.com/brink-rl/brink/pkg/nearest"
)

// A Forecaster answers for one graph, which may grow between calls but not
// during one. Refresh needs exclusive access; the other methods are safe for
// concurrent use.
type Forecaster struct {
	graph    *stategraph.Graph
	surveyor *Surveyor

	caughtUp sync.Once // guards the rest
	chain    []float64 // each node's risk; nil unless the graph is discrete
	radius   float64
	space    *space // nil where nearness is Euclidean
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

	Nearest  nearest.Neighbour
	Familiar bool // Nearest is within FamiliarWithin

	// Similar lists the most similar nodes that a failure followed, each with a
	// witness from another episode.
	Similar []stategraph.NodeID

	reach   float64 // the squared radius of the neighbourhood, in the metric
	doubted bool    // Risk is the floor for unfamiliar states, not what the outcomes say
}

// New returns a forecaster for a graph whose growth the surveyor has watched.
func New(g *stategraph.Graph, surveyor *Surveyor) *Forecaster {
	return &Forecaster{graph: g, surveyor: surveyor}
}

// Refresh makes later answers take in all of the graph. It does no work itself:
// the next query catches up, at a cost that follows the new nodes unless there
// is a new survey or the graph is discrete.
func (f *Forecaster) Refresh() { f.caughtUp = sync.Once{} }

func (f *Forecaster) catchUp() {
	if f.graph.Discrete() {
		f.chain, f.radius, f.space = chainRisks(f.graph), rounding, nil
		return
	}
	survey := f.surveyor.Survey()
	f.chain, f.radius = nil, max(survey.Radius, rounding)
	if survey.metric == nil {
		f.space = nil
		return
	}
	if f.space == nil || f.space.metric != survey.metric {
		f.space = newSpace(survey.metric)
	}
	f.space.include(f.graph)
}

// At returns the forecast for a scaled state.
func (f *Forecaster) At(z []float32) Estimate {
	if f.graph.Len() == 0 {
		return Estimate{}
	}
	w := takeWorkspace()
	defer w.release()
	e := f.estimate(w, z, true)
	e.Slope, e.Similar = slices.Clone(e.Slope), f.similar(w.near)
	return e
}

// Risk returns At's Risk and Known without allocating.
func (f *Forecaster) Risk(z []float32) (risk float64, known bool) {
	if f.graph.Failures() == 0 {
		return 0, false
	}
	w := takeWorkspace()
	defer w.release()
	e := f.estimate(w, z, false)
	return e.Risk, e.Known
}

// FamiliarWithin returns the distance from the nearest node, in scaled units,
// past which a state is unfamiliar.
func (f *Forecaster) FamiliarWithin() float64 {
	f.caughtUp.Do(f.catchUp)
	return f.radius
}

// NodeRisk returns a node's own risk: the chain's in a discrete graph, and
// otherwise the share of its known outcomes that were failures.
func (f *Forecaster) NodeRisk(id stategraph.NodeID) float64 {
	if f.caughtUp.Do(f.catchUp); int(id) < len(f.chain) {
		return f.chain[id]
	}
	node := f.graph.Node(id)
	return float64(node.Failed) / float64(max(node.Known, 1))
}

// estimate returns a forecast whose slope belongs to w. Unless it must be exact,
// the nearest node of a familiar state may be any that makes it so.
func (f *Forecaster) estimate(w *workspace, z []float32, exact bool) Estimate {
	f.caughtUp.Do(f.catchUp)
	f.gather(w, z)
	e := Estimate{Nearest: w.near[0]}
	var m *metric
	if f.space != nil {
		m = f.space.metric
		e.Nearest = nearest.Neighbour{ID: w.near[0].ID, Squared: squaredDistance(z, f.graph.Point(w.near[0].ID))}
		if exact || e.Nearest.Squared > f.radius*f.radius {
			e.Nearest, _ = f.graph.Nearest(z)
		}
	}
	e.Familiar, e.reach = e.Nearest.Squared <= f.radius*f.radius, w.near[len(w.near)-1].Squared
	switch {
	case f.graph.Failures() == 0:
	case f.chain != nil:
		e.Risk, e.Known = f.NodeRisk(e.Nearest.ID), true
	default:
		e.Risk, e.Slope, e.Known = w.logistic(f.graph, z, m)
	}
	if e.Known && !e.Familiar {
		floor := doubt * (1 - f.radius/math.Sqrt(e.Nearest.Squared))
		e.Risk, e.doubted = max(e.Risk, floor), floor > e.Risk
	}
	return e
}

// gather sets w.near to the neighbourhood of z. Where nothing in it survived, it
// looks further: a doomed state is the one whose direction people ask for.
func (f *Forecaster) gather(w *workspace, z []float32) {
	for k := neighbours; k <= maxNeighbours; k *= 4 {
		if f.space == nil {
			w.near = f.graph.KNearest(z, k, w.near)
		} else {
			f.space.search(w, z, k)
		}
		if f.chain != nil || slices.ContainsFunc(w.near, f.hasSurvivor) {
			return
		}
	}
}

func (f *Forecaster) hasSurvivor(n nearest.Neighbour) bool {
	node := f.graph.Node(n.ID)
	return node.Known > node.Failed
}

func (f *Forecaster) similar(near []nearest.Neighbour) []stategraph.NodeID {
	const listed = 3
	var nodes []stategraph.NodeID
	episodes := make([]int64, 0, listed)
	for _, n := range near {
		if f.graph.Node(n.ID).Failed == 0 {
			continue
		}
		if witness, _ := f.graph.Witness(n.ID); !slices.Contains(episodes, witness.Ordinal) {
			if nodes, episodes = append(nodes, n.ID), append(episodes, witness.Ordinal); len(nodes) == listed {
				break
			}
		}
	}
	return nodes
}

// Distance returns the distance from a scaled state to a node's representative.
func (f *Forecaster) Distance(z []float32, id stategraph.NodeID) float64 {
	return math.Sqrt(squaredDistance(z, f.graph.Point(id)))
}

func squaredDistance(a, b []float32) (sum float64) {
	for i, v := range a {
		d := float64(v) - float64(b[i])
		sum += d * d
	}
	return sum
}
