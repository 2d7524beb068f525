package api

// Unnamed stands for the agent that has no name, where an empty name means any agent.
const Unnamed = "(unnamed)"

// IsAgent reports whether a name that a user has given means an agent.
func IsAgent(name, agent string) bool { return name == agent || name == Unnamed && agent == "" }

// WidestRatio bounds a hazard ratio.
const WidestRatio = 1000

// A Safety says how one agent's failures compare with another's.
type Safety string

const (
	Safer     Safety = "safer"
	Worse     Safety = "worse"
	Undecided Safety = "undecided"
)

// Compared says whether a candidate fails less often, or later, than a baseline.
// Its verdict and its 95% intervals allow for being read again after every episode.
type Compared struct {
	Verdict Safety `json:"verdict"`
	// HazardRatio is the candidate's odds of failing at a step over the baseline's. The verdict
	// is undecided while its interval holds 1. It is nil where no step tells the two apart.
	// An end of the interval at WidestRatio, or at its inverse, is open.
	HazardRatio *Interval `json:"hazard_ratio"`
	// Needed is set where the verdict is undecided.
	Needed *Needed `json:"needed"`

	Baseline  Outcomes `json:"baseline"`
	Candidate Outcomes `json:"candidate"`
	// Difference is the candidate's figures less the baseline's.
	Difference Difference `json:"difference"`
	// Regressions lists the failures that the candidate has far more of, the clearest first.
	Regressions []Regression `json:"regressions"`
	Studied
}

// Needed says how many more episodes of each agent give an even chance of a verdict, if the hazard ratio is the assumed one.
type Needed struct {
	Episodes     int     `json:"episodes"`
	AssumedRatio float64 `json:"assumed_hazard_ratio"`
}

// Outcomes sums up some episodes. Each counts up to its first failure.
type Outcomes struct {
	Agent    string `json:"agent"`
	Episodes int    `json:"episodes"`
	Failures int    `json:"failures"`
	// Censored counts those that were truncated or are still running, without a failure.
	Censored int   `json:"censored"`
	Steps    int64 `json:"steps"`

	// FailureRate is the chance of a failure by step Within, which allows for censoring.
	FailureRate Interval `json:"failure_rate"`
	Within      int64    `json:"within_steps"`
	// PerThousand is the number of failures in 1,000 steps. It is nil without steps.
	PerThousand *Interval       `json:"failures_per_1000_steps"`
	Causes      []CauseOutcomes `json:"causes"` // the commonest first
	// Return is the mean of the episodes that have ended. It is nil unless two of them have rewards.
	Return   *Interval `json:"return"`
	Survival Survival  `json:"survival"`
}

// CauseOutcomes counts the failures of one cause.
type CauseOutcomes struct {
	Cause       string    `json:"cause"`
	Failures    int       `json:"failures"`
	PerThousand *Interval `json:"failures_per_1000_steps"`
}

// Survival is a Kaplan-Meier curve: from each of Steps on, so great a share of the episodes has not failed.
type Survival struct {
	Steps []int64   `json:"steps"`
	Share []float64 `json:"share"`
}

// A Difference holds one for each figure of Outcomes.
type Difference struct {
	FailureRate Interval  `json:"failure_rate"`
	PerThousand *Interval `json:"failures_per_1000_steps"`
	Return      *Interval `json:"return"`
}

// A Regression is a kind of failure: a cause, and perhaps a bound on one feature of the state that failed.
type Regression struct {
	Cause   string   `json:"cause"`
	Feature string   `json:"feature,omitempty"`
	Above   *float64 `json:"above,omitempty"`
	Below   *float64 `json:"below,omitempty"`
	// Candidate and Baseline count each agent's failures of this kind.
	Candidate int      `json:"candidate_failures"`
	Baseline  int      `json:"baseline_failures"`
	Examples  []Origin `json:"examples"`
}
