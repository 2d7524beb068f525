package project

import (
	"math"

	"gonum.org/v1/gonum/mat"

	"github.com/brink-rl/brink/pkg/policy/gaussian"
)

// A Widened is a covariance after an entropy projection.
type Widened struct {
	Cov gaussian.Covariance
	// Scale is the factor by which the standard deviations were multiplied.
	Scale float64

	moved bool
}

// Entropy widens cov evenly, if it must, until its entropy reaches floor.
func Entropy(cov gaussian.Covariance, floor float64) Widened {
	if cov.Entropy() >= floor {
		return Widened{Cov: cov, Scale: 1}
	}
	return ExactEntropy(cov, floor)
}

// ExactEntropy widens or narrows cov evenly to the given finite entropy.
func ExactEntropy(cov gaussian.Covariance, entropy float64) Widened {
	scale := math.Exp((entropy - cov.Entropy()) / float64(cov.Dim()))
	return Widened{Cov: cov.Widen(scale), Scale: scale, moved: true}
}

// Backward turns an objective's gradient with respect to the projected
// covariance matrix into that with respect to the proposed one.
func (w Widened) Backward(incoming mat.Matrix) *mat.Dense {
	outgoing := mat.DenseCopyOf(incoming)
	if w.moved {
		addScaled(outgoing, -dot(incoming, w.Cov.Matrix())/float64(w.Cov.Dim()), w.Cov.Inverse())
		outgoing.Scale(w.Scale*w.Scale, outgoing)
	}
	return outgoing
}
