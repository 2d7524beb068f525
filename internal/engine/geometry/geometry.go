// Package geometry says where a logged state lies among a graph's points, and how
// near two points must be to merge. It fits both to a sample of the log that no
// one faulty episode can sway, and gives the same bits on every CPU.
package geometry

import (
	"errors"
	"math"
	"slices"

	"github.com/brink-rl/brink/internal/engine/stategraph"
	"github.com/brink-rl/brink/internal/kernel/rowwise"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/spec"
)

// A state with more than Widest features is reduced to so many Components, unless the settings ask for the exact graph.
const (
	Widest     = 64
	Components = rowwise.Lanes
)

// Never is the ValidBelow of a geometry that stays as it is.
const Never = math.MaxInt64

// A Geometry maps states, with their derived features, to points. It is stored as JSON.
type Geometry struct {
	Scale stategraph.Scale `json:"scale"`
	// Axes has a row for each feature, and orthonormal or zero columns. Without it a point is a scaled state.
	Axes [][Components]float32 `json:"axes,omitempty"`
	// Usual is far wider than the values of all ordinary episodes. It may be absent.
	Usual *Bounds `json:"usual,omitempty"`

	Epsilon float64 `json:"epsilon"`
	// ValidBelow is the number of states at which the log may have another sample.
	ValidBelow int64 `json:"valid_below"`
}

// Fit returns the geometry of a log, and the root of the total variance of its sample's points.
func Fit(settings spec.Settings, sampler *Sampler) (g Geometry, radius float64) {
	whole, validBelow := sampler.sample()
	width := sampler.width
	g = Geometry{Epsilon: settings.Epsilon.Value, ValidBelow: validBelow}
	if IsDeclared(settings) {
		g.ValidBelow = Never
	}
	sound, usual := whole.sound(width)
	g.Scale, g.Usual = fitScale(settings, whole, sound, width), usual
	if settings.Epsilon.Fixed || len(sound) == 0 {
		return g, 0
	}
	isDiscrete := sound.isDiscrete() || whole.isDiscrete() && whole.isWhole()
	if width > Widest && settings.Scale != spec.MinMax && !isDiscrete {
		g.Axes = principalAxes(sound, g.Scale)
	}
	points := make([]float32, 0, len(sound)*g.Width())
	for state := range sound.states {
		points = g.Append(points, state)
	}
	if !isDiscrete {
		g.Epsilon = stategraph.AutoEpsilon(points, g.Width())
	}
	return g, stategraph.Radius(points, g.Width())
}

// IsDeclared reports whether the settings leave nothing to fit, so that Fit needs no sample.
func IsDeclared(settings spec.Settings) bool { return settings.Range != nil && settings.Epsilon.Fixed }

func fitScale(settings spec.Settings, whole, sound sample, width int) stategraph.Scale {
	switch {
	case settings.Range != nil:
		return stategraph.Range(*settings.Range).Scale()
	case len(whole) == 0:
		return stategraph.Scale{Offset: make([]float64, width), Span: slices.Repeat([]float64{1}, width)}
	case settings.Scale == spec.MinMax:
		var bounds stategraph.Range
		for state := range whole.states {
			bounds.Include(state, width)
		}
		return bounds.Scale()
	}
	return stategraph.StandardOf(sound.states, width)
}

// Check returns an error unless a stored geometry suits states of the given width.
func (g *Geometry) Check(features int) error {
	fits := len(g.Scale.Offset) == features && len(g.Scale.Span) == features && (g.Axes == nil || len(g.Axes) == features)
	if !fits || g.Usual != nil && (len(g.Usual.Low) != features || len(g.Usual.High) != features) {
		return errors.New("the scale does not fit the features")
	}
	return nil
}

// Width returns the number of values in a point.
func (g *Geometry) Width() int {
	if g.Axes != nil {
		return Components
	}
	return len(g.Scale.Span)
}

// Append appends the point of each row of states.
func (g *Geometry) Append(points, states []float32) []float32 {
	if g.Axes == nil {
		return g.Scale.Append(points, states)
	}
	var buffer [episode.MaxWidth]float32
	for state := range slices.Chunk(states, len(g.Axes)) {
		var point [Components]float32
		scaled := g.Scale.Append(buffer[:0], state)
		rowwise.Combine(&point, scaled, g.Axes)
		if overflowed := rowwise.FirstNotFinite(point[:]) >= 0; overflowed {
			const largest = 1e30
			for i, z := range scaled {
				scaled[i] = min(max(z, -largest), largest)
			}
			rowwise.Combine(&point, scaled, g.Axes)
		}
		points = append(points, point[:]...)
	}
	return points
}

// Value returns a feature, in its own units, of the state that a point stands
// for. With Axes it is an estimate, which lacks what the components leave out.
func (g *Geometry) Value(point []float32, feature int) float64 {
	if g.Axes == nil {
		return g.Scale.Raw(feature, float64(point[feature]))
	}
	return g.Scale.Raw(feature, along(&g.Axes[feature], point))
}

// State returns every Value of a point.
func (g *Geometry) State(point []float32) []float32 {
	state := make([]float32, len(g.Scale.Span))
	for i := range state {
		state[i] = float32(min(max(g.Value(point, i), -math.MaxFloat32), math.MaxFloat32))
	}
	return state
}

// Direction turns a direction among points into one with a value for each scaled feature.
func (g *Geometry) Direction(amongPoints []float64) []float64 {
	if g.Axes == nil {
		return amongPoints
	}
	direction := make([]float64, len(g.Axes))
	for i := range direction {
		direction[i] = along(&g.Axes[i], amongPoints)
	}
	return direction
}

func along[T float32 | float64](loadings *[Components]float32, values []T) (sum float64) {
	for i, v := range values {
		sum += float64(float64(loadings[i]) * float64(v))
	}
	return sum
}
