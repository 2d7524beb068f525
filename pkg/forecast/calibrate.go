package forecast

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/brink-rl/brink/internal/kernel/matrix"
	"github.com/brink-rl/brink/internal/neural"
)

// A heldOutRow is what the member that left a row out says of it.
type heldOutRow struct {
	row
	logits []float32
}

// calibrate scales how far the members' outputs stray from the log's mean hazards, by
// the factor that suits the rows that they left out. Members that have learned a small
// or noisy log by heart are too sure, and ones that were stopped early are not sure enough.
func (l *lesson) calibrate(ctx context.Context, members []*member, rng *rand.Rand) {
	const sampleSize, leastFactor, mostFactor = 12_000, 0.1, 1.5
	drawn, total := draw(l.chances, min(len(l.rows), sampleSize), rng)
	var rows []heldOutRow
	for k, m := range members {
		pass := m.NewForwardPass()
		own := slices.DeleteFunc(slices.Clone(drawn), func(i int32) bool { return int(l.rows[i].fold) != k })
		for block := range slices.Chunk(own, blockSize) {
			outputs := neural.ForwardCells(pass, l.appendCells(nil, block), len(block))
			for n, i := range block {
				r := heldOutRow{l.rows[i], slices.Clone(outputs.Row(n))}
				r.weight *= float32(total/l.weight) / l.chances[i]
				rows = append(rows, r)
			}
		}
	}
	failing := 0.0
	for _, p := range l.pieces {
		if p.fails && p.fold != everyFold {
			failing++
		}
	}
	if failing == 0 {
		return
	}
	// The loss is convex in the factor, so bisection finds where its slope is zero.
	low, high := leastFactor, mostFactor
	for round := 0; round < 7 && ctx.Err() == nil; round++ {
		if middle := (low + high) / 2; l.slopeAt(float32(middle), rows) > 0 {
			high = middle
		} else {
			low = middle
		}
	}
	factor := float32(math.Pow((low+high)/2, failing/(failing+10)))
	for _, m := range members {
		last := m.Layers[len(m.Layers)-1]
		for i := range last.Weights.Values {
			last.Weights.Values[i] *= factor
		}
		for k, base := range l.base {
			last.Bias[k] = base + factor*(last.Bias[k]-base)
		}
	}
}

// slopeAt returns the derivative of the rows' loss with respect to the factor.
func (l *lesson) slopeAt(factor float32, rows []heldOutRow) (slope float64) {
	loss, odds := newLoss(l.log), make([]float32, matrix.Padded(len(l.base)))
	for i := range rows {
		for k, x := range rows[i].logits {
			odds[k] = l.base[k] + factor*(x-l.base[k])
		}
		matrix.Exp(odds)
		loss.observed(odds, &rows[i].row)
		for k, x := range rows[i].logits {
			slope += float64(odds[k] * (x - l.base[k]))
		}
	}
	return slope
}
