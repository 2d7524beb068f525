// Package neural is a small fully connected network with a linear last layer:
// its forward pass, and its gradients with respect to parameters and inputs.
// Losses, sampling and the scaling of inputs are its callers'.
package neural

import (
	"math"
	"math/rand/v2"

	"github.com/brink-rl/brink/internal/kernel/matrix"
)

// An Activation replaces each value by its image, and writes the derivatives to
// slopes unless that is nil. It maps 0 to 0. matrix.SiLU is one.
type Activation[F matrix.Float] func(values, slopes []F)

// Tanh is math.Tanh to an absolute error of 1e-15, without its branches.
func Tanh(values, slopes []float64) {
	for i, x := range values {
		values[i] = 1 - 2/(math.Exp(2*x)+1)
	}
	for i := range slopes {
		slopes[i] = 1 - values[i]*values[i]
	}
}

// A Layer maps a row x to x*Weights + Bias.
type Layer[F matrix.Float] struct {
	Weights matrix.Matrix[F] // a row for each input
	Bias    []F              // padded like a row of Weights
}

// A Network is layers with an activation between each two.
type Network[F matrix.Float] struct {
	// Parameters holds each layer's weights and then its bias. The padding is zero.
	Parameters []F
	Layers     []Layer[F] // they alias Parameters

	activation Activation[F]
	transposed []matrix.Matrix[F] // of each layer's weights but the first's
}

// New returns a network of zeros. Sizes are those of the input, of each hidden layer and of the output.
func New[F matrix.Float](activation Activation[F], sizes ...int) *Network[F] {
	total := 0
	for l, units := range sizes[1:] {
		total += (sizes[l] + 1) * matrix.Padded(units)
	}
	n := &Network[F]{Parameters: make([]F, total), activation: activation, transposed: make([]matrix.Matrix[F], len(sizes)-1)}
	rest := n.Parameters
	for l, units := range sizes[1:] {
		weights := matrix.Over(sizes[l], units, rest)
		rest = rest[len(weights.Values):]
		n.Layers = append(n.Layers, Layer[F]{weights, rest[:weights.Stride]})
		rest = rest[weights.Stride:]
	}
	return n
}

// Sizes returns the sizes that New was given.
func (n *Network[F]) Sizes() []int {
	sizes := []int{n.Layers[0].Weights.Rows}
	for _, layer := range n.Layers {
		sizes = append(sizes, layer.Weights.Cols)
	}
	return sizes
}

// Zeros returns a network of the same shape, such as one to hold a gradient.
func (n *Network[F]) Zeros() *Network[F] { return New(n.activation, n.Sizes()...) }

// Randomise draws the parameters uniformly, within one over the root of the number of inputs.
func (l Layer[F]) Randomise(rng *rand.Rand) {
	bound := 1 / math.Sqrt(float64(l.Weights.Rows))
	draw := func(values []F) {
		for i := range values {
			values[i] = F(bound * (2*rng.Float64() - 1))
		}
	}
	for i := range l.Weights.Rows {
		draw(l.Weights.Row(i))
	}
	draw(l.Bias[:l.Weights.Cols])
}

// ClearPadding sets the padding to zero again. Adam leaves traces there.
func (n *Network[F]) ClearPadding() {
	for _, layer := range n.Layers {
		layer.Weights.ClearPadding()
		clear(layer.Bias[layer.Weights.Cols:])
	}
}

// Prepare must be called between a change of the parameters and the next Pass.Backward.
func (n *Network[F]) Prepare() {
	for l := 1; l < len(n.Layers); l++ {
		n.transposed[l].Transpose(n.Layers[l].Weights)
	}
}
