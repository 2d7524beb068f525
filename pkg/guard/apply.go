package guard

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/brink-rl/brink/pkg/episode"
)

// Apply returns the guarded action for one observation, or ErrUntried.
func (g *Guard) Apply(observation, action []float32) ([]float32, error) {
	states, actions := episode.Rows{Width: len(observation), Values: observation}, episode.Rows{Width: len(action), Values: action}
	guarded, err := g.ApplyAll(context.Background(), states, actions)
	return guarded.Values, err
}

// ApplyAll is Apply for a batch, and uses all cores.
func (g *Guard) ApplyAll(ctx context.Context, states, actions episode.Rows) (episode.Rows, error) {
	if g.shift == 0 {
		return episode.Rows{}, ErrUntried
	}
	familiar, err := g.check(ctx, states, actions)
	if err != nil {
		return episode.Rows{}, err
	}
	guarded := episode.Rows{Width: actions.Width, Values: slices.Clone(actions.Values)}
	for i := range guarded.Len() {
		if err := g.bringWithin(guarded.Row(i)); err != nil {
			return episode.Rows{}, err
		}
	}
	views := g.look(ctx, states, guarded, g.danger)
	if err := ctx.Err(); err != nil {
		return episode.Rows{}, err
	}
	for i := range views {
		switch v, action := &views[i], guarded.Row(i); {
		case !familiar[i]:
		case !g.info.Discrete:
			err = g.move(action, g.push(v))
		case v.urge(g.gate) > g.usual[(g.danger*len(gates)+g.gate)*(shiftSteps+1)+int(math.Ceil(float64(g.shift*shiftSteps-shiftSlack)))]:
			copy(action, g.model.Actions.Choices[v.safest])
		}
		if err != nil {
			return episode.Rows{}, err
		}
	}
	return guarded, nil
}

// shiftSlack keeps rounding from taking a shift to the next step.
const shiftSlack = 1e-5

// Pushes returns, for continuous actions, the change of each at a shift of 1 and
// before any bound or limit, in units of half the action's range. It needs no setting.
func (g *Guard) Pushes(ctx context.Context, states, actions episode.Rows) (episode.Rows, error) {
	familiar, err := g.check(ctx, states, actions)
	if err != nil {
		return episode.Rows{}, err
	}
	pushes := episode.Rows{Width: actions.Width, Values: make([]float32, len(actions.Values))}
	for i, v := range g.look(ctx, states, actions, g.danger) {
		if familiar[i] {
			copy(pushes.Row(i), g.push(&v))
		}
	}
	return pushes, ctx.Err()
}

// check returns whether each state is familiar, or the first fault of a batch.
func (g *Guard) check(ctx context.Context, states, actions episode.Rows) ([]bool, error) {
	switch {
	case actions.Width != len(g.info.Low):
		return nil, fmt.Errorf("an action has %d values, but the guard's have %d", actions.Width, len(g.info.Low))
	case states.Width != len(g.info.Features):
		return nil, fmt.Errorf("a state has %d values, but the guard has %d features", states.Width, len(g.info.Features))
	case states.Len() != actions.Len():
		return nil, fmt.Errorf("there are %d states and %d actions", states.Len(), actions.Len())
	}
	if at := slices.IndexFunc(actions.Values, func(v float32) bool { return v-v != 0 }); at >= 0 {
		return nil, fmt.Errorf("value %d of action %d is NaN or infinite", at%actions.Width, at/actions.Width)
	}
	return g.forecast.Familiar(ctx, states)
}

func (g *Guard) push(v *view) []float32 {
	size := v.opening()
	if g.gate == bySlope && v.danger > safeUpTo {
		size = min(v.steepness/g.usual[g.danger], 1)
	}
	push := make([]float32, len(v.slope))
	for j, slope := range v.slope {
		push[j] = -slope * size / max(v.steepness, leastSteepness)
	}
	return push
}

// move changes a feasible action in place. It takes no value past a bound, or further past one.
func (g *Guard) move(action, push []float32) error {
	a, start := &g.model.Actions, slices.Clone(action)
	for j, value := range start {
		action[j] = min(max(value+g.shift*push[j]*a.Half(j), min(value, a.Low[j])), max(value, a.High[j]))
	}
	if g.limits == nil || slices.Equal(action, start) {
		return nil
	}
	if err := g.filter(action); err != nil {
		return err
	}
	// The limits draw it towards their anchor, which may be a longer way than the shift
	// allows, or lead past a bound. All points between two feasible actions are feasible.
	var squares float64
	kept := 1.0
	for j, value := range action {
		squares += math.Pow(float64((value-start[j])*a.Gain(j)), 2)
		if held := min(max(value, min(start[j], a.Low[j])), max(start[j], a.High[j])); held != value {
			kept = min(kept, float64((held-start[j])/(value-start[j])))
		}
	}
	kept = min(kept, float64(g.shift)/math.Sqrt(squares/float64(len(action))))
	for j, value := range action {
		action[j] = start[j] + float32(kept)*(value-start[j])
	}
	return g.filter(action)
}

// bringWithin makes a proposed continuous action feasible, in place.
func (g *Guard) bringWithin(action []float32) error {
	if g.info.Discrete {
		return nil
	}
	for j, value := range action {
		action[j] = g.model.Actions.Clipped(j, value)
	}
	if g.limits == nil {
		return nil
	}
	return g.filter(action)
}

func (g *Guard) filter(action []float32) error {
	filtered, err := g.limits.Apply32(action)
	copy(action, filtered)
	return err
}
