package onnx

import (
	"fmt"
	"slices"

	"github.com/brink-rl/brink/internal/kernel/matrix"
	"github.com/brink-rl/brink/internal/neural"
)

// The limits of a stack in a file, far above what a fit makes. They bound the memory of a prediction.
const maxMembers, maxLayers = 256, 16

// A Network has float32 values, and matrix.SiLU between its layers.
type Network = neural.Network[float32]

// A Stack is M networks of one shape, which go through each layer together.
type Stack struct {
	// These have an entry for each layer: (M, inputs, units) and (M, 1, units).
	Weights, Biases []Value
}

func weightsName(stack string, layer int) string { return fmt.Sprint(stack, ".weights", layer) }
func biasName(stack string, layer int) string    { return fmt.Sprint(stack, ".bias", layer) }

// StoreNetworks adds the parameters of networks of one shape, which Reader.Networks gives back.
func (g *Graph) StoreNetworks(name string, networks ...*Network) Stack {
	var s Stack
	for l, shape := range networks[0].Layers {
		inputs, units := shape.Weights.Rows, shape.Weights.Cols
		var weights, biases []float32
		for _, network := range networks {
			layer := network.Layers[l]
			for i := range inputs {
				weights = append(weights, layer.Weights.Row(i)...)
			}
			biases = append(biases, layer.Bias[:units]...)
		}
		s.Weights = append(s.Weights, g.Store(weightsName(name, l), Array(weights, len(networks), inputs, units)))
		s.Biases = append(s.Biases, g.Store(biasName(name, l), Array(biases, len(networks), 1, units)))
	}
	return s
}

// Networks returns those that StoreNetworks stored, ready for gradients, or nil after a fault.
func (r *Reader) Networks(name string, inputs, outputs int) []*Network {
	sizes, members := []int{inputs}, AnyLength
	var weights, biases [][]float32
	for l := 0; l == 0 || r.Tensors[biasName(name, l)].shape != nil; l++ {
		biases = append(biases, r.Finite(biasName(name, l), members, 1, AnyLength))
		if !r.Require(l < maxLayers, "%s has too many layers", name) {
			return nil
		}
		shape := r.Tensors[biasName(name, l)].shape
		members, sizes = shape[0], append(sizes, shape[2])
		weights = append(weights, r.Finite(weightsName(name, l), members, sizes[l], sizes[l+1]))
	}
	if !r.Require(members <= maxMembers && sizes[len(sizes)-1] == outputs, "%s has too many networks, or the wrong outputs", name) {
		return nil
	}
	networks := make([]*Network, members)
	for k := range networks {
		networks[k] = neural.New(matrix.SiLU, sizes...)
		for l, layer := range networks[k].Layers {
			rows, units := sizes[l], sizes[l+1]
			copy(layer.Bias[:units], biases[l][k*units:])
			for i := range rows {
				copy(layer.Weights.Row(i), weights[l][(k*rows+i)*units:])
			}
		}
		networks[k].Prepare()
	}
	return networks
}

// An Activation holds the nodes of one SiLU, which Backward needs.
type Activation struct{ sigmoid, output Value }

// Forward takes (n, inputs), or that for each member, and returns the outputs, (M, n, outputs).
func (s Stack) Forward(g *Graph, x Value) (outputs Value, hidden []Activation) {
	for l := range s.Weights {
		if l > 0 {
			sigmoid := g.Op("Sigmoid", x)
			x = g.Mul(x, sigmoid)
			hidden = append(hidden, Activation{sigmoid, x})
		}
		x = g.Add(g.Op("MatMul", x, s.Weights[l]), s.Biases[l])
	}
	return x, hidden
}

// ForwardFolded is Forward for an x whose last column, which is no input, is 1. It gives no
// gradients, and takes fewer nodes: a unit that is always on carries each layer's bias.
func (s Stack) ForwardFolded(g *Graph, x Value) Value {
	const on = 32 // a value that SiLU leaves as it is, in float32
	carried := float32(1)
	for l, weights := range s.Weights {
		biases := s.Biases[l]
		if l < len(s.Weights)-1 {
			column := Indices([]int{0, 0, 0, 0, 0, 1})
			weights, biases = g.Op("Pad", weights, column), g.Op("Pad", biases, column, Scalar[float32](on))
		}
		if l > 0 {
			x, carried = g.Mul(x, g.Op("Sigmoid", x)), on
		}
		x = g.Op("MatMul", x, g.Concat(1, weights, g.Div(biases, Scalar(carried))))
	}
	return x
}

// Backward carries gradients with respect to the outputs, (..., M, n, outputs), back to each member's inputs.
func (s Stack) Backward(g *Graph, delta Value, hidden []Activation) Value {
	for l, weights := range slices.Backward(s.Weights) {
		delta = g.Op("MatMul", delta, g.Op("Transpose", weights, Ints("perm", 0, 2, 1)))
		if l > 0 {
			a := hidden[l-1]
			delta = g.Mul(delta, g.Add(a.sigmoid, g.Sub(a.output, g.Mul(a.output, a.sigmoid))))
		}
	}
	return delta
}
