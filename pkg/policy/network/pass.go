package network

import (
	"slices"

	"gonum.org/v1/gonum/blas/blas64"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/brink-rl/brink/internal/kernel/matrix"
	"github.com/brink-rl/brink/internal/neural"
)

// A Pass takes batches of states forwards through a network and gradients back,
// reusing its memory. It is for one goroutine at a time.
type Pass struct {
	net *Network
	// The arithmetic is package neural's, on a copy of the parameters in its layout.
	copied, slopes *neural.Network[float64]
	pass           *neural.Pass[float64]
	head           neural.Layer[float64] // the last one given to WithHead

	inputs, outputs, ofFeatures matrix.Matrix[float64]
	gradient                    []float64
}

// NewPass returns a pass that follows later changes to the network's parameters.
func (n *Network) NewPass() *Pass {
	copied := neural.New(neural.Tanh, n.sizes...)
	return &Pass{
		net:      n,
		copied:   copied,
		slopes:   copied.Zeros(),
		pass:     copied.NewPass(),
		head:     neural.New(neural.Tanh, n.sizes[n.layers()-1:]...).Layers[0],
		gradient: make([]float64, len(n.Parameters)),
	}
}

// ApplyAll returns a row of outputs for each of any number of states.
func (n *Network) ApplyAll(states [][]float64) *mat.Dense {
	const batch = 128 // keeps a layer's values in the cache
	pass, outputs := n.NewPass(), make([]float64, 0, len(states)*n.Outputs())
	for part := range slices.Chunk(states, batch) {
		outputs = append(outputs, pass.Forward(part).RawMatrix().Data...)
	}
	return mat.NewDense(len(states), n.Outputs(), outputs)
}

// Forward returns a new matrix with a row of outputs for each state.
func (p *Pass) Forward(states [][]float64) *mat.Dense {
	n := p.net
	for l, layer := range p.copied.Layers {
		load(layer, n.layer(l, n.Parameters).Data)
	}
	p.inputs.Resize(len(states), n.Inputs())
	for i, state := range states {
		floats.Div(floats.SubTo(p.inputs.Row(i), state, n.shift), n.scale)
	}
	return mat.DenseCopyOf(dense(p.pass.Forward(p.inputs)))
}

// WithHead returns what the last Forward would have, had the last layer been head.
func (p *Pass) WithHead(head []float64) *mat.Dense {
	load(p.head, head)
	p.outputs.Resize(p.inputs.Rows, p.net.Outputs())
	matrix.Multiply(p.outputs, p.pass.Features().View(), p.head.Weights, p.head.Bias)
	return mat.DenseCopyOf(dense(p.outputs))
}

// An Extra is a second use of the hidden layers: a last layer that was given to
// WithHead and is held fixed, and the gradient with respect to that result.
type Extra struct {
	Head     []float64
	Incoming *mat.Dense
}

// Backward turns an objective's gradient with respect to the last Forward's
// result into that with respect to Parameters, which the next call overwrites.
func (p *Pass) Backward(incoming *mat.Dense, extras ...Extra) []float64 {
	n, features := p.net, p.pass.Features()
	var ofFeatures []float64
	if len(extras) > 0 {
		p.ofFeatures.Resize(features.Rows, features.Cols)
		ofFeatures = p.ofFeatures.Values
		clear(ofFeatures)
	}
	for _, extra := range extras {
		head := general(n.Outputs(), features.Cols+1, extra.Head)
		for i := range features.Rows {
			for k, slope := range extra.Incoming.RawRowView(i) {
				floats.AddScaled(p.ofFeatures.Row(i), slope, row(head, k)[:features.Cols])
			}
		}
	}
	p.outputs.Resize(features.Rows, n.Outputs())
	clear(p.outputs.Values)
	dense(p.outputs).Copy(incoming)
	p.copied.Prepare()
	p.pass.Backward(p.outputs, ofFeatures)
	p.pass.ParameterGradient(p.slopes)
	for l, layer := range p.slopes.Layers {
		store(n.layer(l, p.gradient).Data, layer)
	}
	return p.gradient
}

// load copies a layer's part of Parameters, and store copies it back.
func load(layer neural.Layer[float64], from []float64) {
	w := layer.Weights
	for unit := range w.Cols {
		own := from[unit*(w.Rows+1):][:w.Rows+1]
		for input, weight := range own[:w.Rows] {
			w.Values[input*w.Stride+unit] = weight
		}
		layer.Bias[unit] = own[w.Rows]
	}
}

func store(to []float64, layer neural.Layer[float64]) {
	w := layer.Weights
	for unit := range w.Cols {
		own := to[unit*(w.Rows+1):][:w.Rows+1]
		for input := range w.Rows {
			own[input] = w.Values[input*w.Stride+unit]
		}
		own[w.Rows] = layer.Bias[unit]
	}
}

// dense returns a view of m.
func dense(m matrix.Matrix[float64]) *mat.Dense {
	var d mat.Dense
	d.SetRawMatrix(blas64.General{Rows: m.Rows, Cols: m.Cols, Stride: m.Stride, Data: m.Values})
	return &d
}
