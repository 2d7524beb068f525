package repair

import (
	"fmt"

	"gonum.org/v1/gonum/stat"

	"github.com/brink-rl/brink/internal/actions/experience"
	"github.com/brink-rl/brink/pkg/overlay"
)

// A Refusal names why a repair should not be used.
type Refusal string

const (
	Deterministic Refusal = "deterministic"
	TooLittleData Refusal = "too_little_data"
	WithinNoise   Refusal = "within_noise"
	OnlyPostpones Refusal = "only_postpones"
)

// A Report says what a repair is expected to do. All of it is estimated from the log, and none of it is a guarantee.
type Report struct {
	// Refusal and Reason are empty for a repair that held up on held-out episodes.
	Refusal Refusal `json:"refusal,omitempty"`
	Reason  string  `json:"reason,omitempty"`
	// Notes are what a reader should know of this log.
	Notes []string `json:"notes"`

	Features []string          `json:"features"`
	Actions  experience.Space  `json:"actions"`
	Log      experience.Extent `json:"log"`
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
	Sources []Source `json:"sources"`
	// Model is nil for a cover that is too large to solve.
	Model *Model `json:"estimated_model"`

	// Overlay is nil for a refusal, unless it was forced.
	Overlay *overlay.File `json:"overlay,omitempty"`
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

// apply maps an interval by a monotone function.
func (i Interval) apply(f func(float64) float64) Interval {
	return Interval{f(i.Value), min(f(i.Low), f(i.High)), max(f(i.Low), f(i.High))}
}

// Entropy is in nats.
type Entropy struct {
	Before float64 `json:"before"`
	After  float64 `json:"after"`
	Floor  float64 `json:"floor"`
}

// A Source is a node's term in the performance-difference lemma: its visits times the advantage that the tilt gains there.
type Source struct {
	Node   int       `json:"node"`
	State  []float32 `json:"state"`
	Visits int       `json:"visits"`
	// Share is its part of the sum of all nodes' terms, on the episodes that the repair was made from.
	Share float64 `json:"share"`
	// Change is what the overlay adds there to each action's probability or, in standard deviations, to the mean.
	Change []float64 `json:"change"`
}

// A Model holds statements about the Markov decision process that the log gives
// on the overlay's nodes. They are about that model, and not about the environment.
type Model struct {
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

func (r *Report) refuse(refusal Refusal, reason string) *Report {
	r.Refusal, r.Reason = refusal, reason
	return r
}

func (p *problem) newReport() *Report {
	episodes := float64(len(p.trials))
	r := &Report{
		Features: p.Features, Actions: p.Space, Log: p.Extent, Episodes: len(p.trials), Failures: p.failures,
		PolicyLogged: p.logged(), Discount: p.discount, Budget: p.options.KL,
		FailureRate: Prediction{Before: float64(p.failures) / episodes}, Notes: p.Extent.Notes(), Sources: []Source{},
	}
	if p.Rewards != nil {
		r.Return = &Prediction{Before: stat.Mean(p.returns(), nil)}
	}
	if p.Space.Discrete && !p.logged() {
		r.Notes = append(r.Notes, "The log has no action probabilities, so they are estimated. The true KL and entropy are then usually lower than these: log the probabilities to use the whole budget.")
	}
	if p.failures == len(p.trials) {
		r.Notes = append(r.Notes, "Every logged episode fails, so the log cannot show a lower failure rate. Any gain is in failing later.")
	}
	if open := p.Extent.Episodes - len(p.trials); open > 0 {
		r.Notes = append(r.Notes, fmt.Sprintf("Episodes that have not ended are left out: %d.", open))
	}
	return r
}
