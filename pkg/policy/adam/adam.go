// Package adam climbs a noisy gradient with the Adam rule (Kingma, Ba), which
// moves every parameter by about the same amount whatever its gradient's scale.
package adam

import "math"

const (
	meanDecay   = 0.9
	squareDecay = 0.999
	epsilon     = 1e-8
)

// An Optimiser moves one vector of parameters.
type Optimiser struct {
	parameters   []float64
	rate         float64
	mean, square []float64
	steps        float64
}

// New returns an optimiser that changes parameters in place, by about rate a step.
func New(parameters []float64, rate float64) *Optimiser {
	return &Optimiser{parameters: parameters, rate: rate, mean: make([]float64, len(parameters)), square: make([]float64, len(parameters))}
}

// Ascend takes one step up the gradient.
func (o *Optimiser) Ascend(gradient []float64) {
	o.steps++
	rate := o.rate / (1 - math.Pow(meanDecay, o.steps))
	unbias := 1 / (1 - math.Pow(squareDecay, o.steps))
	for i, g := range gradient {
		o.mean[i] = meanDecay*o.mean[i] + (1-meanDecay)*g
		o.square[i] = squareDecay*o.square[i] + (1-squareDecay)*g*g
		o.parameters[i] += rate * o.mean[i] / (math.Sqrt(o.square[i]*unbias) + epsilon)
	}
}
