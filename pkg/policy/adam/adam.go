// Package adam climbs a noisy gradient with the Adam rule (Kingma, Ba), which
// moves every parameter by about the same amount whatever its gradient's scale.
package adam

import "github.com/brink-rl/brink/internal/neural"

// An Optimiser moves one vector of parameters.
type Optimiser struct {
	adam *neural.Adam[float64]
	rate float64
}

// New returns an optimiser that changes parameters in place, by about rate a step.
func New(parameters []float64, rate float64) *Optimiser {
	return &Optimiser{neural.NewAdam(parameters), rate}
}

// Ascend takes one step up the gradient.
func (o *Optimiser) Ascend(gradient []float64) { o.adam.Ascend(gradient, o.rate) }
