package network

import (
	"slices"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/blas64"
	"gonum.org/v1/gonum/mat"
)

// A Pass takes batches of states forwards through a network and gradients back,
// reusing its memory. It is for one goroutine at a time.
//
// Its matrices have a column for each state, so that the inner loop of every
// product runs along the batch, however narrow the layer.
type Pass struct {
	net      *Network
	values   []blas64.General // each layer's inputs, then a row of ones for the bias
	slopes   []blas64.General // the gradients with respect to those inputs
	output   blas64.General
	gradient []float64
}

// NewPass returns a pass that follows later changes to the network's parameters.
func (n *Network) NewPass() *Pass {
	return &Pass{
		net:      n,
		values:   make([]blas64.General, n.layers()),
		slopes:   make([]blas64.General, n.layers()),
		gradient: make([]float64, len(n.Parameters)),
	}
}

func resize(m *blas64.General, rows, columns int) {
	*m = matrix(rows, columns, slices.Grow(m.Data[:0], rows*columns))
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
	for l := range p.values {
		resize(&p.values[l], n.sizes[l]+1, len(states))
		ones := row(p.values[l], n.sizes[l])
		for i := range ones {
			ones[i] = 1
		}
	}
	for j := range n.Inputs() {
		feature := row(p.values[0], j)
		for i, state := range states {
			feature[i] = (state[j] - n.shift[j]) / n.scale[j]
		}
	}
	for l := 1; l < n.layers(); l++ {
		units := matrix(n.sizes[l], len(states), p.values[l].Data)
		blas64.Gemm(blas.NoTrans, blas.NoTrans, 1, n.layer(l-1, n.Parameters), p.values[l-1], 0, units)
		tanh(units.Data)
	}
	return p.WithHead(n.Head())
}

// WithHead returns what the last Forward would have, had the last layer been head.
func (p *Pass) WithHead(head []float64) *mat.Dense {
	features := p.values[len(p.values)-1]
	resize(&p.output, p.net.Outputs(), features.Cols)
	blas64.Gemm(blas.NoTrans, blas.NoTrans, 1, matrix(p.output.Rows, features.Rows, head), features, 0, p.output)
	return mat.DenseCopyOf(p.outputMatrix().T())
}

func (p *Pass) outputMatrix() *mat.Dense {
	return mat.NewDense(p.output.Rows, p.output.Cols, p.output.Data)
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
	n, last := p.net, p.net.layers()-1
	for l := 1; l <= last; l++ {
		resize(&p.slopes[l], n.sizes[l], p.output.Cols)
		clear(p.slopes[l].Data)
	}
	for _, extra := range extras {
		p.outputMatrix().Copy(extra.Incoming.T())
		p.descend(last, matrix(n.Outputs(), n.sizes[last]+1, extra.Head), p.output)
	}
	p.outputMatrix().Copy(incoming.T())
	slope := p.output
	for l := last; l >= 0; l-- {
		blas64.Gemm(blas.NoTrans, blas.Trans, 1, slope, p.values[l], 0, n.layer(l, p.gradient))
		p.descend(l, n.layer(l, n.Parameters), slope)
		slope = p.slopes[l]
		for i, value := range p.values[l].Data[:len(slope.Data)] {
			slope.Data[i] *= 1 - value*value
		}
	}
	return p.gradient
}

// descend adds to the gradient with respect to layer l's inputs, unless they are the state.
func (p *Pass) descend(l int, weights, slope blas64.General) {
	if l > 0 {
		weights.Cols-- // leaves out the bias
		blas64.Gemm(blas.Trans, blas.NoTrans, 1, weights, slope, 1, p.slopes[l])
	}
}
