package guard

import (
	"context"
	"math/rand/v2"
	"slices"

	"github.com/brink-rl/brink/internal/actions/dynamics"
	"github.com/brink-rl/brink/internal/actions/experience"
	"github.com/brink-rl/brink/internal/kernel/matrix"
	"github.com/brink-rl/brink/internal/kernel/parallel"
	"github.com/brink-rl/brink/internal/neural"
	"github.com/brink-rl/brink/internal/onnx"
	"github.com/brink-rl/brink/pkg/dataset"
	"github.com/brink-rl/brink/pkg/episode"
)

// The discounted chances are learned by TD(lambda).
var (
	discounts = [discounted]float32{0.99, 0.997}
	lambdas   = [discounted]float32{0.9, 0.95}
)

// These were chosen in the simulators, on seeds that no reported trial uses. A critic that
// trains for longer, or with less of a lasso, learns its episodes by heart and has a worse slope.
const (
	criticMembers, criticUnits           = 4, 64
	criticRate, criticDecay, criticLasso = 0.02, 0.1, 0.3
	criticBatch                          = 128
	// misjudgedShare is the share of the draws that go by how much a state is misjudged.
	misjudgedShare = 0.8
	// Each round finds new targets, and takes one batch for so many states, within these bounds.
	rounds                                    = 24
	statesPerBatch, leastBatches, mostBatches = 1300, 60, 200
	// The critics learn the latest episodes with about so many states, and with enough failures.
	criticStates, criticFailures = 300_000, 100
)

// A criticLesson is the states that the critics learn, one episode after another.
type criticLesson struct {
	episodes []experience.Episode
	z        matrix.Matrix[float32]
	// These have a column for each output: the critics' mean, what it should be, and how much of it the log saw.
	values, targets, seen matrix.Matrix[float32]
	// A state is drawn by its chance, and weighted back. Sums holds their running sum.
	chances []float32
	sums    []float64
}

// fitCritics returns an ensemble of networks that each give every danger. Horizons are the forecast's.
func fitCritics(ctx context.Context, model *dynamics.Model, log *experience.Log, horizons []int, seed uint64) []*onnx.Network {
	l := newCriticLesson(model, log)
	l.findHazards(horizons[len(horizons)-hazardBins:])
	critics, trainers, rngs := make([]*onnx.Network, criticMembers), make([]*neural.Trainer[float32], criticMembers), make([]*rand.Rand, criticMembers)
	for k := range critics {
		critics[k], rngs[k] = neural.New(matrix.SiLU, model.Features(), criticUnits, criticUnits, outputs), rand.New(rand.NewPCG(seed, uint64(100+k)))
		for _, layer := range critics[k].Layers {
			layer.Randomise(rngs[k])
		}
		trainers[k] = neural.NewTrainer(critics[k])
	}
	batches := min(max(l.z.Rows/statesPerBatch, leastBatches), mostBatches)
	for round := 0; round < rounds && ctx.Err() == nil; round++ {
		if round > 0 {
			l.evaluate(ctx, critics)
		}
		l.findReturns(round == 0)
		l.findChances()
		parallel.For(criticMembers, 1, func(k int) {
			input, rows := matrix.New[float32](criticBatch, l.z.Cols), make([]int, criticBatch)
			for batch := round * batches; batch < (round+1)*batches && ctx.Err() == nil; batch++ {
				rate := criticRate * neural.OneCycle(batch, rounds*batches)
				l.draw(input, rows, rngs[k])
				trainers[k].Step(input, rate, criticDecay, func(i int, logits []float32) { l.toGradient(logits, rows[i]) })
				neural.ShrinkRows(critics[k].Layers[0].Weights, rate*criticLasso)
			}
		})
	}
	for _, trainer := range trainers {
		trainer.Finish()
	}
	return critics
}

func newCriticLesson(model *dynamics.Model, log *experience.Log) *criticLesson {
	first, states, failures := len(log.Episodes), 0, 0
	for first > 0 && (states < criticStates || failures < criticFailures) {
		first--
		states += log.Episodes[first].States.Len()
		if log.Episodes[first].Failed() {
			failures++
		}
	}
	table := func() matrix.Matrix[float32] { return matrix.New[float32](states, outputs) }
	l := &criticLesson{log.Episodes[first:], matrix.New[float32](states, model.Features()), table(), table(), table(), make([]float32, states), make([]float64, states)}
	parallel.For(states, 1024, func(i int) { model.Scale(l.z.Row(i), log.States.Row(l.episodes[0].First+i)) })
	return l
}

// rowOf returns the row of an episode's first state.
func (l *criticLesson) rowOf(e experience.Episode) int { return e.First - l.episodes[0].First }

// findHazards sets the targets of the bins that end at the edges. One that comes after a failure, or that nobody saw, adds no loss.
func (l *criticLesson) findHazards(edges []int) {
	for _, e := range l.episodes {
		for i := range e.States.Len() {
			fate, targets, seen := e.Fate(i), l.targets.Row(l.rowOf(e)+i), l.seen.Row(l.rowOf(e)+i)
			seen[0], seen[1] = 1, 1
			for b, edge := range edges {
				outcome := fate.Within(edge)
				if outcome != dataset.Unseen {
					seen[discounted+b] = 1
				}
				if outcome == dataset.Failed {
					targets[discounted+b] = 1
					break
				}
			}
		}
	}
}

// findReturns sets each state's lambda-returns, or in the first round its whole outcomes.
// Nobody saw what followed a truncated episode, so the value of its last state stands in for that.
func (l *criticLesson) findReturns(wholeOutcomes bool) {
	for _, e := range l.episodes {
		var ahead [discounted]float32 // what the state before is to be worth, without the discount
		for i := e.Steps(); i >= 0; i-- {
			fate, values, targets := e.Fate(i), l.values.Row(l.rowOf(e)+i), l.targets.Row(l.rowOf(e)+i)
			for d, lambda := range lambdas {
				switch {
				case fate.Steps > 0:
					targets[d] = discounts[d] * ahead[d]
				case fate.End == episode.Fatal:
					targets[d] = 1
				case fate.End == episode.Safe:
					targets[d] = 0
				default:
					targets[d] = values[d]
				}
				ahead[d] = targets[d]
				if fate.Steps > 0 && !wholeOutcomes {
					ahead[d] = lambda*targets[d] + (1-lambda)*values[d]
				}
			}
		}
	}
}

// findChances favours the states that are misjudged. The chances have a mean of 1.
func (l *criticLesson) findChances() {
	total := 1e-9
	for row := range l.chances {
		var miss float32
		targets, seen := l.targets.Row(row), l.seen.Row(row)
		for k, value := range l.values.Row(row) {
			miss += seen[k] * max(value-targets[k], targets[k]-value)
		}
		l.chances[row], total = miss, total+float64(miss)
	}
	sum := 0.0
	for row, miss := range l.chances {
		chance := misjudgedShare*float64(miss)*float64(len(l.chances))/total + 1 - misjudgedShare
		sum += chance
		l.chances[row], l.sums[row] = float32(chance), sum
	}
}

func (l *criticLesson) draw(input matrix.Matrix[float32], rows []int, rng *rand.Rand) {
	for i := range rows {
		rows[i], _ = slices.BinarySearch(l.sums, rng.Float64()*l.sums[len(l.sums)-1])
		copy(input.Row(i), l.z.Row(rows[i]))
	}
}

// toGradient replaces a state's logits by the gradient of their weighted log loss.
func (l *criticLesson) toGradient(logits []float32, row int) {
	matrix.Exp(logits)
	targets, seen := l.targets.Row(row), l.seen.Row(row)
	for k, odds := range logits {
		logits[k] = seen[k] * (odds/(1+odds) - targets[k]) / l.chances[row]
	}
}

// evaluate sets each state's values to the mean of the critics'.
func (l *criticLesson) evaluate(ctx context.Context, critics []*onnx.Network) {
	const batch, part = 128, 8192
	clear(l.values.Values)
	parallel.For((l.z.Rows+part-1)/part, 1, func(n int) {
		end := min((n+1)*part, l.z.Rows)
		for _, critic := range critics {
			pass := critic.NewForwardPass()
			for first := n * part; first < end && ctx.Err() == nil; first += batch {
				odds, means := pass.Forward(l.z.Slice(first, min(first+batch, end))), l.values.Slice(first, end).Values
				matrix.Exp(odds.Values)
				for at, e := range odds.Values {
					means[at] += e / (1 + e) / criticMembers
				}
			}
		}
	})
}
