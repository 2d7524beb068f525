// Package guard makes a deployed policy fail less, from its log alone.
//
// A guard knows what an action does to the next state, and how dangerous that state
// is. It moves the agent's action a little down the slope of that danger. It never sees
// the policy's weights. A wrong setting does harm, so a guard acts only once a trial or
// its caller has given it one. README.md has the method, and docs/guard.md the figures.
package guard

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/brink-rl/brink/internal/actions/dynamics"
	"github.com/brink-rl/brink/internal/onnx"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/filter"
	"github.com/brink-rl/brink/pkg/forecast"
)

// ErrUntried is returned for applying a guard that has no setting.
var ErrUntried = errors.New("this guard is untried, and a wrong setting does harm: run its trial in Python, or give it a setting")

// A Setting says when a guard acts, and how strongly.
type Setting = api.GuardSetting

// The names that a setting may use. A file's inputs number them in this order.
var (
	dangers = []string{"short", "medium", "long"}
	gates   = []string{"risk", "slope"}
)

const (
	byRisk, bySlope = 0, 1

	// A state is safe up to the first danger, and from the second the risk gate is fully open.
	safeUpTo, fullFrom = 0.01, 0.2
	// shiftSteps is the number of equal steps of the shift for which a discrete guard has a threshold.
	shiftSteps = 100
)

// A Guard never changes, so goroutines may share it.
type Guard struct {
	*content
	// A shift of 0 stands for no setting.
	shift        float32
	danger, gate int
	limits       *filter.Filter
	trial        string // its result as JSON, if the setting comes from one
}

// The content is what the guards of one file share.
type content struct {
	info     api.Guard
	forecast *forecast.Forecast
	model    *dynamics.Model
	// Each critic maps a scaled state to the logits that the dangers are made of.
	critics []*onnx.Network
	// For continuous actions, usual has the slope of each danger from which the slope gate is fully open. For discrete
	// ones it has, by danger, gate and step of the shift, the urge above which the guard switches.
	usual []float32

	workspaces sync.Pool
}

// Info describes the guard. The caller must not change its slices.
func (g *Guard) Info() api.Guard { return g.info }

// Forecast returns the forecast that says which states are familiar, and gives the risks of Explain.
func (g *Guard) Forecast() *forecast.Forecast { return g.forecast }

// Setting returns the guard's setting, and false if it has none.
func (g *Guard) Setting() (Setting, bool) {
	return Setting{Shift: float64(g.shift), Danger: dangers[g.danger], Gate: gates[g.gate]}, g.shift > 0
}

// Trial returns the result, as JSON, of the trial that chose the setting, or "" if none did.
func (g *Guard) Trial() string { return g.trial }

// CheckSetting returns a setting's first fault.
func CheckSetting(s Setting) error {
	switch {
	case !(s.Shift >= 1e-6 && s.Shift <= 1):
		return fmt.Errorf("the shift must be above 0 and at most 1, not %v", s.Shift)
	case s.Danger != "" && !slices.Contains(dangers, s.Danger):
		return fmt.Errorf("the danger must be one of %q, not %.40q", dangers, s.Danger)
	case s.Gate != "" && !slices.Contains(gates, s.Gate):
		return fmt.Errorf("the gate must be one of %q, not %.40q", gates, s.Gate)
	}
	return nil
}

// With returns the guard with another setting, which no trial vouches for.
func (g *Guard) With(s Setting) (*Guard, error) {
	if err := CheckSetting(s); err != nil {
		return nil, err
	}
	changed := *g
	changed.shift, changed.trial = float32(s.Shift), ""
	changed.danger, changed.gate = slices.Index(dangers, cmp.Or(s.Danger, dangers[defaultDanger])), max(slices.Index(gates, s.Gate), 0)
	return &changed, nil
}

const defaultDanger = 1

// Within returns the guard with convex limits on its continuous actions. They are not part of its file.
func (g *Guard) Within(limits *filter.Filter) (*Guard, error) {
	if g.info.Discrete {
		return nil, errors.New("limits are for continuous actions, and this guard's are discrete")
	}
	if _, err := limits.Apply(make([]float64, len(g.info.Low))); err != nil {
		return nil, fmt.Errorf("the limits do not fit the guard: %w", err)
	}
	changed := *g
	changed.limits = limits
	return &changed, nil
}
