// Package interpolate makes any point obey a convex constraint by moving it
// towards an anchor that obeys it strictly, as in "Convex Optimization with an
// Interpolation-based Projection and its Application to Deep Learning" (Akrour,
// Atamna and Peters).
//
// The result is feasible, but in general neither the nearest feasible point nor
// on the boundary. In exchange it needs no solver, and has a gradient in closed
// form, so it can be a model's last layer or be descended through.
package interpolate

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/brink-rl/brink/pkg/policy/gaussian"
)

// ErrAnchor is returned for an anchor that is not strictly feasible.
var ErrAnchor = errors.New("the anchor must be strictly inside the constraint")

// ErrNotFinite is returned when a point, or the constraint there, is not a finite number.
var ErrNotFinite = errors.New("the point or the constraint's value is not finite")

// A Projection maps points into a constraint. It never changes, so goroutines may share it.
type Projection struct {
	constraint Max
	anchor     []float64
	depth      float64 // the constraint's value at the anchor; negative
}

// New returns the projection towards a copy of anchor. An anchor near the
// boundary makes descent slow. Equalities have no interior: reparameterise them away.
func New(constraint Constraint, anchor []float64) (*Projection, error) {
	if len(anchor) == 0 || !gaussian.Finite(anchor...) {
		return nil, ErrNotFinite
	}
	if err := validate(constraint, len(anchor)); err != nil {
		return nil, err
	}
	depth := constraint.Value(anchor)
	if !(depth < 0) {
		return nil, fmt.Errorf("%w: the constraint's value there is %v, and must be negative", ErrAnchor, depth)
	}
	all, ok := constraint.(Max)
	if !ok {
		all = Max{constraint}
	}
	return &Projection{all, slices.Clone(anchor), depth}, nil
}

// A Result is a projected point. It refers to the input, which must not change
// before Backward.
type Result struct {
	Point []float64 // anchor + Eta*(input-anchor); the constraint's value here is at most 0
	Eta   float64   // in [0, 1]; 1 for an input that was feasible

	projection *Projection
	input      []float64
	violated   Constraint // the one that input violates most, or nil
}

// Project returns a feasible point: a copy of x, if that is feasible.
func (p *Projection) Project(x []float64) (Result, error) {
	if len(x) != len(p.anchor) {
		return Result{}, fmt.Errorf("the point has %d coordinates and the anchor %d", len(x), len(p.anchor))
	}
	r := Result{Point: slices.Clone(x), Eta: 1, projection: p, input: x}
	active, h := p.constraint.active(x)
	if !gaussian.Finite(x...) || !(h < math.Inf(1)) {
		return Result{}, ErrNotFinite
	}
	if h <= 0 {
		return r, nil
	}

	// Rounding can leave the exact formula just outside, so retreat by a few
	// units in the last place, and further only if that is not enough.
	r.violated = active
	eta := p.depth / (p.depth - h)
	for retreat := 0x1p-48; retreat < 1; retreat *= 16 {
		r.Eta = eta * (1 - retreat)
		for i, anchor := range p.anchor {
			r.Point[i] = anchor + r.Eta*(x[i]-anchor)
		}
		if p.constraint.Value(r.Point) <= 0 {
			return r, nil
		}
	}
	r.Eta = 0
	copy(r.Point, p.anchor)
	return r, nil
}

// Backward turns an objective's gradient y at Point into its gradient at the
// input. It writes to dst, which must not be y, or to a new slice if dst is nil.
func (r Result) Backward(dst, y []float64) []float64 {
	if dst == nil {
		dst = make([]float64, len(y))
	}
	if r.violated == nil {
		copy(dst, y)
		return dst
	}
	p := r.projection
	along := 0.0
	for i, anchor := range p.anchor {
		along += y[i] * (r.Point[i] - anchor)
	}
	r.violated.Gradient(dst, r.input)
	along /= p.depth
	for i := range dst {
		dst[i] = r.Eta * (y[i] + along*dst[i])
	}
	return dst
}
