package localfit

import (
	"math"
	"sync"

	"gonum.org/v1/gonum/floats"

	"github.com/brink-rl/brink/pkg/nearest"
)

// A workspace holds one weighted ridge regression, and the buffers that it needs.
type workspace struct {
	near      []nearest.Neighbour
	stretched []float32
	kernel    []float64

	origin []float64 // what the rows are measured from
	rows   int
	height int // of a column: the room for rows, in whole blocks
	// columns has one for each feature, one of ones, and zeros up to a whole group.
	columns         []float64
	values, weights []float64

	b []float64 // the slopes, then the intercept

	logits, moves, residuals, curvatures []float64 // for each row
	step, hessian                        []float64
}

var workspaces = sync.Pool{New: func() any { return new(workspace) }}

func takeWorkspace() *workspace { return workspaces.Get().(*workspace) }
func (w *workspace) release()   { workspaces.Put(w) }

func zeros(s []float64, n int) []float64 { return append(s[:0], make([]float64, n)...) }

func roundUp(n, unit int) int { return (n + unit - 1) / unit * unit }

func (w *workspace) column(j int) []float64 { return w.columns[j*w.height:][:w.height] }

// start makes room for a regression of up to so many rows, near the origin.
func (w *workspace) start(origin []float32, rows int) {
	w.origin = w.origin[:0]
	for _, v := range origin {
		w.origin = append(w.origin, float64(v))
	}
	w.rows, w.height, w.b = 0, roundUp(rows, block), zeros(w.b, len(origin)+1)
	w.columns = zeros(w.columns, w.height*roundUp(len(w.b), group))
	for _, s := range []*[]float64{&w.values, &w.weights, &w.logits, &w.moves, &w.residuals, &w.curvatures} {
		*s = zeros(*s, w.height)
	}
}

// add adds the row at the centroid of count states that sum to sum less less, which may be nil.
func (w *workspace) add(value, weight float64, count int64, sum, less []float64) {
	n, share, at := float64(count), 1/float64(count), w.rows
	columns, height := w.columns, w.height
	for i, origin := range w.origin {
		offset := sum[i] - n*origin
		if less != nil {
			offset -= less[i]
		}
		columns[at] = offset * share
		at += height
	}
	columns[at], w.values[w.rows], w.weights[w.rows] = 1, value, weight
	w.rows++
}

// fitLinear sets b to minimise the weighted squared error.
func (w *workspace) fitLinear() bool {
	floats.MulTo(w.residuals, w.weights, w.values)
	copy(w.curvatures, w.weights)
	ok := w.newton(nil)
	copy(w.b, w.step)
	return ok
}

// fitLogistic sets b to minimise the weighted cross-entropy, by damped Newton
// steps. The values must be 0 and 1, and both must have weight.
func (w *workspace) fitLogistic(m *metric) {
	const (
		maxSteps = 50
		maxMove  = 6   // of any row's logit in one step
		settled  = 0.1 // the next move would be about its square
	)
	var weights [2]float64
	for i, weight := range w.weights {
		weights[int(w.values[i])] += weight
	}
	w.b[len(w.origin)] = math.Log(weights[1] / weights[0])
	combine(w.logits, w.columns, w.b)
	for range maxSteps {
		odds := w.moves
		copy(odds, w.logits)
		exps(odds)
		for i, weight := range w.weights[:w.rows] {
			q := 1 / (1 + odds[i])
			p := odds[i] * q
			w.residuals[i], w.curvatures[i] = weight*(w.values[i]-p), weight*p*q
		}
		if !w.newton(m) {
			return
		}
		clear(w.moves)
		combine(w.moves, w.columns, w.step)
		moved := 1e-12
		for _, move := range w.moves {
			if size := math.Abs(move); size > moved {
				moved = size
			}
		}
		damping := min(1, maxMove/moved)
		floats.AddScaled(w.b, damping, w.step)
		floats.AddScaled(w.logits, damping, w.moves)
		if moved < settled {
			return
		}
	}
}

// newton sets step from the residuals and curvatures. The penalty on the slopes
// is their squared length in the metric's dual, or the plain one without a metric.
func (w *workspace) newton(m *metric) bool {
	d := len(w.origin)
	stride := roundUp(d+1, group)
	w.step, w.hessian = zeros(w.step, stride), zeros(w.hessian, (d+1)*stride)
	dots(w.step, w.columns, w.residuals, w.column(d))
	for i := range d + 1 {
		row := w.hessian[i*stride:][:roundUp(i+1, group)]
		dots(row, w.columns, w.column(i), w.curvatures)
		switch {
		case i == d:
			row[i] += 1e-12
		case m == nil:
			row[i] += ridge
			w.step[i] -= ridge * w.b[i]
		default:
			penalty := m.inverse[i*d:][:d]
			floats.AddScaled(row[:i+1], ridge, penalty[:i+1])
			w.step[i] -= ridge * floats.Dot(penalty, w.b[:d])
		}
	}
	w.step = w.step[:d+1]
	return solve(w.hessian, stride, w.step)
}

// solve overwrites x with the solution of a x = x, given the lower triangle of a,
// which it destroys. At these sizes a LAPACK call costs several times as much.
func solve(a []float64, stride int, x []float64) bool {
	for i := range x {
		row := a[i*stride:][:i+1]
		diagonal, rest := row[i], x[i]
		for j := range i {
			above, sum := a[j*stride:][:j+1], row[j]
			for k, v := range row[:j] {
				sum -= v * above[k]
			}
			sum *= above[j]
			row[j], diagonal, rest = sum, diagonal-sum*sum, rest-sum*x[j]
		}
		if !(diagonal > 0) {
			return false
		}
		row[i] = 1 / math.Sqrt(diagonal) // the factor's diagonal is kept inverted
		x[i] = rest * row[i]
	}
	for i := len(x) - 1; i >= 0; i-- {
		x[i] *= a[i*stride+i]
		for k, v := range a[i*stride:][:i] {
			x[k] -= x[i] * v
		}
	}
	return true
}
