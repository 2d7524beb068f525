package evaluate

import (
	"fmt"
	"math"

	"github.com/brink-rl/brink/pkg/compare"
)

// A Report says how well a model did. A figure is nil where the episodes cannot tell it.
type Report struct {
	Ranking // of states by the forecast
	// LogLoss is the mean negative log likelihood of the seen outcomes, in nats.
	// ConstantLogLoss is that of giving every state their overall rate.
	LogLoss         *float64     `json:"log_loss"`
	ConstantLogLoss *float64     `json:"constant_log_loss"`
	Causes          []CauseScore `json:"causes,omitempty"` // by name, where there are several

	Forecast string  `json:"forecast,omitempty"` // the id of the one that was scored
	Horizon  int     `json:"horizon"`
	Seed     uint64  `json:"seed"`
	Learned  Learned `json:"learned"`
	HeldOut  Counts  `json:"held_out"`
	// Copies counts the episodes that were left out because they repeat another.
	Copies int `json:"copies"`

	Paper       Paper   `json:"paper"`
	Calibration []Bin   `json:"calibration"`
	Alerts      *Alerts `json:"alerts"`
	// Horizons says how alerts would have gone at each of the forecast's horizons, and at several false-alarm rates.
	Horizons []Alerts `json:"horizons"`
	Lead     *Lead    `json:"lead,omitempty"` // where the options ask for one
	Early    Early    `json:"early"`
	Agents   []Agent  `json:"agents"` // the one that fails soonest first
	Warnings []string `json:"warnings"`
}

// An Interval holds the low and high ends of a 95% confidence interval.
type Interval [2]float64

// A Ranking says how well a score puts the states that a failure follows within the horizon above the others.
type Ranking struct {
	AveragePrecision         *float64  `json:"average_precision"`
	AveragePrecisionInterval *Interval `json:"average_precision_interval"`
	AUROC                    *float64  `json:"auroc"`
	AUROCInterval            *Interval `json:"auroc_interval"`
}

// A CauseScore says how well the risk of one cause finds the states whose next failure, within the horizon, has that cause.
type CauseScore struct {
	Cause    string `json:"cause"`
	Episodes int    `json:"episodes"` // scored ones with such a failure
	Ranking
	LogLoss *float64 `json:"log_loss"`
}

// Paper holds the rankings by the paper's three scores of a state's node.
type Paper struct {
	Risky  Ranking `json:"risky"`
	Hops   Ranking `json:"hops_to_risk"` // fewer is riskier
	Graded Ranking `json:"graded_risk"`
}

// Learned describes the model.
type Learned struct {
	Episodes    int64   `json:"episodes"`
	Transitions int64   `json:"transitions"`
	Failures    int64   `json:"failures"`
	Nodes       int     `json:"nodes"`
	Epsilon     float64 `json:"epsilon"`
}

// Counts describes scored episodes. Their final states, and those that are
// failures already, are not scored: it is too late to warn.
type Counts struct {
	Episodes       int `json:"episodes"`
	FailedEpisodes int `json:"episodes_with_failure"`
	// UnseenEpisodes have no failure, but were cut off before any state was seen to survive the horizon.
	UnseenEpisodes int `json:"unseen_episodes"`
	States         int `json:"states"`
	Doomed         int `json:"states_before_failure"` // within the horizon
	// Unseen states were cut off within the horizon. They are in no ranking, bin or false alarm.
	Unseen     int `json:"unseen_states"`
	Unfamiliar int `json:"unfamiliar_states"`
	Unknown    int `json:"unknown_states"` // without a risk; they rank as 0
}

// A Bin compares the risks from From up to To with what followed.
type Bin struct {
	From     float64 `json:"from"`
	To       float64 `json:"to"`
	States   int     `json:"states"`
	Episodes int     `json:"episodes"`
	MeanRisk float64 `json:"mean_risk"`
	Observed float64 `json:"observed"` // the share that a failure followed within the horizon
}

// Alerts says how alerts would have gone. Each episode is judged by a threshold
// that was chosen without it.
type Alerts struct {
	Horizon   int     `json:"horizon"`
	AskedRate float64 `json:"asked_false_alarm_rate"`
	// Threshold is the one that all the episodes give together.
	Threshold float64 `json:"threshold"`
	Outcomes
}

// Outcomes counts episodes by whether they failed and whether they were warned.
type Outcomes struct {
	// FalseAlarms is the share of the episodes without a failure that raised
	// an alert at a state which is known to have survived the horizon.
	FalseAlarms *Share `json:"false_alarms"`
	// Warned is the share of the others in which an alert was in force at the first failure.
	Warned *Share `json:"warned"`
	// LeadSteps is how long before the failure those alerts were raised.
	LeadSteps *Quartiles `json:"lead_steps"`
	// LeadOfMost is the lead that nine in ten of all the failures get. It is 0 where more than a tenth are missed.
	LeadOfMost *int `json:"lead_of_most"`
	// BalancedAccuracy is the mean of the share of failures warned of, and of the share of other episodes without an alert.
	BalancedAccuracy *float64 `json:"balanced_accuracy"`
	// DetectionTime is the mean share of a failing episode that has passed at its alert. A miss counts as 1.
	DetectionTime *float64 `json:"detection_time"`
}

// A Lead is the choice of a horizon and a threshold for warnings at least so many Steps before a failure.
type Lead struct {
	Steps int `json:"steps"`
	Alerts
	// InTime is the share of the failures that get such a warning. Met says that it reaches WarnedInTime.
	InTime Share `json:"warned_in_time"`
	Met    bool  `json:"met"`
}

// Early says how well the highest risk in an episode's first Steps ranks the episodes that fail above the others.
type Early struct {
	Steps         int       `json:"steps"`
	AUROC         *float64  `json:"auroc"`
	AUROCInterval *Interval `json:"auroc_interval"`
}

// A Share is a count out of a total.
type Share struct {
	Rate     float64  `json:"rate"`
	Count    int      `json:"count"`
	Of       int      `json:"of"`
	Interval Interval `json:"interval"`
}

// Quartiles describe a spread of values.
type Quartiles struct {
	Lower  float64 `json:"lower_quartile"`
	Median float64 `json:"median"`
	Upper  float64 `json:"upper_quartile"`
}

// An Agent sums up the episodes of one agent.
type Agent struct {
	Agent string `json:"agent"`
	// MeanRisk is over states, and MeanPeakRisk over each episode's riskiest state.
	MeanRisk         float64   `json:"mean_risk"`
	MeanRiskInterval *Interval `json:"mean_risk_interval"`
	MeanPeakRisk     float64   `json:"mean_peak_risk"`
	// Standing has its failures, and its rank by them.
	Standing compare.Standing `json:"standing"`
	Counts
	Outcomes // by the thresholds of all agents together
}

// caveats says why figures are missing, or should not be trusted.
func (r *Report) caveats(falseAlarmRate float64, overlap, lead int) []string {
	const fewFailures = 10
	warnings, held := []string{}, r.HeldOut
	warn := func(format string, args ...any) { warnings = append(warnings, fmt.Sprintf(format, args...)) }
	if overlap > 0 {
		warn("the model has learned %d of the %d scored episodes, so the figures flatter it", overlap, held.Episodes)
	}
	switch {
	case held.Doomed == 0:
		warn("no scored state comes before a failure, so there is no average precision or AUROC")
	case held.Doomed == held.States-held.Unseen:
		warn("no scored state is known to have survived, so there is no average precision or AUROC; try a shorter horizon, or say which ends are safe with --safe")
	case held.FailedEpisodes < fewFailures:
		warn("the figures rest on few episodes with a failure (%d), so their intervals are too narrow", held.FailedEpisodes)
	}
	if held.Doomed > 0 && r.LogLoss != nil && *r.LogLoss > *r.ConstantLogLoss {
		warn("a constant risk has a lower log loss than the forecast, so do not read its risks as probabilities for these episodes; see the calibration")
	}
	if r.Alerts == nil {
		needed := math.Ceil(math.Ceil(1/falseAlarmRate-1-1e-9) * folds / (folds - 1))
		warn("judging alerts at a false-alarm rate of %g takes %g scored episodes without a failure, and there are %d",
			falseAlarmRate, max(needed, 2), held.Episodes-held.FailedEpisodes-held.UnseenEpisodes)
	}
	if lead > 0 && r.Lead == nil {
		warn("a horizon for a lead of %d steps takes scored episodes both with and without a failure", lead)
	}
	return warnings
}
