package localfit

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/brink-rl/brink/internal/engine/stategraph"
	"github.com/brink-rl/brink/internal/kernel/parallel"
	"github.com/brink-rl/brink/pkg/nearest"
)

const (
	metricRounds = 2
	metricProbes = 256
	// euclideanShare of the metric is the plain one, so that no feature is ever ignored.
	euclideanShare = 0.1
	// maxMetricWidth bounds the time of a survey, which grows with the cube of the width.
	maxMetricWidth = 128
)

// A metric measures an offset v as v'Mv. It is long along the directions in
// which risk changes, so a neighbourhood is thin across them and wide otherwise.
type metric struct {
	width   int
	matrix  []float64 // M, whose trace is the width
	root    []float64 // upper triangular U with U'U = M
	inverse []float64
}

// newMetric returns nil unless the matrix is positive definite.
func newMetric(width int, matrix []float64) *metric {
	var factor mat.Cholesky
	var inverse mat.SymDense
	if !factor.Factorize(mat.NewSymDense(width, matrix)) || factor.InverseTo(&inverse) != nil {
		return nil
	}
	return &metric{width, matrix, mat.DenseCopyOf(factor.RawU()).RawMatrix().Data, mat.DenseCopyOf(&inverse).RawMatrix().Data}
}

// stretch appends Uz, in whose space the metric is Euclidean.
func (m *metric) stretch(to, z []float32) []float32 {
	for i := range z {
		row, sum := m.root[i*m.width:][i:m.width], 0.0
		for j, v := range z[i:] {
			sum += row[j] * float64(v)
		}
		if math.Abs(sum) > math.MaxFloat32 {
			sum = math.Copysign(math.MaxFloat32, sum)
		}
		to = append(to, float32(sum))
	}
	return to
}

// A space finds a graph's nearest nodes in a metric.
type space struct {
	metric *metric
	index  *nearest.Index // of the stretched representatives
}

func newSpace(m *metric) *space { return &space{m, nearest.New(m.width)} }

// include adds the nodes that the space lacks.
func (s *space) include(g outcomes) {
	points := make([]float32, 0, (g.Len()-s.index.Len())*s.metric.width)
	for id := s.index.Len(); id < g.Len(); id++ {
		points = s.metric.stretch(points, g.Point(stategraph.NodeID(id)))
	}
	s.index.Add(points)
}

// search sets w.near to the k nodes nearest to a scaled state.
func (s *space) search(w *workspace, z []float32, k int) {
	w.stretched = s.metric.stretch(w.stretched[:0], z)
	w.near = s.index.KNearest(w.stretched, k, w.near)
}

// learnMetric returns the mean outer product of the slopes at nodes that a
// failure followed, each round fitting them in the metric of the last. It
// returns nil where there is no slope. plain indexes the representatives.
func learnMetric(g outcomes, plain *nearest.Index, width int) *metric {
	var failed []stategraph.NodeID
	for id := range stategraph.NodeID(g.Len()) {
		if g.Node(id).Failed > 0 {
			failed = append(failed, id)
		}
	}
	var m *metric
	for range metricRounds {
		search := func(w *workspace, z []float32, k int) { w.near = plain.KNearest(z, k, w.near) }
		if m != nil {
			s := newSpace(m)
			s.include(g)
			search = s.search
		}
		slopes := make([][]float64, min(metricProbes, len(failed)))
		parallel.For(len(slopes), 16, func(i int) {
			w, z := takeWorkspace(), g.Point(failed[i*len(failed)/len(slopes)])
			defer w.release()
			search(w, z, neighbours)
			_, slope, _ := w.logistic(g, z, m)
			slopes[i] = slices.Clone(slope)
		})
		if m = metricOf(slopes, width); m == nil {
			break
		}
	}
	return m
}

func metricOf(slopes [][]float64, width int) *metric {
	sum := mat.NewSymDense(width, nil)
	for _, slope := range slopes {
		if slope != nil {
			sum.SymRankOne(sum, 1, mat.NewVecDense(width, slope))
		}
	}
	trace := sum.Trace()
	if !(trace > 1e-12) {
		return nil
	}
	sum.ScaleSym((1-euclideanShare)*float64(width)/trace, sum)
	for i := range width {
		sum.SetSym(i, i, sum.At(i, i)+euclideanShare)
	}
	return newMetric(width, mat.DenseCopyOf(sum).RawMatrix().Data)
}
