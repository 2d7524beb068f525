package localfit

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/brink-rl/brink/internal/engine/stategraph"
)

const (
	neighbours = 128
	ridge      = 0.05

	// maxNeighbours bounds a neighbourhood that is widened to find survivors.
	maxNeighbours = 16 * neighbours

	// falloff is how much the logarithm of a weight falls from the query to the neighbourhood's edge.
	falloff = 2
)

// outcomes is what a local fit reads: a graph, or a copy of what it once held.
type outcomes interface {
	Len() int
	Point(stategraph.NodeID) []float32
	Node(stategraph.NodeID) *stategraph.Node
	Sum(stategraph.NodeID) []float64
	FailedSum(stategraph.NodeID) []float64
}

// logistic fits the outcomes of w.near. Each node
// gives up to two rows: the centroid of its failed visits, and that of the rest.
func (w *workspace) logistic(g outcomes, z []float32, m *metric) (risk float64, slope []float64, known bool) {
	failed, survived := 0, 0
	for _, n := range w.near {
		node := g.Node(n.ID)
		failed += int(min(node.Failed, 1))
		survived += int(min(node.Known-node.Failed, 1))
	}
	rows := failed + survived
	if failed == 0 || survived == 0 {
		return float64(min(failed, 1)), nil, rows > 0
	}
	w.start(g.Point(w.near[0].ID), rows)
	for i, closeness := range w.closeness() {
		id := w.near[i].ID
		node, failedSum := g.Node(id), g.FailedSum(id)
		if node.Failed > 0 {
			w.add(1, closeness*float64(node.Failed), node.Failed, failedSum, nil)
		}
		if node.Known > node.Failed {
			w.add(0, closeness*float64(node.Known-node.Failed), node.Visits-node.Failed, g.Sum(id), failedSum)
		}
	}
	w.fitLogistic(m)
	logit := w.b[len(z)]
	for i, v := range z {
		logit += w.b[i] * (float64(v) - w.origin[i])
	}
	return 1 / (1 + math.Exp(-logit)), w.b[:len(z)], true
}

// closeness weighs w.near, from 1 at the query to nearly 0 at the last neighbour,
// so that the forecast does not jump where one neighbour replaces another.
func (w *workspace) closeness() []float64 {
	const least = 1e-6 // from very far away, all neighbours are at the edge
	reach := w.near[len(w.near)-1].Squared*max(1, neighbours/float64(len(w.near))) + 1e-18
	w.kernel = zeros(w.kernel, roundUp(len(w.near), block))
	for i, n := range w.near {
		w.kernel[i] = -falloff * n.Squared / reach
	}
	exps(w.kernel)
	edge := math.Exp(-falloff)
	for i, v := range w.kernel {
		w.kernel[i] = (v-edge)/(1-edge) + least
	}
	return w.kernel[:len(w.near)]
}

// Trend returns the local slope of a value of the nodes, such as their mean
// reward, for a unit of each scaled feature. value returns false for a node
// that has none. The slope is nil where the value is the same all around.
//
// It does not use the learned metric, which suits risk alone.
func (f *Forecaster) Trend(z []float32, value func(stategraph.NodeID) (float64, bool)) []float64 {
	g := f.graph
	if g.Len() == 0 {
		return nil
	}
	w := takeWorkspace()
	defer w.release()
	w.near = g.KNearest(z, neighbours, w.near)
	w.start(g.Point(w.near[0].ID), len(w.near))
	for i, closeness := range w.closeness() {
		id := w.near[i].ID
		if v, ok := value(id); ok {
			w.add(v, closeness*float64(g.Node(id).Visits), g.Node(id).Visits, g.Sum(id), nil)
		}
	}
	values := w.values[:w.rows]
	if len(values) == 0 || floats.Max(values)-floats.Min(values) <= 1e-12*math.Abs(values[0]) || !w.fitLinear() {
		return nil
	}
	return slices.Clone(w.b[:len(z)])
}
