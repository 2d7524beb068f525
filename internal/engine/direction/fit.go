package direction

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/brink-rl/brink/internal/kernel/ridge"
)

// Classify returns the weights of a logistic regression of the labels on the
// points: classes balanced, penalty |w|^2 / 2, intercept free. It returns nil
// where the labels are all the same.
func Classify(points [][]float32, labels []bool) []float64 {
	const maxSteps, tolerance = 100, 1e-14
	positives := 0
	for _, label := range labels {
		if label {
			positives++
		}
	}
	if positives == 0 || positives == len(labels) {
		return nil
	}
	// With margin m = sign * (x.w + b), a point's loss is weight * log(1 + exp(-m)).
	n := float64(len(labels))
	signs, weights := make([]float64, len(labels)), make([]float64, len(labels))
	for i, label := range labels {
		if signs[i], weights[i] = -1, n/(2*(n-float64(positives))); label {
			signs[i], weights[i] = 1, n/(2*float64(positives))
		}
	}
	x := newDesign(points)
	margins := make([]float64, len(labels))
	loss := func(w []float64) float64 {
		sum := floats.Dot(w[1:], w[1:]) / 2
		for i := range margins {
			margins[i] = signs[i] * x.predict(i, w)
			sum += weights[i] * (max(-margins[i], 0) + math.Log1p(math.Exp(-math.Abs(margins[i]))))
		}
		return sum
	}

	w := make([]float64, x.columns)
	pulls, curvatures := make([]float64, len(labels)), make([]float64, len(labels))
	for current, steps := loss(w), 0; steps < maxSteps; steps++ {
		for i, margin := range margins {
			wrong := 1 / (1 + math.Exp(margin))
			pulls[i], curvatures[i] = signs[i]*weights[i]*wrong, weights[i]*wrong*(1-wrong)
		}
		step, gain := x.newtonStep(w, pulls, curvatures)
		if gain <= tolerance*current {
			break
		}
		next, value := backtrack(loss, w, step, current)
		if next == nil {
			break
		}
		w, current = next, value
	}
	return w[1:]
}

// backtrack halves a step until it lowers the loss, and returns nil if none does.
func backtrack(loss func([]float64) float64, w, step []float64, current float64) ([]float64, float64) {
	next := make([]float64, len(w))
	for size := 1.0; size > 1e-9; size /= 2 {
		if value := loss(floats.AddScaledTo(next, w, size, step)); value < current {
			return next, value
		}
	}
	return nil, current
}

// Regress returns the weights that minimise the squared error of a linear fit
// of the values plus |w|^2, intercept free. It returns nil where the values are
// all the same.
func Regress(points [][]float32, values []float64) []float64 {
	if len(values) == 0 || floats.Min(values) == floats.Max(values) {
		return nil
	}
	x := newDesign(points)
	w, _ := x.newtonStep(make([]float64, x.columns), values, slices.Repeat([]float64{1}, len(values)))
	return w[1:]
}

// A design holds a row for each point: a 1, then its offset from the first
// point. A feature that is constant is then all zeros, and gets weight 0 exactly.
type design struct {
	*mat.Dense
	columns int
	scaled  *mat.Dense // scratch
}

func newDesign(points [][]float32) design {
	columns := len(points[0]) + 1
	x := mat.NewDense(len(points), columns, nil)
	for i, point := range points {
		row := x.RawRowView(i)
		row[0] = 1
		for j, v := range point {
			row[j+1] = float64(v) - float64(points[0][j])
		}
	}
	return design{x, columns, mat.NewDense(columns, len(points), nil)}
}

func (x design) predict(i int, w []float64) float64 { return floats.Dot(x.RawRowView(i), w) }

// newtonStep returns the Newton step from w, and twice the fall in the loss that
// it predicts, given the negated first and the second derivative of each point's
// loss by its prediction. The step is zero where the system is singular.
func (x design) newtonStep(w, pulls, curvatures []float64) (step []float64, gain float64) {
	scaled := x.scaled.RawMatrix()
	descent := make([]float64, x.columns)
	for i, pull := range pulls {
		root := math.Sqrt(curvatures[i])
		for j, v := range x.RawRowView(i) {
			scaled.Data[j*scaled.Stride+i] = root * v
			descent[j] += pull * v
		}
	}
	var hessian mat.SymDense
	hessian.SymOuterK(1, x.scaled)
	for j := 1; j < x.columns; j++ {
		descent[j] -= w[j]
	}
	step = slices.Clone(descent)
	ridge.New(&hessian, 0, 1).Solve(step)
	return step, floats.Dot(step, descent)
}
