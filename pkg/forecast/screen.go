package forecast

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/blas/blas32"

	"github.com/brink-rl/brink/internal/kernel/matrix"
	"github.com/brink-rl/brink/internal/kernel/parallel"
	"github.com/brink-rl/brink/internal/neural"
	"github.com/brink-rl/brink/pkg/dataset"
)

// screens is the number of networks in a screen. Each holds out a fold.
const screens = 2

// A screen is a short first fit on all the sources, which says which of them matter.
type screen struct {
	*log
	sources []source
	varies  []bool
	rows    []row                  // a sample, weighted back
	values  matrix.Matrix[float32] // of the sources at those rows, standardised
}

// sourcesOf lists every number that the networks could see.
func sourcesOf(l *log) []source {
	var sources []source
	for j := range l.schema.Features() {
		sources = append(sources, source{j, present})
	}
	for s := present + 1; s < summaries && len(l.lags) > 0; s++ {
		if len(l.lags) == 1 && s > pastMean {
			break // one step has no spread, and its drift is the last change
		}
		for j := range l.schema.Settings().Features {
			sources = append(sources, source{j, s})
		}
	}
	return sources
}

// newScreen draws rows by their chances, and finds their sources.
func newScreen(ctx context.Context, l *log, chances []float32, misleading []bool, rng *rand.Rand) *screen {
	const leastRows, maxRows, maxValues = 2000, 50_000, 1 << 24
	s := &screen{log: l, sources: sourcesOf(l)}
	drawn, total := draw(chances, min(2*len(l.rows), maxRows, max(maxValues/len(s.sources), leastRows)), rng)
	var ordinary []int
	for k, i := range drawn {
		r := l.rows[i]
		r.weight *= float32(total/l.weight) / chances[i]
		s.rows = append(s.rows, r)
		if !misleading[i] {
			ordinary = append(ordinary, k)
		}
	}
	s.values = matrix.New[float32](len(drawn), len(s.sources))
	parallel.For(len(drawn), 64, func(k int) {
		if ctx.Err() != nil {
			return
		}
		m := l.moment(&s.rows[k])
		readSources(s.values.Row(k), s.sources, &m, l.lags)
	})
	s.standardise(ordinary)
	return s
}

// standardise scales the values by the moments of some of the rows, and notes which sources vary.
func (s *screen) standardise(measured []int) {
	const enough, maxDeviations = 6000, 6
	if len(measured) == 0 {
		measured = []int{0}
	}
	moments := make([]runningMoments, len(s.sources))
	for k := 0; k < len(measured); k += 1 + len(measured)/enough {
		for j, x := range s.values.Row(measured[k]) {
			moments[j].add(x)
		}
	}
	means, factors := make([]float32, len(moments)), make([]float32, len(moments))
	for j, m := range moments {
		means[j], factors[j] = m.mean(), 1/m.deviation()
	}
	first := slices.Clone(s.values.Row(0))
	s.varies = make([]bool, len(first))
	for k := range s.rows {
		values := s.values.Row(k)
		for j, x := range values {
			s.varies[j] = s.varies[j] || x != first[j]
			values[j] = matrix.Clamp((x-means[j])*factors[j], -maxDeviations, maxDeviations)
		}
	}
}

// importance returns for each source how much it moves the risk, and 0 only for a constant.
//
// A network can tell episodes apart by noise, and then noise moves its risk too. So a
// source's effect is cut where less than half of its gain in log loss holds on held-out rows.
func (s *screen) importance(ctx context.Context, base []float32, steps int, seed uint64) []float64 {
	const leastShare = 0.25
	var learned, heldOut [screens][]effect
	parallel.For(screens, 1, func(k int) {
		var rows [2][]int // those to learn, and those to hold out
		for i, r := range s.rows {
			if int(r.fold) == k {
				rows[1] = append(rows[1], i)
			} else {
				rows[0] = append(rows[0], i)
			}
		}
		t := newTrainer(s.log, base, rand.New(rand.NewPCG(seed, uint64(k))), len(s.sources), screenLayers)
		if len(rows[0]) == 0 {
			rows[0] = rows[1]
		}
		s.train(ctx, t, rows[0], steps)
		learned[k] = s.shuffled(ctx, t, rows[0])
		heldOut[k] = learned[k]
		if slices.ContainsFunc(rows[1], func(i int) bool { return s.rows[i].outcome == dataset.Failed }) {
			heldOut[k] = s.shuffled(ctx, t, rows[1])
		}
	})
	importance := make([]float64, len(s.sources))
	for j := range importance {
		var moved, gain, heldOutGain float64
		for k := range screens {
			moved, gain, heldOutGain = moved+learned[k][j].risk+heldOut[k][j].risk, gain+learned[k][j].loss, heldOutGain+heldOut[k][j].loss
		}
		if s.varies[j] {
			importance[j] = 1e-12 + moved*min(max(2*heldOutGain/max(gain, 1e-12), leastShare), 1)
		}
	}
	return importance
}

// batch fills the values and the rows with a random sample of some of the screen's rows.
func (s *screen) batch(values matrix.Matrix[float32], rows []row, among []int, rng *rand.Rand) {
	for k := range rows {
		i := among[rng.IntN(len(among))]
		rows[k] = s.rows[i]
		copy(values.Row(k), s.values.Row(i))
	}
}

func (s *screen) train(ctx context.Context, t *trainer, among []int, steps int) {
	rows := make([]row, batchFor(len(s.log.rows)))
	values := matrix.New[float32](len(rows), len(s.sources))
	for step := 0; step < steps && !cancelled(ctx, step); step++ {
		s.batch(values, rows, among, t.rng)
		odds := t.pass.Forward(values)
		matrix.Exp(odds.Values)
		for i := range rows {
			t.loss.observed(odds.Row(i), &rows[i])
		}
		t.backward(odds)
		rate := screenRate * neural.OneCycle(step, steps)
		t.descend(rate, screenDecay)
		t.adams[0].Descend(t.gradient.Layers[0].Weights.Values, rate, screenDecay)
		if step%lassoEvery == 0 {
			neural.ShrinkRows(t.net.Layers[0].Weights, lassoEvery*rate*screenLasso)
		}
	}
}

// An effect is the mean change when one source is shuffled: in the size of the risk, and in the log loss.
type effect struct{ risk, loss float64 }

// shuffled measures each source's effect on a sample of some rows. A source moves the
// first layer's output along its own row of weights, so only the later layers run again.
func (s *screen) shuffled(ctx context.Context, t *trainer, among []int) []effect {
	rows := make([]row, min(len(among)/4+16, 2048, max(1<<17/len(s.sources), 128)))
	values := matrix.New[float32](len(rows), len(s.sources))
	s.batch(values, rows, among, t.rng)
	first := t.net.Layers[0]
	plain, moved := matrix.New[float32](len(rows), first.Weights.Cols), matrix.New[float32](len(rows), first.Weights.Cols)
	matrix.Multiply(plain, values.View(), first.Weights, first.Bias)

	pass, columns := t.net.NewForwardPass(), (binOf(s.edges, s.schema.Settings().Horizon)+1)*len(s.causes)
	risks := func(into []float64) []float64 {
		odds := pass.Resume(moved)
		matrix.Exp(odds.Values)
		for i := range into {
			product := float32(1)
			for _, e := range odds.Row(i)[:columns] {
				product *= 1 + e
			}
			into[i] = float64(matrix.Clamp(1-1/product, 1e-4, 1-1e-4))
		}
		return into
	}
	copy(moved.Values, plain.Values)
	before, after := risks(make([]float64, len(rows))), make([]float64, len(rows))

	effects, changes := make([]effect, len(s.sources)), make([]float32, len(rows))
	for j := 0; j < len(effects) && !cancelled(ctx, j); j++ {
		for i := range rows {
			changes[i] = values.Row((i + 1) % len(rows))[j] - values.Row(i)[j]
		}
		matrix.Multiply(moved, matrix.View[float32]{RowStride: 1, Values: changes}, first.Weights.Slice(j, j+1), make([]float32, moved.Stride))
		blas32.Axpy(1, blas32.Vector{N: len(plain.Values), Inc: 1, Data: plain.Values}, blas32.Vector{N: len(moved.Values), Inc: 1, Data: moved.Values})
		for i, risk := range risks(after) {
			effects[j].risk += math.Abs(risk-before[i]) / float64(len(rows))
			switch weight := float64(rows[i].weight) / float64(len(rows)); rows[i].outcome {
			case dataset.Failed:
				effects[j].loss += weight * math.Log(before[i]/risk)
			case dataset.Survived:
				effects[j].loss += weight * math.Log((1-before[i])/(1-risk))
			case dataset.Unseen:
			}
		}
	}
	return effects
}

// descending returns the indices of the values from the largest down, and equal ones in order.
func descending(values []float64) []int {
	order := make([]int, len(values))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(values[b], values[a]) })
	return order
}
