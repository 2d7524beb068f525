package api

// A Guard describes a guard's file. It predicts no gain: only a Trial can show one.
type Guard struct {
	ID       string   `json:"id"`
	Forecast string   `json:"forecast"` // the id of the one that it holds
	Features []string `json:"features"`
	// ActionNames has a name for each value of an action. Discrete says that an action is one of a few choices.
	ActionNames []string `json:"action_names"`
	Discrete    bool     `json:"discrete"`
	// Low and High are the bounds of each value.
	Low  []float32 `json:"low"`
	High []float32 `json:"high"`

	Log      Extent          `json:"log"`
	Failures int             `json:"failures"` // the episodes with one
	Check    TransitionCheck `json:"check"`
	Notes    []string        `json:"notes"`
}

// A TransitionCheck says how well a log shows what an action does.
type TransitionCheck struct {
	// Exploration is the deviation of the agent's noise, in units of half an action's range.
	// For discrete actions it is the share of the steps that do not take the likeliest one.
	Exploration float64 `json:"exploration"`
	// Error is the mean absolute error of the predicted next state on held-out episodes, in
	// units of each feature's usual change. ErrorWithoutAction is that without the action.
	Error              float64 `json:"error"`
	ErrorWithoutAction float64 `json:"error_without_action"`
}

// A GuardSetting says when a guard acts, and how strongly.
type GuardSetting struct {
	// Shift is the largest root mean square of a change, in units of half the action's range. For
	// discrete actions it is about the largest share of the logged steps at which the guard would switch.
	Shift float64 `json:"shift"`
	// Danger names how far ahead the guard looks: "short", "medium" or "long". The default is "medium".
	Danger string `json:"danger,omitempty"`
	// Gate is "risk", the default, to act where the danger is high, or "slope" to act where the action matters.
	Gate string `json:"gate,omitempty"`
}

// A GuardChange says what a guard did in one state.
type GuardChange struct {
	Proposed []float32 `json:"proposed"`
	Action   []float32 `json:"action"`
	// The risks are those of the two actions, within the forecast's horizon. A discrete model gives none.
	RiskBefore *float64 `json:"risk_before"`
	RiskAfter  *float64 `json:"risk_after"`
	// The dangers are the chances of a failure, further ahead, that the guard lowers.
	DangerBefore *float64 `json:"danger_before"`
	DangerAfter  *float64 `json:"danger_after"`
	// Familiar is false, and those four are nil, where the log holds nothing like the state or the discrete action.
	Familiar bool   `json:"familiar"`
	Words    string `json:"words"`
}

// A GuardAnswer is the server's answer with a guard.
type GuardAnswer struct {
	Guard Guard  `json:"guard"`
	File  []byte `json:"file" doc:"The ONNX file."`
	Studied
}
