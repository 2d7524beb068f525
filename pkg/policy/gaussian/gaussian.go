// Package gaussian holds the multivariate normal distribution that the policy
// methods share, with the two quantities that they limit: entropy and the KL
// divergence from an older distribution.
//
// KL always means KL(p||q), for the new distribution p and the old one q, in
// nats. It splits into a part for the mean and a part for the covariance, which
// the methods budget separately.
package gaussian

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"
)

// A Normal is a Gaussian distribution. Its methods never change Mean.
type Normal struct {
	Mean []float64  `json:"mean"`
	Cov  Covariance `json:"cholesky"`
}

// New returns the Gaussian with a copy of mean, and checks that it is finite
// and as long as cov is wide.
func New(mean []float64, cov Covariance) (Normal, error) {
	switch {
	case cov.Dim() == 0:
		return Normal{}, ErrCovariance
	case len(mean) != cov.Dim():
		return Normal{}, fmt.Errorf("the mean has %d dimensions and the covariance %d", len(mean), cov.Dim())
	case !Finite(mean...):
		return Normal{}, errors.New("the mean is not finite")
	}
	return Normal{slices.Clone(mean), cov}, nil
}

// Isotropic returns the Gaussian with the same standard deviation in every direction.
func Isotropic(mean []float64, deviation float64) (Normal, error) {
	cov, err := Diagonal(slices.Repeat([]float64{deviation}, len(mean)))
	if err != nil {
		return Normal{}, err
	}
	return New(mean, cov)
}

// Dim returns the number of variables.
func (p Normal) Dim() int { return len(p.Mean) }

// Entropy returns the differential entropy in nats.
func (p Normal) Entropy() float64 { return p.Cov.Entropy() }

// KL returns KL(p||q).
func (p Normal) KL(q Normal) float64 {
	return q.Cov.MeanKL(p.Mean, q.Mean) + p.Cov.KL(q.Cov)
}

// LogProb returns the logarithm of the density at x.
func (p Normal) LogProb(x []float64) float64 {
	return 0.5*float64(p.Dim()) - p.Entropy() - p.Cov.MeanKL(x, p.Mean)
}

// Sample draws a point into dst, or into a new slice if dst is nil, and returns
// it. dst must not be p.Mean.
func (p Normal) Sample(dst []float64, rng *rand.Rand) []float64 {
	if dst == nil {
		dst = make([]float64, p.Dim())
	}
	for i := range dst {
		dst[i] = rng.NormFloat64()
	}
	p.Cov.Color(dst)
	floats.Add(dst, p.Mean)
	return dst
}

// UnmarshalJSON reads {"mean": [...], "cholesky": [[...], ...]} with the checks of New.
func (p *Normal) UnmarshalJSON(data []byte) error {
	type fields Normal
	var read fields
	if err := json.Unmarshal(data, &read); err != nil {
		return err
	}
	var err error
	*p, err = New(read.Mean, read.Cov)
	return err
}

// Finite reports whether no value is NaN or infinite.
func Finite(values ...float64) bool {
	for _, value := range values {
		if math.IsNaN(value) || math.IsInf(value, 0) {
			return false
		}
	}
	return true
}
