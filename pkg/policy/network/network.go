// Package network is a small fully connected neural network, with tanh hidden
// layers and a linear last layer, that is fast enough to train on a CPU.
package network

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/blas/blas64"
	"gonum.org/v1/gonum/floats"

	"github.com/brink-rl/brink/internal/neural"
)

// A Network maps a state to a vector. It standardises its input first.
type Network struct {
	// Parameters holds the layers in order. A layer has a row for each output:
	// the weights of its inputs, then its bias.
	Parameters []float64

	sizes        []int     // of the input, each hidden layer, and the output
	shift, scale []float64 // an input x enters as (x-shift)/scale; never written to
}

// New returns a network with the given sizes of input, hidden layers and output,
// all positive. Its hidden layers are random, and its output is zero everywhere.
func New(input int, hidden []int, output int, rng *rand.Rand) *Network {
	n := &Network{
		sizes: slices.Concat([]int{input}, hidden, []int{output}),
		shift: make([]float64, input),
		scale: slices.Repeat([]float64{1}, input),
	}
	for l, units := range hidden {
		for range units * (n.sizes[l] + 1) {
			n.Parameters = append(n.Parameters, rng.NormFloat64()/math.Sqrt(float64(n.sizes[l]+1)))
		}
	}
	n.Parameters = append(n.Parameters, make([]float64, output*(n.sizes[len(hidden)]+1))...)
	return n
}

// Clone returns a network with parameters of its own.
func (n *Network) Clone() *Network {
	return &Network{slices.Clone(n.Parameters), n.sizes, n.shift, n.scale}
}

// Inputs returns the length of a state.
func (n *Network) Inputs() int { return n.sizes[0] }

// Outputs returns the length of a result.
func (n *Network) Outputs() int { return n.sizes[n.layers()] }

func (n *Network) layers() int { return len(n.sizes) - 1 }

// layer returns layer l's part of a vector that is laid out like Parameters.
func (n *Network) layer(l int, vector []float64) blas64.General {
	for before := range l {
		vector = vector[n.sizes[before+1]*(n.sizes[before]+1):]
	}
	return general(n.sizes[l+1], n.sizes[l]+1, vector)
}

func general(rows, columns int, data []float64) blas64.General {
	return blas64.General{Rows: rows, Cols: columns, Stride: columns, Data: data[:rows*columns]}
}

func row(m blas64.General, i int) []float64 { return m.Data[i*m.Stride:][:m.Cols] }

// Head returns the last layer's part of Parameters, in which the output is linear.
func (n *Network) Head() []float64 { return n.layer(n.layers()-1, n.Parameters).Data }

// Apply returns the output for one state. For many, ApplyAll is faster.
func (n *Network) Apply(state []float64) []float64 {
	values := floats.SubTo(make([]float64, len(state)), state, n.shift)
	floats.Div(values, n.scale)
	for l := range n.layers() {
		weights, next := n.layer(l, n.Parameters), make([]float64, n.sizes[l+1])
		for i := range next {
			unit := row(weights, i)
			next[i] = floats.Dot(unit[:len(values)], values) + unit[len(values)]
		}
		if l < n.layers()-1 {
			neural.Tanh(next, nil)
		}
		values = next
	}
	return values
}

// Standardise sets how inputs are shifted and scaled, and offsets that in the
// first layer: the function stays the same, and only how it learns changes.
func (n *Network) Standardise(shift, scale []float64) {
	first := n.layer(0, n.Parameters)
	for i := range first.Rows {
		unit := row(first, i)
		for j := range shift {
			unit[len(shift)] += unit[j] * (shift[j] - n.shift[j]) / n.scale[j]
			unit[j] *= scale[j] / n.scale[j]
		}
	}
	n.SetInput(shift, scale)
}

// SetInput sets how inputs are shifted and scaled, which changes the function
// unless the output is still zero everywhere.
func (n *Network) SetInput(shift, scale []float64) {
	n.shift, n.scale = slices.Clone(shift), slices.Clone(scale)
}

// Rescale changes every output y to k*y + offset.
func (n *Network) Rescale(k, offset float64) {
	head := n.layer(n.layers()-1, n.Parameters)
	floats.Scale(k, head.Data)
	for i := range head.Rows {
		row(head, i)[head.Cols-1] += offset
	}
}

type stored struct {
	Shift  []float64     `json:"shift"`
	Scale  []float64     `json:"scale"`
	Layers [][][]float64 `json:"layers"`
}

// MarshalJSON writes the input's shift and scale, and each layer as a list of rows.
func (n *Network) MarshalJSON() ([]byte, error) {
	s := stored{Shift: n.shift, Scale: n.scale}
	for l := range n.layers() {
		weights := n.layer(l, n.Parameters)
		s.Layers = append(s.Layers, slices.Collect(slices.Chunk(weights.Data, weights.Cols)))
	}
	return json.Marshal(s)
}

// UnmarshalJSON reads what MarshalJSON writes, and checks that the layers fit together.
func (n *Network) UnmarshalJSON(data []byte) error {
	var s stored
	if err := json.Unmarshal(data, &s); err != nil {
		return err
	}
	if len(s.Layers) == 0 || len(s.Shift) == 0 || len(s.Scale) != len(s.Shift) || floats.Min(s.Scale) <= 0 {
		return errors.New("a network needs layers, and a shift and a positive scale for each input")
	}
	*n = Network{sizes: []int{len(s.Shift)}, shift: s.Shift, scale: s.Scale}
	for l, units := range s.Layers {
		width := n.sizes[l] + 1
		if len(units) == 0 || slices.ContainsFunc(units, func(unit []float64) bool { return len(unit) != width }) {
			return fmt.Errorf("layer %d of the network needs rows of %d numbers", l, width)
		}
		n.sizes = append(n.sizes, len(units))
		n.Parameters = append(n.Parameters, slices.Concat(units...)...)
	}
	return nil
}
