package forecast

import (
	"context"
	"math/rand/v2"
	"slices"

	"github.com/brink-rl/brink/internal/kernel/matrix"
	"github.com/brink-rl/brink/internal/neural"
)

// A lesson is what all members learn from.
type lesson struct {
	*log
	shapes  []shape
	chances []float32 // of each row in the first draws
	base    []float32
	steps   int

	cells []matrix.Cell // of each row's inputs
	// A row may be paired with the state that came so many steps later, which has cells of its own.
	// The skip is 0 where the log stops, or a failure comes, before that.
	skips      []int32
	laterCells []matrix.Cell
}

// locate draws the skips, and finds the cells.
func (l *lesson) locate(ctx context.Context, inputs []input, rng *rand.Rand) {
	usual := max(leastSkip, float64(l.schema.Settings().Horizon)/4)
	l.skips = make([]int32, len(l.rows))
	for i, r := range l.rows {
		if skip := int32(usual * (1 + rng.ExpFloat64())); skip < r.left {
			l.skips[i] = skip
		}
	}
	axes, sources := axesOf(inputs), sourcesIn(inputs)
	l.cells, l.laterCells = make([]matrix.Cell, len(l.rows)*len(inputs)), make([]matrix.Cell, len(l.rows)*len(inputs))
	inParts(ctx, len(l.rows), func(first, end int) {
		values := make([]float32, len(inputs))
		place := func(cells []matrix.Cell, r row) {
			m := l.moment(&r)
			readSources(values, sources, &m, l.lags)
			matrix.Locate(cells, values, axes)
		}
		for i := first; i < end; i++ {
			place(l.cells[i*len(inputs):], l.rows[i])
			if l.skips[i] > 0 {
				place(l.laterCells[i*len(inputs):], row{episode: l.rows[i].episode, step: l.rows[i].step + l.skips[i]})
			}
		}
	})
}

func (l *lesson) appendCells(cells []matrix.Cell, rows []int32) []matrix.Cell {
	for _, i := range rows {
		cells = append(cells, l.cells[int(i)*len(l.shapes):][:len(l.shapes)]...)
	}
	return cells
}

// A memberTrainer fits one member.
type memberTrainer struct {
	*trainer
	lesson *lesson
	decay  float64
	table  *tableWeights
	ahead  *neural.Pass[float32] // for the later states

	// The batch.
	batch             []row
	skips             []int32
	cells, laterCells []matrix.Cell
}

// train fits a member to all the rows but those of one fold.
//
// It first draws rows by the lesson's chances, and learns what followed them. Then it
// favours the rows that it misjudges, and leans on its own forecast of later states.
func (l *lesson) train(ctx context.Context, fold int, rng *rand.Rand) *neural.Network[float32] {
	t := &memberTrainer{lesson: l, decay: decayFor(len(l.shapes), l.steps), table: newTableWeights(l.shapes, rng)}
	t.trainer = newTrainer(l.log, l.base, rng, t.table.knots, memberLayers)
	t.ahead = t.net.NewForwardPass()
	t.table.expand(t.net.Layers[0].Weights)

	chances := slices.Clone(l.chances)
	for i, row := range l.rows {
		if int(row.fold) == fold {
			chances[i] = 0
		}
	}
	steps, size := l.steps, batchFor(len(l.rows))
	phases := []int{0, steps / 5, steps / 2, steps}
	for phase, end := range phases[1:] {
		start := phases[phase]
		if phase > 0 && steps*size > redrawFrom {
			t.favourMisjudged(ctx, chances)
		}
		drawn, total := draw(chances, (end-start)*size, rng)
		shuffle(drawn, rng)
		for step := start; len(drawn) > 0 && !cancelled(ctx, step); step++ {
			taken := min(size, len(drawn))
			t.gather(drawn[:taken], chances, float32(total/l.weight), phase > 0)
			t.step(learningRate*neural.OneCycle(step, steps), step)
			drawn = drawn[taken:]
		}
	}
	t.net.ClearPadding()
	return t.net
}

// gather makes a batch of the drawn rows, each weighted back by its chance over the mean chance.
func (t *memberTrainer) gather(drawn []int32, chances []float32, meanChance float32, lookAhead bool) {
	l, inputs := t.lesson, len(t.lesson.shapes)
	t.batch, t.skips, t.cells, t.laterCells = t.batch[:0], t.skips[:0], t.cells[:0], t.laterCells[:0]
	for _, i := range drawn {
		matrix.Prefetch(l.rows[i : i+1])
		matrix.Prefetch(chances[i : i+1])
		matrix.Prefetch(l.cells[int(i)*inputs:][:inputs])
		if lookAhead { // to ask whether this row skips would be to wait for it
			matrix.Prefetch(l.skips[i : i+1])
			matrix.Prefetch(l.laterCells[int(i)*inputs:][:inputs])
		}
	}
	for _, i := range drawn {
		r, skip := l.rows[i], int32(0)
		r.weight *= meanChance / chances[i]
		if lookAhead && l.skips[i] > 0 {
			skip, t.laterCells = l.skips[i], append(t.laterCells, l.laterCells[int(i)*inputs:][:inputs]...)
		}
		t.batch, t.skips, t.cells = append(t.batch, r), append(t.skips, skip), append(t.cells, l.cells[int(i)*inputs:][:inputs]...)
	}
}

// step learns from the batch.
func (t *memberTrainer) step(rate float64, number int) {
	odds, later := neural.ForwardCells(t.pass, t.cells, len(t.batch)), matrix.Matrix[float32]{}
	matrix.Exp(odds.Values)
	if len(t.laterCells) > 0 {
		later = neural.ForwardCells(t.ahead, t.laterCells, len(t.laterCells)/len(t.lesson.shapes))
		matrix.Exp(later.Values)
	}
	paired := 0
	for i := range t.batch {
		if t.skips[i] == 0 {
			t.loss.observed(odds.Row(i), &t.batch[i])
			continue
		}
		t.loss.bootstrapped(odds.Row(i), later.Row(paired), int(t.skips[i]), t.batch[i].weight)
		paired++
	}
	t.backward(odds)
	t.descend(rate, t.decay)
	t.table.descend(t.gradient.Layers[0].Weights, rate, t.decay)
	if number%lassoEvery == 0 {
		neural.ShrinkRows(t.table.weights, lassoEvery*rate*min(lasso/float64(t.lesson.steps), mostLasso))
	}
	t.table.expand(t.net.Layers[0].Weights)
}

// favourMisjudged sets the chances that are not zero by the size of each row's
// gradient. Most rows are soon judged well, and drawing them again teaches little.
func (t *memberTrainer) favourMisjudged(ctx context.Context, chances []float32) {
	l := t.lesson
	var learned []int32
	for i, chance := range chances {
		if chance > 0 {
			learned = append(learned, int32(i))
		}
	}
	var total float64
	for block := range slices.Chunk(learned, blockSize) {
		if ctx.Err() != nil {
			return
		}
		t.cells = l.appendCells(t.cells[:0], block)
		odds := neural.ForwardCells(t.ahead, t.cells, len(block))
		matrix.Exp(odds.Values)
		for k, i := range block {
			t.loss.observed(odds.Row(k), &l.rows[i])
			var size float32
			for _, g := range odds.Row(k) {
				size += abs(g)
			}
			chances[i], total = size, total+float64(size)
		}
	}
	floor := float32(leastChance*total/l.weight) + 1e-9
	for _, i := range learned {
		chances[i] += floor * l.rows[i].weight
	}
}
