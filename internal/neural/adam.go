package neural

import (
	"math"

	"github.com/brink-rl/brink/internal/kernel/matrix"
)

const (
	meanDecay = 0.9
	epsilon   = 1e-8
)

// Adam follows a noisy gradient by the rule of Kingma and Ba, which moves every
// parameter by about the same amount whatever its gradient's scale.
type Adam[F matrix.Float] struct {
	// SquareDecay is the share of the gradient's running mean square that a step keeps, 0.999 unless it is changed before the first.
	SquareDecay float64

	parameters, mean, square []F
	steps                    float64
}

// NewAdam returns an optimiser that changes the parameters in place.
func NewAdam[F matrix.Float](parameters []F) *Adam[F] {
	return &Adam[F]{SquareDecay: 0.999, parameters: parameters, mean: make([]F, len(parameters)), square: make([]F, len(parameters))}
}

// Ascend moves each parameter up the gradient by about rate.
func (a *Adam[F]) Ascend(gradient []F, rate float64) { a.step(gradient, rate, 1) }

// Descend moves each parameter down the gradient by about rate, and shrinks it by rate*decay of itself.
func (a *Adam[F]) Descend(gradient []F, rate, decay float64) { a.step(gradient, -rate, 1-rate*decay) }

func (a *Adam[F]) step(gradient []F, rate, keep float64) {
	a.steps++
	unbias := math.Sqrt(1 - math.Pow(a.SquareDecay, a.steps))
	matrix.Adam(a.parameters, gradient, a.mean, a.square, matrix.AdamStep{
		Rate:       rate * unbias / (1 - math.Pow(meanDecay, a.steps)),
		Keep:       keep,
		MeanGain:   1 - meanDecay,
		SquareGain: 1 - a.SquareDecay,
		Epsilon:    epsilon * unbias,
	})
}
