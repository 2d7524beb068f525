// Package dynamics learns from a log what an action does to the next state, and
// what the agent usually does.
//
// Outcomes say little about one action. But an agent's exploration shows clearly
// how its action moves the next state, and the forecast says what that state is worth.
package dynamics

import (
	"math"
	"sync"

	"github.com/brink-rl/brink/internal/kernel/matrix"
	"github.com/brink-rl/brink/internal/neural"
	"github.com/brink-rl/brink/internal/onnx"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/episode"
)

// A Model never changes, so goroutines may share it.
//
// Its networks see a feature x as Tail*asinh((x-Center)/(Tail*Spread)), and an
// action as its code: each value mapped from its bounds to -1 and 1, or for a
// discrete action 1 in the place of its choice.
type Model struct {
	Center, Spread []float32
	Actions        Actions
	Check          api.TransitionCheck

	// Transition maps a scaled state and an action's code to the change in the scaled state.
	Transition *onnx.Network
	// Policy maps a scaled state to the code of the agent's mean action, or to the logits of its choices.
	Policy *onnx.Network

	passes sync.Pool
}

// Tail is the number of deviations beyond which the scale becomes logarithmic.
const Tail = 4

// Largest bounds a scaled value, so that it stays finite on its way back.
const Largest = 100

// Features returns the number of values in a state.
func (m *Model) Features() int { return len(m.Center) }

// Scale writes a state as the networks see it.
func (m *Model) Scale(z, state []float32) {
	for j, x := range state {
		// math.Asinh takes about twice as long, for a precision near zero that a float32 state lacks.
		u := (float64(x) - float64(m.Center[j])) / (Tail * float64(m.Spread[j]))
		z[j] = float32(math.Copysign(Tail*math.Log(math.Abs(u)+math.Sqrt(u*u+1)), u))
	}
}

// unscale undoes Scale for each row of z, which it overwrites, to within about 1e-5 of a feature's spread.
func (m *Model) unscale(states episode.Rows, z matrix.Matrix[float32]) {
	for i, value := range z.Values {
		z.Values[i] = matrix.Clamp(value, -Largest, Largest) / Tail
	}
	matrix.Exp(z.Values)
	for row := range z.Rows {
		state := states.Row(row)
		for j, e := range z.Row(row) {
			state[j] = matrix.Clamp(m.Center[j]+Tail*(e-1/e)/2*m.Spread[j], -math.MaxFloat32, math.MaxFloat32)
		}
	}
}

// batchSize is how many rows are predicted together.
const batchSize = 256

// A Pass predicts for one batch of states at a time, on one goroutine. A result lasts until its method is called again.
type Pass struct {
	*Model
	// Z holds the scaled states of the batch.
	Z matrix.Matrix[float32]

	transition, policy *neural.Pass[float32]
	input, ofCodes     matrix.Matrix[float32]
	ofCodeWeights      matrix.Matrix[float32] // the transposed rows of the first layer that a code multiplies
	zeros              []float32
}

// NewPass returns a pass with no batch.
func (m *Model) NewPass() *Pass {
	p := &Pass{Model: m, transition: m.Transition.NewPass(), policy: m.Policy.NewForwardPass()}
	first := m.Transition.Layers[0].Weights
	p.ofCodeWeights.Transpose(first.Slice(m.Features(), first.Rows))
	p.zeros = make([]float32, p.ofCodeWeights.Stride)
	return p
}

// Take makes a batch of at least one state.
func (p *Pass) Take(states episode.Rows) {
	p.Z.Resize(states.Len(), p.Features())
	for i := range p.Z.Rows {
		p.Scale(p.Z.Row(i), states.Row(i))
	}
}

// Usual returns, for each state, the code of the agent's mean action or the probability of each choice.
func (p *Pass) Usual() matrix.Matrix[float32] {
	usual := p.policy.Forward(p.Z)
	for i := range usual.Rows {
		p.Actions.toMean(usual.Row(i))
	}
	return usual
}

// Next returns the scaled next states after so many actions in each state, those of
// one state together. Code writes that of state i's action k, into zeros.
func (p *Pass) Next(each int, code func(i, k int, into []float32)) matrix.Matrix[float32] {
	features := p.Features()
	p.input.Resize(p.Z.Rows*each, features+p.Actions.CodeSize())
	clear(p.input.Values)
	for row := range p.input.Rows {
		copy(p.input.Row(row), p.Z.Row(row/each))
		code(row/each, row%each, p.input.Row(row)[features:])
	}
	next := p.transition.Forward(p.input)
	for row := range next.Rows {
		values := next.Row(row)
		for j, z := range p.Z.Row(row / each) {
			values[j] += z
		}
	}
	return next
}

// Slope carries a gradient with respect to the last Next's results, whose padding must be zero, back to the codes.
func (p *Pass) Slope(ofNext matrix.Matrix[float32]) matrix.Matrix[float32] {
	p.ofCodes.Resize(ofNext.Rows, p.Actions.CodeSize())
	matrix.Multiply(p.ofCodes, p.transition.Backward(ofNext, nil).View(), p.ofCodeWeights, p.zeros)
	return p.ofCodes
}
