package project

import (
	"fmt"
	"math"

	"gonum.org/v1/gonum/mat"

	"github.com/brink-rl/brink/pkg/policy/gaussian"
)

// A Gaussian is a Gaussian policy seen on a batch of states: a row of Means for
// each state, and one covariance for all.
type Gaussian struct {
	Means *mat.Dense
	Cov   gaussian.Covariance
}

// KL returns KL(p||q), averaged over the batch.
func (p Gaussian) KL(q Gaussian) float64 {
	return q.MeanKL(p.Means) + p.Cov.KL(q.Cov)
}

// MeanKL returns the part of the average KL from q that moving to these means costs.
func (q Gaussian) MeanKL(means *mat.Dense) float64 {
	cost, _ := q.meanKL(means, q.Cov.Inverse())
	return cost
}

// meanKL also returns the cost's gradient with respect to the means.
func (q Gaussian) meanKL(means *mat.Dense, precision *mat.SymDense) (float64, *mat.Dense) {
	shift := difference(means, q.Means)
	states, _ := shift.Dims()
	var slope mat.Dense
	slope.Mul(shift, precision)
	slope.Scale(1/float64(states), &slope)
	return 0.5 * dot(shift, &slope), &slope
}

// A GaussianStep is a projected Gaussian policy, with what Backward needs. It
// refers to the matrices that it was made from, which must not change meanwhile.
type GaussianStep struct {
	Gaussian
	// CovEta is the share of the proposed covariance in the result, after its
	// entropy projection; the rest is the old covariance. It is in [0, 1].
	CovEta float64
	// MeanEta is the share of the proposed means in the result; the rest is the
	// anchor. Where means are linear in weights, blend the weights by it.
	MeanEta float64

	old                    Gaussian
	precision              *mat.SymDense // of the old policy
	proposed, anchor       *mat.Dense
	proposedKL, anchorKL   float64    // the mean terms
	proposedDir, anchorDir *mat.Dense // their gradients
	widened                Widened
	covMoved, meansMoved   bool
}

// KL projects a proposed Gaussian policy into the limits around old.
//
// anchor holds means that are within the KL limit of old's, and that the
// proposal's features can express. While the features are unchanged, pass
// old.Means. If the anchor is too far, the error is ErrAnchor: go back to
// features that have a feasible anchor, or keep the old policy.
func KL(proposal, old Gaussian, anchor *mat.Dense, limits Limits) (*GaussianStep, error) {
	if err := sameShape(old.Means, proposal.Means, anchor); err != nil {
		return nil, err
	}
	if _, d := old.Means.Dims(); old.Cov.Dim() != d || proposal.Cov.Dim() != d {
		return nil, fmt.Errorf("the means have %d dimensions and the covariances %d and %d", d, proposal.Cov.Dim(), old.Cov.Dim())
	}
	if err := limits.check(old.Cov.Entropy()); err != nil {
		return nil, err
	}
	s := &GaussianStep{CovEta: 1, MeanEta: 1, old: old, precision: old.Cov.Inverse(), proposed: proposal.Means, anchor: anchor}
	s.proposedKL, s.proposedDir = old.meanKL(proposal.Means, s.precision)
	s.anchorKL, s.anchorDir = old.meanKL(anchor, s.precision)
	s.widened = Entropy(proposal.Cov, limits.Entropy)
	s.Cov = s.widened.Cov
	if !gaussian.Finite(s.proposedKL, s.anchorKL, s.Cov.KL(old.Cov)) {
		return nil, ErrNotFinite
	}
	if s.anchorKL > limits.KL+roundoff {
		return nil, ErrAnchor
	}
	if err := s.blendCovariance(limits.KL); err != nil {
		return nil, err
	}
	s.blendMeans(limits.KL)
	return s, nil
}

// blendCovariance moves towards the old covariance until the means can do the
// rest. The exact amount has no closed form, but the KL is convex in the
// covariance, so it shrinks at least in proportion. Entropy is concave, so the
// floor still holds.
func (s *GaussianStep) blendCovariance(limit float64) error {
	total := s.proposedKL + s.Cov.KL(s.old.Cov)
	least := min(s.proposedKL, s.anchorKL)
	if total <= max(limit, least) {
		return nil
	}
	s.covMoved = true
	s.CovEta = max(0, limit-least) / (total - least)
	blend := Blend(s.CovEta, s.Cov.Matrix(), s.old.Cov.Matrix())
	var err error
	s.Cov, err = gaussian.NewCovariance(mat.NewSymDense(s.Cov.Dim(), blend.RawMatrix().Data))
	return err
}

// blendMeans moves towards the anchor until the KL, which is a*eta² + 2b*eta + c
// above the limit, equals it.
func (s *GaussianStep) blendMeans(limit float64) {
	spent := s.Cov.KL(s.old.Cov)
	if s.proposedKL > s.anchorKL && s.proposedKL+spent > limit+1e-12 {
		s.meansMoved = true
		towards := difference(s.proposed, s.anchor)
		a := 0.5 * dot(towards, difference(s.proposedDir, s.anchorDir))
		b := 0.5 * dot(towards, s.anchorDir)
		c := min(0, s.anchorKL+spent-limit)
		root := math.Sqrt(max(0, b*b-a*c))
		if b > 0 { // this form of the root does not cancel
			s.MeanEta = min(1, -c/(b+root))
		} else {
			s.MeanEta = min(1, (root-b)/a)
		}
	}
	s.Means = Blend(s.MeanEta, s.proposed, s.anchor)
}

// A GaussianGradient holds an objective's gradients with respect to the
// proposed means, the anchor, and the proposed covariance matrix.
type GaussianGradient struct {
	Means, Anchor, Cov *mat.Dense
}

// Backward takes an objective's gradients with respect to the projected means
// and covariance matrix back through the projection, both etas included.
func (s *GaussianStep) Backward(dMeans, dCov mat.Matrix) GaussianGradient {
	means, cov := mat.DenseCopyOf(dMeans), mat.DenseCopyOf(dCov)
	if s.meansMoved {
		// MeanEta keeps the KL on its limit, so whatever adds to the KL is paid
		// for at a price: the objective lost for each nat taken back.
		towards := difference(s.proposed, s.anchor)
		slope := Blend(s.MeanEta, s.proposedDir, s.anchorDir)
		if rate := dot(slope, towards); rate > 0 {
			price := dot(means, towards) / rate
			addScaled(means, -price, slope)
			addScaled(cov, -price, s.covSlope(s.Cov))
		}
	}
	g := GaussianGradient{Means: &mat.Dense{}, Anchor: &mat.Dense{}}
	g.Means.Scale(s.MeanEta, means)
	g.Anchor.Scale(1-s.MeanEta, means)
	if s.covMoved {
		least, leastDir, leastGradient := s.anchorKL, s.anchorDir, g.Anchor
		if s.proposedKL < s.anchorKL {
			least, leastDir, leastGradient = s.proposedKL, s.proposedDir, g.Means
		}
		wide := s.widened.Cov
		price := dot(cov, difference(wide.Matrix(), s.old.Cov.Matrix())) / (s.proposedKL + wide.KL(s.old.Cov) - least)
		cov.Scale(s.CovEta, cov)
		addScaled(cov, -price*s.CovEta, s.covSlope(wide))
		addScaled(g.Means, -price*s.CovEta, s.proposedDir)
		addScaled(leastGradient, -price*(1-s.CovEta), leastDir)
	}
	g.Cov = s.widened.Backward(cov)
	return g
}

// covSlope returns the gradient of the KL with respect to the covariance matrix.
func (s *GaussianStep) covSlope(cov gaussian.Covariance) *mat.Dense {
	slope := difference(s.precision, cov.Inverse())
	slope.Scale(0.5, slope)
	return slope
}

// Normal projects a distribution that depends on no state into the limits around old.
func Normal(proposal, old gaussian.Normal, limits Limits) (gaussian.Normal, error) {
	if proposal.Dim() == 0 || old.Dim() == 0 {
		return gaussian.Normal{}, gaussian.ErrCovariance
	}
	batch := func(p gaussian.Normal) Gaussian { return Gaussian{mat.NewDense(1, p.Dim(), p.Mean), p.Cov} }
	step, err := KL(batch(proposal), batch(old), batch(old).Means, limits)
	if err != nil {
		return gaussian.Normal{}, err
	}
	return gaussian.Normal{Mean: step.Means.RawRowView(0), Cov: step.Cov}, nil
}
