package api

import (
	"cmp"
	"fmt"
)

// The defaults of Options.
const (
	DefaultKL       = 0.02
	DefaultEntropy  = 0.75
	DefaultMinCount = 10
)

// MaxKL is the largest budget. A log says little of a policy that far from its own.
const MaxKL = 1

// RepairOptions say how far a repair may go. A zero field takes its default.
type RepairOptions struct {
	// KL is the budget: the mean over steps of KL(repaired || logged), in nats.
	KL float64 `json:"kl,omitempty"`
	// Entropy is the share of the agent's mean entropy that the repaired one keeps.
	Entropy float64 `json:"entropy,omitempty"`
	// MinCount is how often an action must have been taken at a node to have an advantage there.
	MinCount int `json:"min_count,omitempty"`
	// Seed decides which episodes are held out together.
	Seed uint64 `json:"seed,omitempty"`
	// Force returns an overlay even though its gain cannot be told from noise.
	Force bool `json:"force,omitempty"`
}

// WithDefaults returns the options with their defaults, or their first fault.
func (o RepairOptions) WithDefaults() (RepairOptions, error) {
	o.KL, o.Entropy, o.MinCount = cmp.Or(o.KL, DefaultKL), cmp.Or(o.Entropy, DefaultEntropy), cmp.Or(o.MinCount, DefaultMinCount)
	switch {
	case !(o.KL >= 1e-6 && o.KL <= MaxKL):
		return o, fmt.Errorf("kl must be between 0.000001 and %d, not %v", MaxKL, o.KL)
	case !(o.Entropy > 0 && o.Entropy <= 1):
		return o, fmt.Errorf("entropy must be a share above 0 and at most 1, not %v", o.Entropy)
	case o.MinCount < 1:
		return o, fmt.Errorf("min_count must be at least 1, not %d", o.MinCount)
	}
	return o, nil
}

// A Refusal names why a repair should not be used.
type Refusal string

const (
	RefusedDeterministic Refusal = "deterministic"
	RefusedTooLittleData Refusal = "too_little_data"
	RefusedWithinNoise   Refusal = "within_noise"
	RefusedOnlyPostpones Refusal = "only_postpones"
	RefusedMixedPolicies Refusal = "mixed_policies"
	RefusedNoEffect      Refusal = "no_effect"
)

// A Repair says what a repair is expected to do. All of it is estimated from the log, and none of it is a guarantee.
type Repair struct {
	// Refusal and Reason are empty for a repair that held up on held-out episodes.
	Refusal Refusal `json:"refusal,omitempty"`
	Reason  string  `json:"reason,omitempty"`
	// Untried says that the actions are continuous. No gain is then predicted, and only a trial can show one.
	Untried bool `json:"untried,omitempty"`
	// Notes are what a reader should know of this log.
	Notes []string `json:"notes"`

	Features []string    `json:"features"`
	Actions  ActionSpace `json:"actions"`
	Log      Extent      `json:"log"`
	// Episodes counts those that have ended, and Failures those of them with a failure.
	Episodes int `json:"episodes"`
	Failures int `json:"failures"`
	// PolicyLogged says that the log has the agent's own probabilities, or its mean. Otherwise they are estimated.
	PolicyLogged bool `json:"policy_logged"`

	FailureRate Prediction  `json:"failure_rate"`
	Return      *Prediction `json:"return"` // up to an episode's first failure; nil without rewards
	// Gain is what a repair is judged by: the fall in the discounted chance of a
	// failure, summed over the steps of a held-out episode.
	Gain     *Interval `json:"gain"`
	Discount float64   `json:"discount"`
	// Confounding is the part of the gain's margin that allows for an error in
	// what the agent was expected to do. The rest allows for chance.
	Confounding float64 `json:"confounding"`

	Budget float64 `json:"kl_budget"`
	// KL and Entropy are means over the logged steps. Entropy is nil for continuous actions.
	KL      float64  `json:"kl"`
	Entropy *Entropy `json:"entropy"`
	Nodes   int      `json:"nodes"`
	// Changed is the share of the logged steps that the overlay acts on.
	Changed float64 `json:"changed"`

	// Sources lists the nodes that most of the gain comes from.
	Sources []RepairSource `json:"sources"`
	// EstimatedModel is nil for a cover that is too large to solve.
	Model *EstimatedModel `json:"estimated_model"`

	// Overlay is nil for a refusal, unless it was forced.
	Overlay *Overlay `json:"overlay,omitempty"`
	Studied
}

// A Prediction is a figure of the logged agent, and what held-out episodes say of the repaired one.
type Prediction struct {
	Before float64   `json:"before"`
	After  *Interval `json:"after"`
}

// An Interval is an estimate with its 95% interval.
type Interval struct {
	Value float64 `json:"value"`
	Low   float64 `json:"low"`
	High  float64 `json:"high"`
}

// Entropy is in nats.
type Entropy struct {
	Before float64 `json:"before"`
	After  float64 `json:"after"`
	Floor  float64 `json:"floor"`
}

// A RepairSource is a node's term in the performance-difference lemma: its visits times the advantage that the tilt gains there.
type RepairSource struct {
	Node   int       `json:"node"`
	State  []float32 `json:"state"`
	Visits int       `json:"visits"`
	// Share is its part of the sum of all nodes' terms, on the episodes that the repair was made from.
	Share float64 `json:"share"`
	// Change is what the overlay adds there to each action's probability.
	Change []float64 `json:"change"`
}

// An EstimatedModel holds statements about the Markov decision process that the log gives
// on the overlay's nodes. They are about that model, and not about the environment.
type EstimatedModel struct {
	// Before and After are its exact discounted chances of a failure.
	Before float64 `json:"before"`
	After  float64 `json:"after"`
	// Surrogate is the first-order part of their difference.
	Surrogate float64 `json:"surrogate"`
	Bounds    []Bound `json:"bounds"`
}

// A Bound is the least that the repair gains on the model. Below zero it says nothing.
type Bound struct {
	Name      string  `json:"name"`
	LeastGain float64 `json:"least_gain"`
}
