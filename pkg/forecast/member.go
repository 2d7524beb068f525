package forecast

import (
	"context"
	"math/rand/v2"
	"slices"

	"github.com/brink-rl/brink/internal/kernel/matrix"
	"github.com/brink-rl/brink/internal/neural"
)

// A recipe says how to train a member.
type recipe struct {
	hidden []int
	detail float32 // the scale of the ramps beside the plain value
	length float64 // times the usual number of steps
	rate   float64
	decay  float64
	lasso  float64
}

// A lesson is what all members learn from.
type lesson struct {
	*log
	shapes  []shape
	cells   []matrix.Cell // of each row's inputs
	chances []float32     // of each row in the first draws
	base    []float32
	steps   int
}

func (l *lesson) locate(ctx context.Context, inputs []input) {
	axes := axesOf(inputs)
	l.cells = make([]matrix.Cell, len(l.rows)*len(inputs))
	inParts(ctx, len(l.rows), func(first, end int) {
		values := make([]float32, len(inputs))
		for i := first; i < end; i++ {
			m := l.moment(&l.rows[i])
			for j := range values {
				values[j] = inputs[j].value(&m, l.lags)
			}
			matrix.Locate(l.cells[i*len(inputs):], values, axes)
		}
	})
}

func (l *lesson) cellsOf(first, end int) []matrix.Cell {
	return l.cells[first*len(l.shapes) : end*len(l.shapes)]
}

// train fits a member to all the rows but those of one fold.
func (l *lesson) train(ctx context.Context, r recipe, fold int, rng *rand.Rand) *neural.Network[float32] {
	first := newTableWeights(l.shapes, r, rng)
	t := newTrainer(l.log, l.base, rng, first.knots, r.hidden)
	chances := slices.Clone(l.chances)
	for i, row := range l.rows {
		if int(row.fold) == fold {
			chances[i] = 0
		}
	}
	rows := make([]row, batchFor(len(l.rows)))
	cells := make([]matrix.Cell, 0, len(rows)*len(l.shapes))
	steps := int(r.length * float64(l.steps))

	phases := []int{0, steps}
	if steps*len(rows) > tune.redrawFrom {
		phases = []int{0, steps / 5, steps / 2, steps}
	}
	for phase, end := range phases[1:] {
		start := phases[phase]
		if phase > 0 {
			l.favourMisjudged(ctx, t.net, chances)
		}
		drawn, total := draw(chances, (end-start)*len(rows), rng)
		shuffle(drawn, rng)
		for step := start; step < end && !cancelled(ctx, step); step++ {
			cells = cells[:0]
			for k := range rows {
				i := int(drawn[((step-start)*len(rows)+k)%len(drawn)])
				rows[k], cells = l.rows[i], append(cells, l.cellsOf(i, i+1)...)
				rows[k].weight *= float32(total/l.weight) / chances[i]
			}
			first.expand(t.net.Layers[0].Weights)
			t.backward(neural.ForwardCells(t.pass, cells, len(rows)), rows)
			rate := r.rate * schedule(step, steps)
			t.descend(rate, r.decay)
			first.descend(t.gradient.Layers[0].Weights, rate, r.decay)
			if r.lasso > 0 && step%8 == 7 {
				shrinkRows(first.weights, 8*rate*r.lasso)
			}
		}
		first.expand(t.net.Layers[0].Weights)
	}
	return t.net
}

// favourMisjudged sets the chances that are not zero by the size of each row's
// gradient. Most rows are soon judged well, and drawing them again teaches little.
func (l *lesson) favourMisjudged(ctx context.Context, net *neural.Network[float32], chances []float32) {
	pass, sizes := net.NewForwardPass(), make([]float32, len(l.rows))
	var total float64
	for first := 0; first < len(l.rows) && !cancelled(ctx, first); first += blockSize {
		end := min(first+blockSize, len(l.rows))
		odds := neural.ForwardCells(pass, l.cellsOf(first, end), end-first)
		matrix.Exp(odds.Values)
		for i := first; i < end; i++ {
			gradient := odds.Row(i - first)
			lossGradient(gradient, &l.rows[i], len(l.causes), 1)
			for _, g := range gradient {
				sizes[i] += max(g, -g)
			}
			total += float64(sizes[i] * l.rows[i].weight)
		}
	}
	floor := float32(tune.floor*total/l.weight) + 1e-9
	for i, size := range sizes {
		if chances[i] > 0 {
			chances[i] = l.rows[i].weight * (size + floor)
		}
	}
}

// tableWeights are the parameters behind a member's table. Each input's rows of
// the table are its basis times its weights, so neighbouring knots learn together.
type tableWeights struct {
	bases             []matrix.Matrix[float32]
	knots             int
	weights, gradient matrix.Matrix[float32]
	zeros             []float32
	adam              *neural.Adam[float32]
}

func newTableWeights(shapes []shape, r recipe, rng *rand.Rand) *tableWeights {
	w, functions := &tableWeights{}, 0
	for _, s := range shapes {
		basis := s.basis(r.detail)
		w.bases, w.knots, functions = append(w.bases, basis), w.knots+basis.Rows, functions+basis.Cols
	}
	w.weights, w.gradient = matrix.New[float32](functions, r.hidden[0]), matrix.New[float32](functions, r.hidden[0])
	neural.Layer[float32]{Weights: w.weights, Bias: make([]float32, r.hidden[0])}.Randomise(rng)
	w.zeros, w.adam = make([]float32, w.weights.Stride), neural.NewAdam(w.weights.Values)
	return w
}

// expand writes the table.
func (w *tableWeights) expand(table matrix.Matrix[float32]) {
	knot, function := 0, 0
	for _, basis := range w.bases {
		matrix.Multiply(table.Slice(knot, knot+basis.Rows), basis.View(), w.weights.Slice(function, function+basis.Cols), w.zeros)
		knot, function = knot+basis.Rows, function+basis.Cols
	}
}

// descend takes a step, given the gradient with respect to the table.
func (w *tableWeights) descend(ofTable matrix.Matrix[float32], rate, decay float64) {
	knot, function := 0, 0
	for _, basis := range w.bases {
		matrix.Multiply(w.gradient.Slice(function, function+basis.Cols), basis.T(), ofTable.Slice(knot, knot+basis.Rows), w.zeros)
		knot, function = knot+basis.Rows, function+basis.Cols
	}
	w.adam.Descend(w.gradient.Values, rate, decay)
}
