package neural

import (
	"math"

	"github.com/brink-rl/brink/internal/kernel/matrix"
)

// A Trainer fits a network by Adam with weight decay, a batch at a time.
type Trainer[F matrix.Float] struct {
	Adam *Adam[F]

	net, gradient *Network[F]
	pass          *Pass[F]
}

// NewTrainer returns a trainer that changes the network in place.
func NewTrainer[F matrix.Float](net *Network[F]) *Trainer[F] {
	return &Trainer[F]{NewAdam(net.Parameters), net, net.Zeros(), net.NewPass()}
}

// Step learns from one batch. toGradient replaces the outputs of example i by the loss's gradient with respect to them.
func (t *Trainer[F]) Step(input matrix.Matrix[F], rate, decay float64, toGradient func(i int, outputs []F)) {
	outputs := t.pass.Forward(input)
	for i := range outputs.Rows {
		toGradient(i, outputs.Row(i))
	}
	outputs.ClearPadding()
	t.net.Prepare()
	t.pass.Backward(outputs, nil)
	t.pass.ParameterGradient(t.gradient)
	t.Adam.Descend(t.gradient.Parameters, rate, decay)
}

// Finish makes the network ready for predictions and gradients.
func (t *Trainer[F]) Finish() {
	t.net.ClearPadding()
	t.net.Prepare()
}

// OneCycle returns the share of the highest learning rate at a step. It rises
// for a tenth of the steps, and then falls to nothing.
func OneCycle(step, steps int) float64 {
	const rise = 0.1
	done := (float64(step) + 0.5) / float64(steps)
	return min(done/rise, (1-done)/(1-rise))
}

// ShrinkRows moves each row towards zero by the given length. That is the step of
// a group lasso, which drives the weights of a useless input to zero together.
func ShrinkRows(weights matrix.Matrix[float32], by float64) {
	for i := range weights.Rows {
		row := weights.Row(i)
		var square float32
		for _, w := range row {
			square += w * w
		}
		keep := float32(max(1-by/(math.Sqrt(float64(square))+1e-12), 0))
		for k := range row {
			row[k] *= keep
		}
	}
}
