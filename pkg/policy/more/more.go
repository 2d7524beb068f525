// Package more implements Model-Based Relative Entropy Stochastic Search
// (Abdolmaleki, Lioutikov, Peters, Lau, Reis and Neumann): fit a quadratic to
// the returns of a Gaussian's samples, then move to the Gaussian that is best
// for that quadratic within a KL limit and an entropy floor.
//
// The step is exact, so both limits hold after every update. Solve exposes it
// for MOTO, and Discrete is the same step for finitely many actions.
package more

import (
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/brink-rl/brink/pkg/policy/gaussian"
	"github.com/brink-rl/brink/pkg/policy/internal/check"
	"github.com/brink-rl/brink/pkg/policy/internal/white"
	"github.com/brink-rl/brink/pkg/policy/quadratic"
)

// An Optimizer maximises a black box: Ask for samples, score them, and Tell it
// the returns. Its fields are its whole state, and survive JSON exactly.
type Optimizer struct {
	Search     gaussian.Normal `json:"search"`
	Limits     Limits          `json:"limits"`
	Population int             `json:"population"` // samples from each Ask

	// Each fit uses the latest Window samples, and at least those just told.
	// A Population below Window reuses samples, and so needs fewer evaluations.
	Window  int         `json:"window"`
	Samples [][]float64 `json:"samples"`
	Returns []float64   `json:"returns"`

	// With Adaptive, the search keeps its entropy while its mean travels, and narrows once that has
	// arrived. Travel is the share of the KL limit that the mean took in the last update.
	Adaptive bool    `json:"adaptive"`
	Travel   float64 `json:"travel"`
}

// New returns an optimiser that starts from search. For d dimensions it has a
// KL limit of 0.5 and an entropy step of 0.02d, and fits (d+1)(d+2) fresh
// samples, twice as many as the model has coefficients.
func New(search gaussian.Normal) *Optimizer {
	d := search.Dim()
	n := 2 * quadratic.Coefficients(d)
	return &Optimizer{Search: search, Limits: Limits{KL: 0.5, EntropyStep: 0.02 * float64(d)}, Population: n, Window: n}
}

// Distribution returns the current search distribution.
func (o *Optimizer) Distribution() gaussian.Normal { return o.Search }

// Ask draws Population samples, and leaves the optimiser as it is.
func (o *Optimizer) Ask(rng *rand.Rand) [][]float64 {
	return white.Draw(o.Search, o.Population, rng)
}

// Tell updates the search distribution, and keeps copies of the samples. After
// an error the optimiser is unchanged.
func (o *Optimizer) Tell(samples [][]float64, returns []float64) error {
	if err := check.Scored(samples, returns, o.Search.Dim()); err != nil {
		return err
	}
	if err := check.Scored(slices.Concat(o.Samples, samples), slices.Concat(o.Returns, returns), o.Search.Dim()); err != nil {
		return err
	}
	first := len(o.Returns) - min(len(o.Returns), max(0, o.Window-len(returns)))
	window := slices.Clone(o.Samples[first:])
	for _, sample := range samples {
		window = append(window, slices.Clone(sample))
	}
	scores := slices.Concat(o.Returns[first:], returns)
	next, err := Update(o.Search, window, scores, o.limits())
	if err != nil {
		return err
	}
	moved := white.Samples(o.Search, [][]float64{next.Mean})[0]
	o.Travel = min(floats.Dot(moved, moved)/(2*o.Limits.KL), 1)
	o.Search, o.Samples, o.Returns = next, window, scores
	return nil
}

// limits returns those of the next update, which are within o.Limits.
func (o *Optimizer) limits() Limits {
	limits := o.Limits
	if o.Adaptive && gaussian.Finite(limits.EntropyStep) {
		limits.EntropyStep *= (1 - o.Travel) * (1 - o.Travel)
	}
	return limits
}

// Update makes one step from old, given scored samples from around it. Equal
// returns give old back.
func Update(old gaussian.Normal, samples [][]float64, returns []float64, limits Limits) (gaussian.Normal, error) {
	d := old.Dim()
	if err := check.Scored(samples, returns, d); err != nil {
		return gaussian.Normal{}, err
	}
	model, err := quadratic.Fit(white.Samples(old, samples), normalise(returns), nil)
	if err != nil {
		return gaussian.Normal{}, err
	}
	step, _, err := Maximise(white.Standard(d), model, limits)
	if err != nil {
		return gaussian.Normal{}, err
	}
	return white.Restore(old, step)
}

// normalise scales the returns by a power of two, which is exact, so that their
// squares neither overflow nor vanish.
func normalise(returns []float64) []float64 {
	_, exponent := math.Frexp(floats.Norm(returns, math.Inf(1)))
	scaled := make([]float64, len(returns))
	for i, value := range returns {
		scaled[i] = math.Ldexp(value, -exponent)
	}
	return scaled
}
