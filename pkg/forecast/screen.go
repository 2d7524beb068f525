package forecast

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/brink-rl/brink/internal/kernel/matrix"
	"github.com/brink-rl/brink/internal/kernel/parallel"
)

// A screen is a short first fit on all the sources, which says which of them matter.
type screen struct {
	*log
	sources []source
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

// newScreen draws rows by their chances, and standardises the sources by those that are not misleading.
func newScreen(ctx context.Context, l *log, chances []float32, misleading []bool, rng *rand.Rand) *screen {
	const maxRows, maxValues, maxDeviations = 50_000, 1 << 24, 6
	s := &screen{log: l, sources: sourcesOf(l)}
	drawn, total := draw(chances, min(2*len(l.rows), maxRows, max(maxValues/len(s.sources), 2000)), rng)
	s.values = matrix.New[float32](len(drawn), len(s.sources))
	parallel.For(len(drawn), 64, func(k int) {
		if cancelled(ctx, 0) {
			return
		}
		m, values := l.moment(&l.rows[drawn[k]]), s.values.Row(k)
		for j, from := range s.sources {
			values[j] = from.value(&m, l.lags)
		}
	})
	moments := make([]runningMoments, len(s.sources))
	for k, i := range drawn {
		r := l.rows[i]
		r.weight *= float32(total/l.weight) / chances[i]
		s.rows = append(s.rows, r)
		if !misleading[i] && (k%8 == 0 || len(drawn) < maxRows/4) || k == len(drawn)-1 && moments[0].count == 0 {
			for j, x := range s.values.Row(k) {
				moments[j].add(x)
			}
		}
	}
	means, factors := make([]float32, len(moments)), make([]float32, len(moments))
	for j, m := range moments {
		means[j], factors[j] = m.mean(), 1/m.deviation()
	}
	parallel.For(len(drawn), 256, func(k int) {
		values := s.values.Row(k)
		for j, x := range values {
			values[j] = clamp((x-means[j])*factors[j], -maxDeviations, maxDeviations)
		}
	})
	return s
}

// importance returns for each source how much the risk changes when it alone is shuffled.
func (s *screen) importance(ctx context.Context, base []float32, steps int, seed uint64) []float64 {
	each := make([][]float64, tune.screens)
	parallel.For(len(each), 1, func(k int) {
		t := newTrainer(s.log, base, rand.New(rand.NewPCG(seed, uint64(k))), len(s.sources), tune.screenHidden)
		s.train(ctx, t, steps)
		each[k] = s.shuffled(ctx, t)
	})
	total := make([]float64, len(s.sources))
	for _, changes := range each {
		for j, change := range changes {
			total[j] += change
		}
	}
	return total
}

// batch fills the values and the rows with a random sample.
func (s *screen) batch(values matrix.Matrix[float32], rows []row, rng *rand.Rand) {
	for k := range rows {
		i := rng.IntN(len(s.rows))
		rows[k] = s.rows[i]
		copy(values.Row(k), s.values.Row(i))
	}
}

func (s *screen) train(ctx context.Context, t *trainer, steps int) {
	rows := make([]row, batchFor(len(s.rows)))
	values := matrix.New[float32](len(rows), len(s.sources))
	for step := 0; step < steps && !cancelled(ctx, step); step++ {
		s.batch(values, rows, t.rng)
		t.backward(t.pass.Forward(values), rows)
		rate := tune.screenRate * schedule(step, steps)
		t.descend(rate, tune.decay)
		t.adams[0].Descend(t.gradient.Layers[0].Weights.Values, rate, tune.decay)
		if step%4 == 3 {
			shrinkRows(t.net.Layers[0].Weights, 4*rate*tune.screenLasso)
		}
	}
}

// shuffled measures the mean change in risk. A source moves the first layer's
// output along its own row of weights, so only the later layers run again.
func (s *screen) shuffled(ctx context.Context, t *trainer) []float64 {
	rows := make([]row, min(len(s.rows), 2048, max(1<<18/len(s.sources), 256)))
	values := matrix.New[float32](len(rows), len(s.sources))
	s.batch(values, rows, t.rng)
	first := t.net.Layers[0]
	plain, moved := matrix.New[float32](len(rows), first.Weights.Cols), matrix.New[float32](len(rows), first.Weights.Cols)
	matrix.Multiply(plain, values.View(), first.Weights, first.Bias)

	pass, columns := t.net.NewForwardPass(), (binOf(s.edges, s.schema.Settings().Horizon)+1)*len(s.causes)
	risks := func(into []float32) []float32 {
		odds := pass.Resume(moved)
		matrix.Exp(odds.Values)
		for i := range into {
			product := float32(1)
			for _, e := range odds.Row(i)[:columns] {
				product *= 1 + e
			}
			into[i] = 1 - 1/product
		}
		return into
	}
	copy(moved.Values, plain.Values)
	before, after := risks(make([]float32, len(rows))), make([]float32, len(rows))

	changes := make([]float64, len(s.sources))
	for j := 0; j < len(changes) && !cancelled(ctx, j); j++ {
		for i := range rows {
			by := values.Row((i + 1) % len(rows))[j] - values.Row(i)[j]
			from, to := plain.Row(i), moved.Row(i)
			for k, w := range first.Weights.Row(j) {
				to[k] = from[k] + by*w
			}
		}
		for i, risk := range risks(after) {
			changes[j] += math.Abs(float64(risk - before[i]))
		}
	}
	return changes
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
