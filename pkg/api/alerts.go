package api

import "time"

// An AlertKind says what an alert is about.
type AlertKind string

const (
	// RiskAlert says that a monitored episode's risk has risen above its threshold.
	RiskAlert AlertKind = "risk"
	// DriftAlert says that something has changed for an agent. Its episode and step are those at which that became clear.
	DriftAlert AlertKind = "drift"
	// AnyAlert asks for both kinds.
	AnyAlert AlertKind = "all"
)

// Includes reports whether asking for a kind gives an alert. Asking for none gives those of risk.
func (k AlertKind) Includes(alert *Alert) bool {
	return k == AnyAlert || (k == DriftAlert) == (alert.Drift != nil)
}

// A DriftKind says what has changed.
type DriftKind string

const (
	// DriftUnfamiliar says that most states are unlike any that the forecast has learned, as those in a wrong unit are.
	DriftUnfamiliar DriftKind = "unfamiliar"
	// DriftStates says that the states have moved from those of the agent's earlier episodes.
	DriftStates DriftKind = "states"
	// DriftFailures says that the agent fails more often than the forecast says.
	DriftFailures DriftKind = "failures"
)

// A Drift is a change in an agent or in its world.
type Drift struct {
	Kind     DriftKind `json:"kind"`
	Features []string  `json:"features"` // that have moved, the clearest first
	Message  string    `json:"message"`
}

// An Alert is identified within a model by its Producer, Episode and Step, and the kind of its Drift.
type Alert struct {
	// ID rises with each alert of a model, not always by one. A stream of alerts resumes from it.
	ID    uint64    `json:"id"`
	Model string    `json:"model"`
	Time  time.Time `json:"time"` // when its batch was acknowledged
	Kind  AlertKind `json:"kind"`
	Drift *Drift    `json:"drift,omitempty"`

	Producer string `json:"producer"`
	Episode  string `json:"episode"`
	Step     int64  `json:"step"`
	Ordinal  int64  `json:"ordinal"` // of the episode
	Agent    string `json:"agent"`
	Position uint64 `json:"position"` // of the batch in the stream

	Risk float64 `json:"risk"`
	// Cause is the kind of failure that is most likely.
	Cause string `json:"cause,omitempty"`
	Level
	State       []float32   `json:"state"`    // as logged
	Features    []string    `json:"features"` // the order of the explanation's direction
	Explanation Explanation `json:"explanation"`
}

// Alerts lists alerts, oldest first.
type Alerts struct {
	Alerts []Alert `json:"alerts"`
}

// A Basis says which episodes a threshold was calibrated on.
type Basis string

const (
	OnAgent    Basis = "agent"    // the agent's own monitored episodes
	OnTraining Basis = "training" // learned episodes, each scored by the part of the forecast that left it out
	OnNothing  Basis = "none"
)

// A Level is a threshold and where it came from.
type Level struct {
	Threshold    float64 `json:"threshold"`
	CalibratedOn Basis   `json:"calibrated_on"`
	Episodes     int     `json:"calibration_episodes"`
}

// A Tally counts an agent's finished episodes.
type Tally struct {
	Passed      int64 `json:"episodes_without_failure"`
	FalseAlarms int64 `json:"false_alarms"` // of those, the ones with an alert
	Failed      int64 `json:"episodes_with_failure"`
	Warned      int64 `json:"warned"` // of those, the ones with an alert
}

// An AgentReport says how alerts have gone for one agent.
type AgentReport struct {
	Agent string `json:"agent"`
	Level
	Tally
}
