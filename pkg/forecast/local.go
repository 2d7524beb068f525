package forecast

import (
	"math"
	"slices"
	"sync"

	"gonum.org/v1/gonum/floats"

	"github.com/brink-rl/brink/pkg/nearest"
	"github.com/brink-rl/brink/pkg/stategraph"
)

const (
	neighbours = 256
	ridge      = 0.1
)

// A workspace holds the buffers of one local fit.
type workspace struct {
	near                  []nearest.Neighbour
	rows, weights, values []float64
	b, step, hessian      []float64
}

var workspaces = sync.Pool{New: func() any { return new(workspace) }}

func takeWorkspace() *workspace { return workspaces.Get().(*workspace) }
func (w *workspace) release()   { workspaces.Put(w) }

func zeros(s []float64, n int) []float64 { return append(s[:0], make([]float64, n)...) }

func sigmoid(x float64) float64 { return 1 / (1 + math.Exp(-x)) }

// gather lists each neighbour's centroid less z, followed by a 1, with its value and weight.
func (w *workspace) gather(g *stategraph.Graph, z []float32, value func(stategraph.NodeID) (v, count float64)) {
	w.rows, w.weights, w.values = w.rows[:0], w.weights[:0], w.values[:0]
	reach := w.near[len(w.near)-1].Squared + 1e-18
	for _, n := range w.near {
		v, count := value(n.ID)
		if count == 0 {
			continue
		}
		w.values, w.weights = append(w.values, v), append(w.weights, count*math.Exp(-3*n.Squared/reach))
		for i, sum := range g.Sum(n.ID) {
			w.rows = append(w.rows, sum/float64(g.Node(n.ID).Visits)-float64(z[i]))
		}
		w.rows = append(w.rows, 1)
	}
}

// newton sets step to the Newton step of a ridge fit with the given link.
func (w *workspace) newton(link func(x float64) (mean, slope float64)) bool {
	n := len(w.b)
	w.step, w.hessian = zeros(w.step, n), zeros(w.hessian, n*n)
	for k, weight := range w.weights {
		row := w.rows[k*n:][:n]
		mean, slope := link(floats.Dot(row, w.b))
		floats.AddScaled(w.step, weight*(w.values[k]-mean), row)
		for i := range n {
			floats.AddScaled(w.hessian[i*n:][:i+1], weight*slope*row[i], row[:i+1])
		}
	}
	for i := range n - 1 {
		w.hessian[i*n+i] += ridge
		w.step[i] -= ridge * w.b[i]
	}
	w.hessian[n*n-1] += 1e-9
	return solve(w.hessian, w.step)
}

// solve overwrites x with the solution of a x = x, given the lower triangle of a.
func solve(a, x []float64) bool {
	n := len(x)
	for i := range n {
		row := a[i*n:][:i+1]
		for j := range i {
			row[j] = (row[j] - floats.Dot(row[:j], a[j*n:][:j])) / a[j*n+j]
		}
		if row[i] = math.Sqrt(row[i] - floats.Dot(row[:i], row[:i])); !(row[i] > 0) {
			return false
		}
		x[i] = (x[i] - floats.Dot(row[:i], x[:i])) / row[i]
	}
	for i := n - 1; i >= 0; i-- {
		x[i] /= a[i*n+i]
		floats.AddScaled(x[:i], -x[i], a[i*n:][:i])
	}
	return true
}

func (w *workspace) logistic(g *stategraph.Graph, z []float32) (risk float64, slope []float64, known bool) {
	w.gather(g, z, func(id stategraph.NodeID) (float64, float64) {
		node := g.Node(id)
		return float64(node.Failed) / float64(node.Known), float64(node.Known)
	})
	if len(w.weights) == 0 {
		return 0, nil, false
	}
	if low, high := slices.Min(w.values), slices.Max(w.values); high == 0 || low == 1 {
		return low, nil, true
	}
	failed, total, d := floats.Dot(w.weights, w.values), floats.Sum(w.weights), len(z)
	w.b = zeros(w.b, d+1)
	w.b[d] = math.Log(failed / (total - failed))
	for range 50 {
		if !w.newton(func(x float64) (float64, float64) { p := sigmoid(x); return p, p * (1 - p) }) {
			break
		}
		moved := 0.0
		for row := range slices.Chunk(w.rows, d+1) {
			moved = max(moved, math.Abs(floats.Dot(row, w.step)))
		}
		floats.AddScaled(w.b, min(1, 6/(moved+1e-12)), w.step)
		if moved < 1e-2 {
			break
		}
	}
	return sigmoid(w.b[d]), w.b[:d], true
}

// Trend returns the local slope of a value of the nodes, such as their mean
// reward, for a unit of each scaled feature. value returns false for a node
// that has none. The slope is nil where the value is the same all around.
func (f *Forecaster) Trend(z []float32, value func(stategraph.NodeID) (float64, bool)) []float64 {
	if f.graph.Len() == 0 {
		return nil
	}
	w := takeWorkspace()
	defer w.release()
	w.near = f.graph.KNearest(z, neighbours, w.near)
	w.gather(f.graph, z, func(id stategraph.NodeID) (float64, float64) {
		if v, ok := value(id); ok {
			return v, float64(f.graph.Node(id).Visits)
		}
		return 0, 0
	})
	if len(w.values) == 0 || slices.Min(w.values) == slices.Max(w.values) {
		return nil
	}
	w.b = zeros(w.b, len(z)+1)
	if !w.newton(func(x float64) (float64, float64) { return x, 1 }) {
		return nil
	}
	return slices.Clone(w.step[:len(z)])
}
