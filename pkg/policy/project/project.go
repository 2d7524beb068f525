// Package project maps any proposed policy to one that is within a KL limit of
// an old policy and above an entropy floor.
//
// Each projection interpolates towards a policy known to be within the limits,
// by an amount that has a closed form. The result is feasible, though not always
// the nearest feasible policy, and a feasible proposal is left as it is. Because
// the maps are differentiable, an optimiser can ascend an objective of the
// projected policy with no constraint at all; each has a Backward method for that.
//
// The Gaussian projection is Algorithm 2 of "Projections for Approximate Policy
// Iteration Algorithms" (Akrour, Pajarinen, Neumann, Peters).
package project

import (
	"errors"
	"fmt"
	"math"

	"gonum.org/v1/gonum/mat"

	"github.com/brink-rl/brink/pkg/policy/gaussian"
)

// Limits bound a new policy p against an old policy q. Both are in nats and
// averaged over a batch of states.
type Limits struct {
	// KL is the most that KL(p||q) may be. It is positive.
	KL float64
	// Entropy is the least that p's entropy may be. It is at most q's entropy;
	// math.Inf(-1) sets no floor.
	Entropy float64
}

// ErrAnchor is returned when the anchor itself is beyond the KL limit.
var ErrAnchor = errors.New("the anchor is beyond the KL limit")

// ErrNotFinite is returned when a policy holds NaN or an infinity, or is so far
// from the old one that their divergence overflows.
var ErrNotFinite = errors.New("the policy is not finite")

// roundoff is how far an input may pass a limit and still count as within it.
const roundoff = 1e-10

func (l Limits) check(oldEntropy float64) error {
	if l.KL <= 0 || !gaussian.Finite(l.KL) {
		return fmt.Errorf("the KL limit is %v; it must be positive and finite", l.KL)
	}
	if math.IsNaN(l.Entropy) || l.Entropy > oldEntropy+roundoff {
		return fmt.Errorf("the entropy floor is %v; it must not exceed the old policy's entropy, %v", l.Entropy, oldEntropy)
	}
	return nil
}

// sameShape checks that every other matrix is shaped like the first.
func sameShape(first *mat.Dense, others ...*mat.Dense) error {
	rows, columns := first.Dims()
	if rows == 0 {
		return errors.New("the batch of states is empty")
	}
	for _, other := range others {
		if r, c := other.Dims(); r != rows || c != columns {
			return fmt.Errorf("a policy is %d by %d on the batch, but the old one is %d by %d", r, c, rows, columns)
		}
	}
	return nil
}

// Blend returns eta*a + (1-eta)*b in a new matrix.
func Blend(eta float64, a, b mat.Matrix) *mat.Dense {
	blend := mat.DenseCopyOf(a)
	if eta != 1 {
		blend.Scale(eta, blend)
		addScaled(blend, 1-eta, b)
	}
	return blend
}

// addScaled adds k*b to a.
func addScaled(a *mat.Dense, k float64, b mat.Matrix) {
	var scaled mat.Dense
	scaled.Scale(k, b)
	a.Add(a, &scaled)
}

// dot returns the sum of the products of matching elements.
func dot(a, b mat.Matrix) float64 {
	var product mat.Dense
	product.MulElem(a, b)
	return mat.Sum(&product)
}

func difference(a, b mat.Matrix) *mat.Dense {
	var d mat.Dense
	d.Sub(a, b)
	return &d
}
