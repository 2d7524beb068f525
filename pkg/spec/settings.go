// Package spec says what a model is asked to be and to answer: its settings,
// their checked and compiled form, and the options of a query.
package spec

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/brink-rl/brink/pkg/episode"
)

// The scales.
const (
	Standard = "standard"
	MinMax   = "minmax"
)

// The ways to find a direction.
const (
	ByForecast  = "forecast"
	ByReachable = "reachable"
)

// The defaults of Settings.
const (
	DefaultDepth          = 6
	DefaultHorizon        = 20
	DefaultMaxNodes       = 500_000
	DefaultFalseAlarmRate = 0.05
)

// The limits of Settings.
const (
	MaxDepth   = 1000
	MaxHorizon = 10_000
	MaxHistory = 256
	MaxCauses  = 16
	NodeLimit  = 20_000_000
)

// Settings are all that a model depends on besides its log. A zero field takes its default.
type Settings struct {
	// Features names the values of a logged state, in order.
	Features []string `json:"features"`
	// Derived features follow the logged ones in the graph and in every direction.
	Derived []Derived `json:"derived,omitempty"`
	// Actionable names the features that a person can act on. They are listed first.
	Actionable []string `json:"actionable,omitempty"`
	// Columns names the logged values of a step, besides the reward, that can be
	// an objective or appear in the Risky rule.
	Columns []string `json:"columns,omitempty"`
	// Risky is a rule over a state's features and the columns of the step that
	// led to it. A state that matches is a failure, though its episode goes on.
	Risky string `json:"risky,omitempty"`
	// Causes are further rules like Risky, each for a named kind of failure, such as a cost.
	Causes []Cause `json:"causes,omitempty"`
	// Groups are sets of features that explanations report as one.
	Groups []Group `json:"groups,omitempty"`

	Scale string `json:"scale,omitempty"`
	// Range declares the min-max scale of all features, derived ones included.
	// Without it the scale is fitted to the sample.
	Range   *Range  `json:"range,omitempty"`
	Epsilon Epsilon `json:"epsilon,omitzero"`
	// MaxNodes is the node budget. Past it an automatic epsilon is raised; with
	// a fixed one the model stops learning.
	MaxNodes int `json:"max_nodes,omitempty"`

	// Horizon is the number of steps within which risk looks for a failure.
	Horizon int `json:"horizon,omitempty"`
	// History is the number of an episode's last steps that the forecast also sees.
	History int `json:"history,omitempty"`
	// Seed fixes the chance in fitting the forecast.
	Seed uint64 `json:"seed,omitempty"`
	// Depth is the number of edges that the reachable set extends over.
	Depth     int    `json:"depth,omitempty"`
	Direction string `json:"direction,omitempty"`
	// FalseAlarmRate is the share of episodes without a failure that may raise an alert.
	FalseAlarmRate float64 `json:"false_alarm_rate,omitempty"`
}

// A Range holds each feature's least and greatest value.
type Range struct {
	Min []float64 `json:"min"`
	Max []float64 `json:"max"`
}

// A Derived feature is an expression over the logged features and the derived ones before it.
type Derived struct {
	Name       string `json:"name"`
	Expression string `json:"expression"`
}

// A Cause is a named kind of failure, with the rule that a state of that kind matches.
type Cause struct {
	Name string `json:"name"`
	Rule string `json:"rule"`
}

// UnnamedCause is the cause of a failure that was given none.
const UnnamedCause = "failure"

// A Group names some features. No feature is in two groups.
type Group struct {
	Name     string   `json:"name"`
	Features []string `json:"features"`
}

// Epsilon is the radius of a node, in scaled units. The zero value is automatic.
// It is written "auto" or as a number.
type Epsilon struct {
	Fixed bool
	Value float64
}

// FixedEpsilon returns an Epsilon that is not automatic.
func FixedEpsilon(value float64) Epsilon { return Epsilon{true, value} }

func (e Epsilon) String() string {
	if !e.Fixed {
		return "auto"
	}
	return strconv.FormatFloat(e.Value, 'g', -1, 64)
}

// Set parses "auto" or a number. With String and Type it makes Epsilon a flag.
func (e *Epsilon) Set(text string) error {
	if text == "auto" {
		*e = Epsilon{}
		return nil
	}
	value, err := strconv.ParseFloat(text, 64)
	if err != nil {
		return fmt.Errorf(`epsilon must be "auto" or a number, not %.40q`, text)
	}
	*e = FixedEpsilon(value)
	return nil
}

func (e *Epsilon) Type() string { return "auto|E" }

func (e Epsilon) MarshalJSON() ([]byte, error) {
	if !e.Fixed {
		return json.Marshal(e.String())
	}
	return json.Marshal(e.Value)
}

func (e *Epsilon) UnmarshalJSON(data []byte) error {
	text := "auto" // what a null leaves
	if json.Unmarshal(data, &text) != nil {
		text = string(data)
	}
	return e.Set(text)
}

// WithDefaults returns the settings with every default spelled out.
func (s Settings) WithDefaults() Settings {
	s.Scale = cmp.Or(s.Scale, Standard)
	s.MaxNodes = cmp.Or(s.MaxNodes, DefaultMaxNodes)
	s.Horizon = cmp.Or(s.Horizon, DefaultHorizon)
	s.Depth = cmp.Or(s.Depth, DefaultDepth)
	s.Direction = cmp.Or(s.Direction, ByForecast)
	s.FalseAlarmRate = cmp.Or(s.FalseAlarmRate, DefaultFalseAlarmRate)
	return s
}

// AllFeatures returns the names of the logged features, then of the derived ones.
func (s Settings) AllFeatures() []string {
	names := slices.Clone(s.Features)
	for _, derived := range s.Derived {
		names = append(names, derived.Name)
	}
	return names
}

// RiskyRules returns the Causes, and then the Risky rule if there is one.
func (s Settings) RiskyRules() []Cause {
	if s.Risky == "" {
		return s.Causes
	}
	return append(slices.Clone(s.Causes), Cause{UnnamedCause, s.Risky})
}

// SameRisk reports whether a risk means the same under both settings.
func (s Settings) SameRisk(other Settings) bool {
	return s.Horizon == other.Horizon && s.Risky == other.Risky && slices.Equal(s.Causes, other.Causes) && slices.Equal(s.Derived, other.Derived)
}

// check returns the first fault of settings that have their defaults, apart from those in expressions.
func (s Settings) check() error {
	features := s.AllFeatures()
	switch {
	case len(s.Features) == 0:
		return fmt.Errorf(`features is missing: name each value of a state, for example ["x", "y"]`)
	case len(features) > episode.MaxWidth:
		return fmt.Errorf("there are %d features; the limit is %d", len(features), episode.MaxWidth)
	case len(s.Columns) > episode.MaxColumns:
		return fmt.Errorf("there are %d columns; the limit is %d", len(s.Columns), episode.MaxColumns)
	case s.Scale != Standard && s.Scale != MinMax:
		return fmt.Errorf("scale must be %q or %q, not %.40q", Standard, MinMax, s.Scale)
	case s.Epsilon.Fixed && !(s.Epsilon.Value >= 0 && s.Epsilon.Value <= math.MaxFloat32):
		return fmt.Errorf("epsilon must be finite and not negative, not %v", s.Epsilon)
	case !(s.FalseAlarmRate >= 0.001 && s.FalseAlarmRate <= 0.9):
		return fmt.Errorf("false_alarm_rate must be between 0.001 and 0.9, not %v", s.FalseAlarmRate)
	}
	for _, name := range s.Actionable {
		if !slices.Contains(features, name) {
			return fmt.Errorf("actionable names %.40q, which is no feature. The features are %q", name, features)
		}
	}
	return cmp.Or(
		checkNames("feature", features, nil),
		checkNames("column", s.Columns, []string{episode.RewardColumn, ObjectiveRisk, ObjectiveGraded}),
		checkBetween("horizon", s.Horizon, 1, MaxHorizon),
		checkBetween("history", s.History, 0, MaxHistory),
		s.checkCauses(),
		s.checkGroups(features),
		checkBetween("depth", s.Depth, 1, MaxDepth),
		checkBetween("max_nodes", s.MaxNodes, 2, NodeLimit),
		checkDirection(s.Direction),
		s.checkRange(features),
	)
}

func (s Settings) checkCauses() error {
	if len(s.Causes) > MaxCauses {
		return fmt.Errorf("there are %d causes; the limit is %d", len(s.Causes), MaxCauses)
	}
	var names []string
	for _, cause := range s.Causes {
		names = append(names, cause.Name)
	}
	return checkNames("cause", names, nil)
}

func (s Settings) checkGroups(features []string) error {
	groupOf := make(map[string]string, len(features))
	for _, feature := range features {
		groupOf[feature] = ""
	}
	var names []string
	for _, group := range s.Groups {
		if _, taken := groupOf[group.Name]; taken && !slices.Contains(group.Features, group.Name) {
			return fmt.Errorf("group %.40q has the name of a feature outside it", group.Name)
		}
		if len(group.Features) == 0 {
			return fmt.Errorf("group %.40q has no features", group.Name)
		}
		for _, feature := range group.Features {
			switch other, exists := groupOf[feature]; {
			case !exists:
				return fmt.Errorf("group %.40q names %.40q, which is no feature. The features are %.400s", group.Name, feature, fmt.Sprintf("%q", features))
			case other != "":
				return fmt.Errorf("feature %q is in group %.40q and again in group %.40q", feature, other, group.Name)
			}
			groupOf[feature] = group.Name
		}
		names = append(names, group.Name)
	}
	return checkNames("group", names, nil)
}

func checkNames(what string, names, reserved []string) error {
	for i, name := range names {
		if err := episode.CheckName(fmt.Sprintf("the name of %s %d", what, i), name); err != nil {
			return err
		}
		if slices.Contains(reserved, name) {
			return fmt.Errorf("a %s cannot be called %q: the name is reserved", what, name)
		}
		if slices.Contains(names[:i], name) {
			return fmt.Errorf("two %ss are called %q", what, name)
		}
	}
	return nil
}

func checkBetween(name string, value, least, most int) error {
	if value < least || value > most {
		return fmt.Errorf("%s must be between %d and %d, not %d", name, least, most, value)
	}
	return nil
}

func checkDirection(direction string) error {
	if direction != ByForecast && direction != ByReachable {
		return fmt.Errorf("direction must be %q or %q, not %.40q", ByForecast, ByReachable, direction)
	}
	return nil
}

func (s Settings) checkRange(features []string) error {
	r := s.Range
	switch {
	case r == nil:
		return nil
	case s.Scale != MinMax:
		return fmt.Errorf("range needs the scale %q", MinMax)
	case len(r.Min) != len(features) || len(r.Max) != len(features):
		return fmt.Errorf("range has %d minima and %d maxima, but there are %d features", len(r.Min), len(r.Max), len(features))
	}
	for i, name := range features {
		if !(-math.MaxFloat32 <= r.Min[i] && r.Min[i] <= r.Max[i] && r.Max[i] <= math.MaxFloat32) {
			return fmt.Errorf("the range of %q is %v to %v; it must be finite and in order", name, r.Min[i], r.Max[i])
		}
	}
	return nil
}
