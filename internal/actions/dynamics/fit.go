package dynamics

import (
	"context"
	"math"
	"math/rand/v2"

	"github.com/brink-rl/brink/internal/actions/experience"
	"github.com/brink-rl/brink/internal/kernel/matrix"
	"github.com/brink-rl/brink/internal/kernel/parallel"
	"github.com/brink-rl/brink/internal/neural"
	"github.com/brink-rl/brink/internal/onnx"
)

const (
	leastSteps = 500 // of a log

	// A network takes one batch for so many logged steps, within these bounds.
	stepsPerBatch, leastBatches, mostBatches = 25, 1200, 8000
	trainingBatch                            = 128
	transitionUnits, policyUnits             = 128, 64

	// These were chosen by the error on held-out steps. At twice this rate, a log of hundreds of features is learned worse.
	learningRate, weightDecay, squareDecay = 0.012, 0.003, 0.99
	// firstGain widens the first weights of the hidden layers, since SiLU halves a small signal.
	firstGain = 2

	// The transition's loss is absolute beyond this error, so that impacts do not drown what an action does.
	squaredWithin = 0.05
)

// A lesson is a log as the networks see it.
type lesson struct {
	*Model
	log           *experience.Log
	z             []float32 // the scaled states
	unit          []float32 // the usual change of each scaled feature in a step
	learned, held []step
}

// A step is a row of the log whose action has a code. Steps of one piece are learned or held out together.
type step struct{ row, piece int32 }

// Fit learns a model. It returns an experience.Unsuited, or a Refusal, for a log that cannot teach one.
func Fit(ctx context.Context, log *experience.Log, seed uint64) (*Model, error) {
	if log.Extent.Steps < leastSteps {
		return nil, experience.Unsuitedf("too little data: it takes %d steps to learn what an action does, and the log has %d. Log more episodes", leastSteps, log.Extent.Steps)
	}
	actions, err := actionsOf(log)
	if err != nil {
		return nil, err
	}
	l := newLesson(log, actions)
	batches := min(max(len(l.learned)/stepsPerBatch, leastBatches), mostBatches)
	// The policy is quick to fit, and a log without exploration need not wait for the rest.
	l.fitPolicy(ctx, batches/2, rand.New(rand.NewPCG(seed, 1)))
	if err := l.checkExploration(ctx); err != nil {
		return nil, err
	}
	l.fitTransition(ctx, batches, rand.New(rand.NewPCG(seed, 2)))
	if err := l.checkEffect(ctx); err != nil {
		return nil, err
	}
	return l.Model, ctx.Err()
}

func newLesson(log *experience.Log, actions Actions) *lesson {
	l := &lesson{Model: &Model{Actions: actions}, log: log, z: make([]float32, len(log.States.Values))}
	for j, span := range log.Scale.Span {
		l.Center, l.Spread = append(l.Center, float32(log.Scale.Offset[j])), append(l.Spread, max(float32(span), leastSpread))
	}
	parallel.For(log.States.Len(), 1024, func(row int) { l.Scale(l.state(int32(row)), log.States.Row(row)) })

	// A tenth of the episodes are held out. A few long ones are cut into pieces.
	const leastPieces, heldEvery = 50, 10
	longest, piece, code := log.Extent.Steps/leastPieces, int32(-1), make([]float32, actions.CodeSize())
	for _, e := range log.Episodes {
		for row := e.First; row < e.Last; row++ {
			if (row-e.First)%longest == 0 {
				piece++
			}
			switch s := (step{int32(row), piece}); {
			case !actions.Encode(code, log.Actions.Row(row)):
			case piece%heldEvery == heldEvery/2:
				l.held = append(l.held, s)
			default:
				l.learned = append(l.learned, s)
			}
		}
	}
	l.measureChanges()
	return l
}

// leastSpread keeps the inverse of a spread finite.
const leastSpread = 1e-20

func (l *lesson) state(row int32) []float32 { return l.z[int(row)*l.Features():][:l.Features()] }

// measureChanges sets the units. A feature that seldom jumps gets a share of its jumps.
func (l *lesson) measureChanges() {
	sums, squares := make([]float64, l.Features()), make([]float64, l.Features())
	for _, s := range l.learned {
		before := l.state(s.row)
		for j, after := range l.state(s.row + 1) {
			change := float64(after - before[j])
			sums[j], squares[j] = sums[j]+math.Abs(change), squares[j]+change*change
		}
	}
	for j, sum := range sums {
		count := float64(len(l.learned))
		l.unit = append(l.unit, float32(max(1.25*sum/count, 0.1*math.Sqrt(squares[j]/count))+1e-6))
	}
}

// train fits a network to random batches of the learned steps.
func (l *lesson) train(ctx context.Context, net *onnx.Network, batches int, rng *rand.Rand, fill, toGradient func(row int32, values []float32)) {
	for _, layer := range net.Layers {
		layer.Randomise(rng)
	}
	for _, hidden := range net.Layers[:len(net.Layers)-1] {
		for i := range hidden.Weights.Values {
			hidden.Weights.Values[i] *= firstGain
		}
	}
	trainer, input, rows := neural.NewTrainer(net), matrix.New[float32](trainingBatch, net.Sizes()[0]), make([]int32, trainingBatch)
	trainer.Adam.SquareDecay = squareDecay
	for batch := 0; batch < batches && ctx.Err() == nil; batch++ {
		clear(input.Values)
		for i := range rows {
			rows[i] = int32(rng.IntN(len(l.learned)))
		}
		for i, drawn := range rows { // apart from the drawing, so that the reads need not wait in turn
			rows[i] = l.learned[drawn].row
		}
		for _, row := range rows {
			matrix.Prefetch(l.z[int(row)*l.Features():][:2*l.Features()])
			matrix.Prefetch(l.log.Actions.Row(int(row)))
		}
		for i, row := range rows {
			fill(row, input.Row(i))
		}
		trainer.Step(input, learningRate*neural.OneCycle(batch, batches), weightDecay, func(i int, outputs []float32) { toGradient(rows[i], outputs) })
	}
	trainer.Finish()
}

func (l *lesson) fitPolicy(ctx context.Context, batches int, rng *rand.Rand) {
	l.Policy = neural.New(matrix.SiLU, l.Features(), policyUnits, policyUnits, l.Actions.CodeSize())
	code := make([]float32, l.Actions.CodeSize())
	l.train(ctx, l.Policy, batches, rng,
		func(row int32, input []float32) { copy(input, l.state(row)) },
		func(row int32, outputs []float32) {
			if l.Actions.Discrete() {
				l.Actions.toMean(outputs)
			}
			clear(code)
			l.Actions.Encode(code, l.log.Actions.Row(int(row)))
			for k, taken := range code {
				// An output beyond a bound is right for an action at that bound.
				if outputs[k] -= taken; !l.Actions.Discrete() && taken*taken >= AtBound*AtBound && outputs[k]*taken > 0 {
					outputs[k] = 0
				}
			}
		})
}

// AtBound is the size of a code from which its value counts as being at a bound.
const AtBound = 0.9999

func (l *lesson) fitTransition(ctx context.Context, batches int, rng *rand.Rand) {
	features := l.Features()
	l.Transition = neural.New(matrix.SiLU, features+l.Actions.CodeSize(), transitionUnits, transitionUnits, features)
	l.train(ctx, l.Transition, batches, rng,
		func(row int32, input []float32) {
			copy(input, l.state(row))
			l.Actions.Encode(input[features:], l.log.Actions.Row(int(row)))
		},
		func(row int32, outputs []float32) {
			before := l.state(row)
			for j, after := range l.state(row + 1) {
				outputs[j] = withinOne((outputs[j] - (after-before[j])/l.unit[j]) / squaredWithin)
			}
		})
	// It has learned the change in units, and is to give the change itself.
	last := l.Transition.Layers[len(l.Transition.Layers)-1]
	for j, unit := range l.unit {
		last.Bias[j] *= unit
		for i := range last.Weights.Rows {
			last.Weights.Row(i)[j] *= unit
		}
	}
	l.Transition.Prepare()
}

// withinOne holds a value from -1 to 1 by its bits. Branches would be guessed wrongly, and min and max of floats are slow.
func withinOne(x float32) float32 {
	const sign, one = 1 << 31, 0x3f80_0000
	bits := math.Float32bits(x)
	return math.Float32frombits(bits&sign | min(bits&^sign, one))
}
