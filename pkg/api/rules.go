package api

import (
	"cmp"
	"fmt"
)

// The default and the greatest number of rules.
const (
	DefaultRules = 10
	MaxRules     = 100
)

// RuleOptions say which rules to fit. A zero field takes its default.
type RuleOptions struct {
	Count int `json:"count,omitempty"`
	// Seed decides which episodes are held out, and how the search goes.
	Seed uint64 `json:"seed,omitempty"`
}

// WithDefaults returns the options with their defaults, or their first fault.
func (o RuleOptions) WithDefaults() (RuleOptions, error) {
	if o.Count = cmp.Or(o.Count, DefaultRules); o.Count < 1 || o.Count > MaxRules {
		return o, fmt.Errorf("count must be between 1 and %d, not %d", MaxRules, o.Count)
	}
	return o, nil
}

// Rules sum up a log's agent. In a state at the scaled distance d from its prototype
// a rule has the influence Weight * exp(-Sharpness * d^2), and Default has the influence 1.
// The rules' action is the mean of their Fitted ones, weighted by their influence.
type Rules struct {
	Features []string    `json:"features"`
	Actions  ActionSpace `json:"actions"`
	Log      Extent      `json:"log"`
	Notes    []string    `json:"notes"`
	Caveat   string      `json:"caveat"`

	Rules []Rule `json:"rules"` // those that cover most come first
	// Default is the agent's mean action, and DefaultCoverage its mean share of the influence.
	Default         []float64 `json:"default_action"`
	DefaultCoverage float64   `json:"default_coverage"`

	Scale     Scale   `json:"scale"`
	Sharpness float64 `json:"sharpness"`
	Weight    float64 `json:"weight"`

	HeldOut RuleFit `json:"held_out"`
	// Horizon and DirectionFeatures are those of the model that gave the risks and directions.
	Horizon           int      `json:"horizon"`
	DirectionFeatures []string `json:"direction_features"`
	Studied
}

// A Rule is a logged state with what the agent does in states like it.
type Rule struct {
	Origin
	State []float32 `json:"state"`
	// Action is the agent's mean over the steps that the rule covers. For discrete actions it has a probability for each.
	Action []float64 `json:"action"`
	// Fitted is what the rule adds to the rules' action. It is often more extreme, to make up for its neighbours.
	Fitted []float64 `json:"fitted_action"`
	// Logged is what the agent did at that very step.
	Logged []float32 `json:"logged_action"`
	// Coverage is the rule's mean share of the influence.
	Coverage float64 `json:"coverage"`

	// These are the state's, as in an Explanation.
	Risk        *float64  `json:"risk"`
	Direction   []float64 `json:"direction"`
	Reason      string    `json:"reason,omitempty"`
	TopFeatures []Feature `json:"top_features"`
}

// A RuleFit says how well the rules give the actions of episodes that they were not fitted to.
type RuleFit struct {
	Episodes int `json:"episodes"`
	Steps    int `json:"steps"`
	// R2 is the share of the actions' total variance that the rules explain. It is nil if there is none.
	R2 *float64 `json:"r2"`
	// Accuracy is how often the likeliest discrete action was the logged one,
	// and Commonest how often the commonest was. Both are nil for continuous actions.
	Accuracy  *float64 `json:"accuracy"`
	Commonest *float64 `json:"commonest_accuracy"`
}
