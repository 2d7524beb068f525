package tune

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/brink-rl/brink/pkg/policy/gaussian"
	"github.com/brink-rl/brink/pkg/policy/more"
	"github.com/brink-rl/brink/pkg/policy/reps"
)

// The limits on a search's size. An update costs the sixth power of the
// dimensions in MORE, and the third in REPS.
const (
	maxDimensionsMORE = 64
	maxDimensionsREPS = 500
	maxPopulation     = 20_000
)

// Settings decide which points a search tries. Zero for KL, EntropyStep or
// Population means the method's default. Each is named in JSON after its flag.
type Settings struct {
	Method      string    `json:"method"` // "more" or "reps"
	Dimensions  int       `json:"dimensions"`
	Mean        []float64 `json:"mean"`   // one number for all dimensions, or one for each
	Spread      []float64 `json:"spread"` // standard deviations, likewise
	Seed        uint64    `json:"seed"`
	Minimize    bool      `json:"minimize"`
	KL          float64   `json:"kl"`
	EntropyStep float64   `json:"entropy_step"`
	Population  int       `json:"population"`
}

// resolve checks the settings, and returns them with every default spelt out.
func (s Settings) resolve() (Settings, error) {
	// A steady entropy step above 0.3, as REPS has, narrows the search faster than
	// a KL limit of 0.5 lets it follow a curved valley. MORE's adapts.
	d := s.Dimensions
	switch {
	case s.Method != "more" && s.Method != "reps":
		return s, fmt.Errorf("--method is %q; it must be more or reps", s.Method)
	case d < 1 || d > maxDimensionsREPS:
		return s, fmt.Errorf("--dimensions must say how many numbers the command takes, from 1 to %d", maxDimensionsREPS)
	case s.Method == "reps":
		s.Population = cmp.Or(s.Population, 15*d)
		s.EntropyStep = cmp.Or(s.EntropyStep, min(max(0.1, float64(d)/40), 0.3))
	case d > maxDimensionsMORE:
		return s, fmt.Errorf("MORE fits a full quadratic, which is too slow beyond %d dimensions. Use --method reps", maxDimensionsMORE)
	default:
		s.Population = cmp.Or(s.Population, max(4, d, (d+1)*(d+2)/16))
		s.EntropyStep = cmp.Or(s.EntropyStep, float64(d)/10)
	}
	s.KL = cmp.Or(s.KL, 0.5)

	var err error
	if s.Mean, err = spreadOver(d, "--mean", s.Mean); err != nil {
		return s, err
	}
	if s.Spread, err = spreadOver(d, "--spread", s.Spread); err != nil {
		return s, err
	}
	switch {
	case slices.Min(s.Spread) <= 0:
		return s, errors.New("--spread must be positive")
	case s.Population < 2 || s.Population > maxPopulation:
		return s, fmt.Errorf("--population must be from 2 to %d", maxPopulation)
	case s.KL < 0 || s.EntropyStep < 0 || !gaussian.Finite(s.KL, s.EntropyStep):
		return s, errors.New("--kl and --entropy-step must be positive and finite")
	}
	for i, mean := range s.Mean {
		if unresolved(mean, s.Spread[i]) {
			return s, fmt.Errorf("--spread %v is too small to change a --mean of %v", s.Spread[i], mean)
		}
	}
	return s, nil
}

func spreadOver(d int, flag string, values []float64) ([]float64, error) {
	switch {
	case !gaussian.Finite(values...):
		return nil, fmt.Errorf("%s must be finite", flag)
	case len(values) == 1:
		return slices.Repeat(values, d), nil
	case len(values) != d:
		return nil, fmt.Errorf("%s has %d numbers; give one, or one for each of the %d dimensions", flag, len(values), d)
	}
	return values, nil
}

// unresolved reports whether a deviation is lost in the rounding of its mean.
func unresolved(mean, deviation float64) bool { return deviation < 1e-15*math.Abs(mean) }

// An optimizer is MORE or REPS.
type optimizer interface {
	Distribution() gaussian.Normal
	Ask(*rand.Rand) [][]float64
	Tell(samples [][]float64, returns []float64) error
}

// newOptimizer returns the optimiser that resolved settings start with.
func (s Settings) newOptimizer() (optimizer, error) {
	cov, err := gaussian.Diagonal(s.Spread)
	if err != nil {
		return nil, err
	}
	start := gaussian.Normal{Mean: slices.Clone(s.Mean), Cov: cov}
	limits := more.Limits{KL: s.KL, EntropyStep: s.EntropyStep}
	if s.Method == "reps" {
		return &reps.Optimizer{Search: start, Limits: limits, Population: s.Population}, nil
	}
	o := more.New(start)
	o.Limits, o.Population, o.Adaptive = limits, s.Population, true
	return o, nil
}
