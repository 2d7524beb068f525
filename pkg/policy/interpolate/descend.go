package interpolate

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/brink-rl/brink/pkg/policy/gaussian"
)

// An Objective returns its value at x, and overwrites gradient with its gradient there.
type Objective func(gradient, x []float64) float64

// A Schedule is the length and the step size of a descent.
type Schedule struct {
	Steps int
	Size  float64
	// Plain leaves out the factor 1/Eta, which otherwise keeps the steps from
	// shrinking outside the constraint, and which LinearSchedule's bound needs.
	Plain bool
}

// LinearSchedule returns the schedule for minimising c'x, and the most by which
// the objective at the descent's Average can then exceed the optimum. slope is
// |c|, radius is at least the distance from the anchor to the optimum, and
// lipschitz is the constraint's Lipschitz constant. A nonlinear objective has no such bound.
func (p *Projection) LinearSchedule(steps int, slope, radius, lipschitz float64) (schedule Schedule, gap float64) {
	steepness := slope * (1 + radius*lipschitz/-p.depth)
	root := math.Sqrt(float64(steps))
	return Schedule{Steps: steps, Size: radius / (steepness * root)}, radius * steepness / root
}

// A Descent holds two feasible answers. The last iterate is not among them,
// because constant steps oscillate across the boundary.
type Descent struct {
	Best    []float64 // the projected iterate of lowest value
	Value   float64   // the objective at Best
	Average []float64 // the mean of the projected iterates
}

// Descend minimises f within the constraint, by gradient descent from the
// anchor on f composed with the projection. The iterate itself is never
// projected: doing that can stall short of the optimum.
func (p *Projection) Descend(f Objective, schedule Schedule) (Descent, error) {
	if schedule.Steps < 1 || !(schedule.Size > 0) {
		return Descent{}, errors.New("the number of steps and their size must be positive")
	}
	x := slices.Clone(p.anchor)
	outer, inner := make([]float64, len(x)), make([]float64, len(x))
	descent := Descent{Value: math.Inf(1), Average: make([]float64, len(x))}
	for step := range schedule.Steps {
		projected, err := p.Project(x)
		if err != nil {
			return Descent{}, fmt.Errorf("step %d: %w; try smaller steps", step, err)
		}
		value := f(outer, projected.Point)
		if !gaussian.Finite(value) {
			return Descent{}, fmt.Errorf("step %d: the objective is %v", step, value)
		}
		if value < descent.Value {
			descent.Best, descent.Value = projected.Point, value
		}
		floats.AddScaled(descent.Average, 1/float64(schedule.Steps), projected.Point)

		size := schedule.Size
		if !schedule.Plain {
			size /= projected.Eta
		}
		floats.AddScaled(x, -size, projected.Backward(inner, outer))
	}
	return descent, nil
}
