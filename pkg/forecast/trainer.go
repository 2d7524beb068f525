package forecast

import (
	"context"
	"math/rand/v2"

	"github.com/brink-rl/brink/internal/kernel/matrix"
	"github.com/brink-rl/brink/internal/neural"
)

// A trainer fits one network to a log's rows, whatever its first layer is.
type trainer struct {
	loss     *loss
	rng      *rand.Rand
	net      *neural.Network[float32]
	gradient *neural.Network[float32]
	pass     *neural.Pass[float32]
	adams    []*neural.Adam[float32] // for each layer's weights, then for its bias
}

func newTrainer(l *log, base []float32, rng *rand.Rand, inputs int, hidden []int) *trainer {
	sizes := append(append([]int{inputs}, hidden...), len(base))
	t := &trainer{loss: newLoss(l), rng: rng, net: neural.New(matrix.SiLU, sizes...)}
	t.gradient, t.pass = t.net.Zeros(), t.net.NewPass()
	for _, layer := range t.net.Layers {
		layer.Randomise(rng)
		t.adams = append(t.adams, neural.NewAdam(layer.Weights.Values), neural.NewAdam(layer.Bias))
	}
	startAt(t.net, base)
	return t
}

// backward finds the loss's gradient with respect to the parameters, from that with respect to the outputs.
func (t *trainer) backward(ofOutputs matrix.Matrix[float32]) {
	ofOutputs.ClearPadding()
	t.net.Prepare()
	t.pass.Backward(ofOutputs, nil)
	t.pass.ParameterGradient(t.gradient)
}

// descend moves all parameters but the first layer's weights, which are the caller's to move.
func (t *trainer) descend(rate, decay float64) {
	for l, layer := range t.gradient.Layers {
		if l > 0 {
			t.adams[2*l].Descend(layer.Weights.Values, rate, decay)
		}
		t.adams[2*l+1].Descend(layer.Bias, rate, 0)
	}
}

// lassoEvery is the number of steps between two calls of neural.ShrinkRows.
const lassoEvery = 8

func shuffle[T any](values []T, rng *rand.Rand) {
	rng.Shuffle(len(values), func(i, j int) { values[i], values[j] = values[j], values[i] })
}

// cancelled looks at the context every few steps.
func cancelled(ctx context.Context, step int) bool { return step%8 == 0 && ctx.Err() != nil }
