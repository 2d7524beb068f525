package trained

import (
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
)

// MaxSize is the most numbers that an observation, or a policy's output, may have.
const MaxSize = 4096

// An Environment says what a policy sees and does.
type Environment struct {
	Name        string      `json:"name,omitempty"`
	Observation Observation `json:"observation"`
	Action      Action      `json:"action"`
}

// An Observation is a vector of Size numbers.
type Observation struct {
	Size  int      `json:"size"`
	Names []string `json:"names,omitempty"`
}

// The types of action.
const (
	Box      = "box"
	Discrete = "discrete"
)

// An Action is a vector within bounds, or one of N integers counted from Start.
type Action struct {
	Type string `json:"type"`

	// Low and High have an entry for each dimension, which is nil for no bound.
	Low  []*float64 `json:"low,omitempty"`
	High []*float64 `json:"high,omitempty"`
	// Shape is that of the array which the environment makes of the vector, if any.
	Shape []int `json:"shape,omitzero"`
	// Float32 says that the environment takes the vector in single precision.
	Float32 bool `json:"float32,omitempty"`

	N     int `json:"n,omitempty"`
	Start int `json:"start,omitempty"`
}

// Check reports whether the description is complete and consistent.
func (e Environment) Check() error {
	if size := e.Observation.Size; size < 1 || size > MaxSize {
		return fmt.Errorf("the observation's size is %d; it must be from 1 to %d", size, MaxSize)
	}
	if names := len(e.Observation.Names); names != 0 && names != e.Observation.Size {
		return fmt.Errorf("the observation has %d numbers but %d names", e.Observation.Size, names)
	}
	return e.Action.check()
}

func (a Action) check() error {
	if a.Type != Box && a.Type != Discrete {
		return fmt.Errorf("the action's type is %.40q; it must be %q or %q", a.Type, Box, Discrete)
	}
	if a.Outputs() < 1 || a.Outputs() > MaxSize {
		return fmt.Errorf(`the action has %d dimensions or choices; "low" and "high", or "n", must give from 1 to %d`, a.Outputs(), MaxSize)
	}
	if len(a.High) != len(a.Low) {
		return fmt.Errorf("the action has %d lower bounds and %d upper ones", len(a.Low), len(a.High))
	}
	size := 1
	for _, length := range a.Shape {
		size *= max(0, length)
	}
	if a.Shape != nil && size != len(a.Low) {
		return fmt.Errorf("the action's shape %v does not hold its %d dimensions", a.Shape, len(a.Low))
	}
	for i := range a.Low {
		if low, high := a.bounds(i); low > high {
			return fmt.Errorf("dimension %d of the action has the lower bound %v, above its upper bound %v", i, low, high)
		}
	}
	return nil
}

// Features returns the name of each number in an observation: x0, x1 and so on
// if the environment gave none.
func (o Observation) Features() []string {
	names := slices.Clone(o.Names)
	for i := len(names); i < o.Size; i++ {
		names = append(names, fmt.Sprint("x", i))
	}
	return names
}

// Outputs returns how many numbers a policy needs to choose an action.
func (a Action) Outputs() int {
	if a.Type == Discrete {
		return a.N
	}
	return len(a.Low)
}

func (a Action) bounds(i int) (low, high float64) {
	low, high = math.Inf(-1), math.Inf(1)
	if a.Low[i] != nil {
		low = *a.Low[i]
	}
	if a.High[i] != nil {
		high = *a.High[i]
	}
	return low, high
}

// Unscale turns a policy's output into a box action's units, without clipping.
// -1 and 1 stand for a dimension's bounds, so that one noise level and one
// learning rate suit any units. With a bound missing, the output is a distance
// from the allowed value nearest to zero.
func (a Action) Unscale(output []float64) []float64 {
	action := make([]float64, len(output))
	for i, value := range output {
		if low, high := a.bounds(i); math.IsInf(high-low, 0) {
			action[i] = min(max(0, low), high) + value
		} else {
			action[i] = (low+high)/2 + (high-low)/2*value
		}
	}
	return action
}

// Decode turns a policy's output into the action that the environment takes:
// a vector within its bounds, or the number of the choice with the highest score.
func (a Action) Decode(output []float64) []float64 {
	if a.Type == Discrete {
		return []float64{float64(a.Start + floats.MaxIdx(output))}
	}
	action := a.Unscale(output)
	for i, value := range action {
		low, high := a.bounds(i)
		if action[i] = min(max(value, low), high); a.Float32 {
			action[i] = float64(float32(action[i]))
		}
	}
	return action
}
