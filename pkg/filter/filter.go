// Package filter keeps continuous actions within convex limits that a user
// declares, by moving one that breaks them towards a safe anchor.
//
// It is the projection of package interpolate, with each limit measured in
// units of its room at the anchor, so that how a limit was scaled does not
// matter. An action stops on a flat boundary, and may stop short of a curved one.
package filter

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/policy/interpolate"
)

// Version is that of the limits' format.
const Version = 1

// MaxLimits is the number of linear limits, and of balls, that a filter takes.
const MaxLimits = 1000

// The limits and results are those of the server's route, so package api describes them.
type (
	Limits = api.Limits
	Linear = api.Linear
	Ball   = api.Ball
	Vector = api.Vector
	Result = api.FilterResult
)

// A Filter never changes, so goroutines may share it.
type Filter struct {
	anchor     []float64
	projection *interpolate.Projection
}

// New checks the limits, which must not change afterwards.
func New(limits Limits) (*Filter, error) {
	size := len(limits.Anchor)
	switch {
	case limits.Version != 0 && limits.Version != Version:
		return nil, fmt.Errorf("the limits have format version %d, and this program reads version %d", limits.Version, Version)
	case size == 0 || size > episode.MaxWidth:
		return nil, fmt.Errorf("anchor needs from 1 to %d values: give a safe action that is strictly within every limit", episode.MaxWidth)
	case len(limits.Linear) > MaxLimits || len(limits.Balls) > MaxLimits:
		return nil, fmt.Errorf("there may be at most %d linear limits, and as many balls", MaxLimits)
	}
	b := builder{anchor: limits.Anchor}
	b.addBounds("low", limits.Low, -1)
	b.addBounds("high", limits.High, 1)
	for i, limit := range limits.Linear {
		if limit.AtMost == nil {
			return nil, fmt.Errorf("linear[%d] has no at_most", i)
		}
		b.add(fmt.Sprintf("linear[%d]", i), len(limit.Weights), interpolate.HalfSpace{Normal: limit.Weights, Offset: *limit.AtMost})
	}
	for i, limit := range limits.Balls {
		b.add(fmt.Sprintf("balls[%d]", i), len(limit.Center), interpolate.Ball{Center: limit.Center, Radius: limit.Radius})
	}
	if b.err != nil {
		return nil, b.err
	}
	if len(b.limits) == 0 {
		return nil, errors.New("there are no limits: give low, high, linear or balls")
	}
	projection, err := interpolate.New(b.limits, limits.Anchor)
	return &Filter{limits.Anchor, projection}, err
}

// Apply returns the action if it is feasible, and otherwise a feasible point on the way from it to the anchor.
func (f *Filter) Apply(action []float64) (Result, error) {
	if len(action) != len(f.anchor) {
		return Result{}, fmt.Errorf("the action has %d values, and the anchor %d", len(action), len(f.anchor))
	}
	projected, err := f.projection.Project(action)
	if err != nil {
		return Result{}, errors.New("the action holds NaN or infinity, or is too large to measure")
	}
	return Result{Action: projected.Point, Kept: projected.Eta}, nil
}

// Apply32 is Apply for float32 values. The result is still feasible after its rounding.
func (f *Filter) Apply32(action []float32) ([]float32, error) {
	point, rounded := make([]float64, len(action)), slices.Clone(action)
	// Rounding can leave the exact point just outside, so retreat a little, and further if that is not enough.
	for retreat := 1e-7; retreat < 1; retreat *= 16 {
		for i, value := range rounded {
			point[i] = float64(value)
		}
		result, err := f.Apply(point)
		if err != nil || slices.Equal(result.Action, point) {
			return rounded, err
		}
		for i, value := range result.Action {
			rounded[i] = float32(value + retreat*(f.anchor[i]-value))
		}
	}
	return nil, errors.New("the anchor has too little room to stay feasible in float32")
}

// A builder gathers limits until the first fault.
type builder struct {
	anchor []float64
	limits interpolate.Max
	err    error
}

func (b *builder) addBounds(name string, bounds []*float64, sign float64) {
	for i, at := range bounds {
		if at != nil && !math.IsInf(*at, int(sign)) {
			b.add(fmt.Sprintf("%s[%d]", name, i), len(bounds), bound{i, sign, *at})
		}
	}
}

func (b *builder) add(name string, size int, limit interpolate.Constraint) {
	if b.err != nil {
		return
	}
	if size != len(b.anchor) {
		b.err = fmt.Errorf("%s is for actions of %d values, but the anchor has %d", name, size, len(b.anchor))
	} else if room := -limit.Value(b.anchor); room > 0 && room <= math.MaxFloat64 {
		b.limits = append(b.limits, relative{limit, room})
	} else {
		b.err = fmt.Errorf("the anchor is not strictly within %s: choose a safe action with some room on every side", name)
	}
}

// A bound holds one value of an action below a number or, with a sign of -1, above it.
type bound struct {
	index    int
	sign, at float64
}

func (b bound) Value(x []float64) float64 { return b.sign * (x[b.index] - b.at) }

func (b bound) Gradient(dst, _ []float64) {
	clear(dst)
	dst[b.index] = b.sign
}

// relative is a limit in units of its room at the anchor.
type relative struct {
	limit interpolate.Constraint
	room  float64
}

func (r relative) Value(x []float64) float64 { return r.limit.Value(x) / r.room }

func (r relative) Gradient(dst, x []float64) {
	r.limit.Gradient(dst, x)
	floats.Scale(1/r.room, dst)
}
