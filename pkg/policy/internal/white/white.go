// Package white moves between a Gaussian's own coordinates and those in which
// it is N(0, I). An update made there stays accurate however narrow or ill
// conditioned the Gaussian has become.
package white

import (
	"math/rand/v2"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/brink-rl/brink/pkg/policy/gaussian"
)

// Standard returns N(0, I) in d > 0 dimensions.
func Standard(d int) gaussian.Normal {
	standard, _ := gaussian.Isotropic(make([]float64, d), 1) // It fails only for d = 0.
	return standard
}

// Draw returns n samples of p.
func Draw(p gaussian.Normal, n int, rng *rand.Rand) [][]float64 {
	samples := make([][]float64, n)
	for i := range samples {
		samples[i] = p.Sample(nil, rng)
	}
	return samples
}

// Samples returns whitened copies of the samples.
func Samples(old gaussian.Normal, samples [][]float64) [][]float64 {
	whitened := make([][]float64, len(samples))
	for i, sample := range samples {
		whitened[i] = floats.SubTo(make([]float64, len(sample)), sample, old.Mean)
		old.Cov.Whiten(whitened[i])
	}
	return whitened
}

// Restore maps a Gaussian back from the coordinates that whiten old.
func Restore(old, whitened gaussian.Normal) (gaussian.Normal, error) {
	cov, err := RestoreCov(old.Cov, whitened.Cov)
	if err != nil {
		return gaussian.Normal{}, err
	}
	mean := append([]float64(nil), whitened.Mean...)
	old.Cov.Color(mean)
	floats.Add(mean, old.Mean)
	return gaussian.New(mean, cov)
}

// RestoreCov maps a covariance back, by multiplying the two Cholesky factors.
func RestoreCov(old, whitened gaussian.Covariance) (gaussian.Covariance, error) {
	var factor mat.Dense
	factor.Mul(old.Factor(), whitened.Factor())
	return gaussian.FromFactor(&factor)
}
