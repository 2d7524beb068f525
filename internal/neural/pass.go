package neural

import (
	"slices"

	"github.com/brink-rl/brink/internal/kernel/matrix"
)

// A Pass takes a batch, with a row for each example, forwards through a network
// and gradients back. It reuses its memory, so a result lasts until the method
// that gave it is called again. It is for one goroutine at a time.
type Pass[F matrix.Float] struct {
	net *Network[F]

	input matrix.Matrix[F] // of the last Forward
	cells []matrix.Cell    // or of the last ForwardCells

	values []matrix.Matrix[F] // each layer's output, after its activation
	slopes []matrix.Matrix[F] // of each activation; nil where the pass only goes forwards
	deltas []matrix.Matrix[F] // the gradient with respect to each layer's output, before its activation

	zeros, one             []F
	firstLayer, ofTheInput matrix.Matrix[F]
}

// NewPass returns a pass that follows later changes to the network's parameters.
func (n *Network[F]) NewPass() *Pass[F] {
	p := n.NewForwardPass()
	p.slopes, p.deltas = make([]matrix.Matrix[F], len(n.Layers)), make([]matrix.Matrix[F], len(n.Layers))
	p.zeros, p.one = make([]F, matrix.Padded(slices.Max(n.Sizes()))), []F{1}
	return p
}

// NewForwardPass returns a faster pass that gives the same outputs, and no gradients.
func (n *Network[F]) NewForwardPass() *Pass[F] {
	return &Pass[F]{net: n, values: make([]matrix.Matrix[F], len(n.Layers))}
}

// Forward returns the outputs of at least one input. The caller may overwrite them.
func (p *Pass[F]) Forward(input matrix.Matrix[F]) matrix.Matrix[F] {
	p.input, p.cells = input, nil
	p.apply(0, input)
	return p.finish()
}

// ForwardCells is Forward for a network whose first layer is a table. Each of so
// many examples has as many cells, and the layer adds up the table's values at them.
func ForwardCells(p *Pass[float32], cells []matrix.Cell, examples int) matrix.Matrix[float32] {
	first := p.net.Layers[0]
	p.cells = cells
	p.values[0].Resize(examples, first.Weights.Cols)
	matrix.Interpolate(p.values[0], first.Weights, cells, first.Bias)
	return p.finish()
}

// Resume is Forward from given outputs of the first layer, which it overwrites. It gives no gradient.
func (p *Pass[F]) Resume(firstOutputs matrix.Matrix[F]) matrix.Matrix[F] {
	p.values[0] = firstOutputs
	outputs := p.finish()
	p.values[0] = matrix.Matrix[F]{}
	return outputs
}

func (p *Pass[F]) apply(l int, input matrix.Matrix[F]) {
	layer := p.net.Layers[l]
	p.values[l].Resize(input.Rows, layer.Weights.Cols)
	matrix.Multiply(p.values[l], input.View(), layer.Weights, layer.Bias)
}

// finish goes on from the first layer's output.
func (p *Pass[F]) finish() matrix.Matrix[F] {
	last := len(p.values) - 1
	for l := range last {
		var slopes []F
		if p.slopes != nil {
			p.slopes[l].Resize(p.values[l].Rows, p.values[l].Cols)
			slopes = p.slopes[l].Values
		}
		p.net.activation(p.values[l].Values, slopes)
		p.apply(l+1, p.values[l])
	}
	return p.values[last]
}

// Features returns what the last layer was given in the last Forward.
func (p *Pass[F]) Features() matrix.Matrix[F] {
	if len(p.values) == 1 {
		return p.input
	}
	return p.values[len(p.values)-2]
}

// Backward takes an objective's gradient with respect to the last outputs, whose
// padding must be zero. It returns the gradient with respect to the first layer's output.
//
// Where the objective also uses Features directly, ofFeatures holds that part of
// its gradient, laid out like them. Otherwise it is nil.
func (p *Pass[F]) Backward(ofOutputs matrix.Matrix[F], ofFeatures []F) matrix.Matrix[F] {
	last := len(p.values) - 1
	p.deltas[last] = ofOutputs
	for l := last - 1; l >= 0; l-- {
		p.deltas[l].Resize(ofOutputs.Rows, p.values[l].Cols)
		matrix.Multiply(p.deltas[l], p.deltas[l+1].View(), p.net.transposed[l+1], p.zeros)
		for i, g := range ofFeatures {
			p.deltas[l].Values[i] += g
		}
		ofFeatures = nil
		matrix.Times(p.deltas[l].Values, p.slopes[l].Values)
	}
	return p.deltas[0]
}

// ParameterGradient sets a network of the same shape to the last Backward's
// gradient with respect to the parameters, summed over the batch.
func (p *Pass[F]) ParameterGradient(into *Network[F]) {
	for l, layer := range into.Layers {
		delta := p.deltas[l]
		matrix.Multiply(matrix.Over(1, delta.Cols, layer.Bias), matrix.View[F]{Values: p.one}, delta, p.zeros)
		switch {
		case l > 0:
			matrix.Multiply(layer.Weights, p.values[l-1].T(), delta, p.zeros)
		case p.cells == nil:
			matrix.Multiply(layer.Weights, p.input.T(), delta, p.zeros)
		default:
			clear(layer.Weights.Values)
			matrix.Scatter(any(layer.Weights).(matrix.Matrix[float32]), any(delta).(matrix.Matrix[float32]), p.cells)
		}
	}
}

// InputGradient returns the last Backward's gradient with respect to the input of Forward.
func (p *Pass[F]) InputGradient() matrix.Matrix[F] {
	p.firstLayer.Transpose(p.net.Layers[0].Weights)
	p.ofTheInput.Resize(p.input.Rows, p.input.Cols)
	matrix.Multiply(p.ofTheInput, p.deltas[0].View(), p.firstLayer, p.zeros)
	return p.ofTheInput
}
