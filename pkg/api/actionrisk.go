package api

// An ActionVerdict sums up a state's prospects in a word.
type ActionVerdict string

const (
	// ActionsUnfamiliar: the log holds nothing like the state.
	ActionsUnfamiliar ActionVerdict = "unfamiliar"
	// ActionsUntried: no action was taken min_count times in this state of a discrete model.
	ActionsUntried ActionVerdict = "too_little_data"
	// ActionsDeadEnd: the best known actions fail nine times in ten.
	ActionsDeadEnd ActionVerdict = "dead_end"
	// ActionsAvoidable: the risk is at least one in twenty, and other actions would halve it.
	ActionsAvoidable ActionVerdict = "avoidable"
	// ActionsHard: the risk is at least one in twenty, and no known actions would halve it.
	ActionsHard ActionVerdict = "hard"
	ActionsLow  ActionVerdict = "low"
)

// An ActionAnswer gives the chances of a failure within the horizon from one state.
type ActionAnswer struct {
	Verdict ActionVerdict `json:"verdict"`
	// Node numbers a state of a discrete model, and Visits counts the logged steps from it.
	Node   *int32 `json:"node,omitempty"`
	Visits int    `json:"visits,omitempty"`
	// Risk is under the logged policy. Lowest is with the best known action at this step or,
	// in a discrete model, at every step. Both are nil without enough data.
	Risk   *float64 `json:"risk"`
	Lowest *float64 `json:"lowest_risk"`
	// Actions lists those that the log shows in such a state. It is empty for an unfamiliar state.
	Actions []ActionRisk `json:"actions"`
	// Untried counts the actions that were too seldom taken there to judge. One of them may be better than any known.
	Untried int `json:"untried"`
}

// An ActionRisk is the risk of one action in a state.
type ActionRisk struct {
	// Action is a discrete action's number, or a continuous one's values.
	Action []float32 `json:"action"`
	// In a discrete model, Count says how often it was taken, and Failures how often a failure followed within the horizon.
	Count    int  `json:"count,omitempty"`
	Failures *int `json:"failures,omitempty"`
	// In any other, a discrete action has the Share of the agent's steps there that take it, and a continuous one may have a Role.
	Share *float64   `json:"share,omitempty"`
	Role  ActionRole `json:"role,omitempty"`
	// Risk is for this action followed by the logged policy. Lowest is the same or, in a discrete
	// model, for it followed by the best known actions. Both are nil where it was too seldom taken.
	Risk   *float64 `json:"risk"`
	Lowest *float64 `json:"lowest_risk"`
}

// An ActionRole says why a continuous action is listed. Those without one lie along the slope of risk, within the agent's noise.
type ActionRole string

const (
	UsualAction ActionRole = "usual" // the agent's mean
	TakenAction ActionRole = "taken" // at this step of an episode
)

// Extremes returns the known actions of highest and of lowest risk. They are zero if none is known.
func (a ActionAnswer) Extremes() (riskiest, safest ActionRisk) {
	for _, action := range a.Actions {
		if action.Risk != nil && (riskiest.Risk == nil || *action.Risk > *riskiest.Risk) {
			riskiest = action
		}
		if action.Risk != nil && (safest.Risk == nil || *action.Risk < *safest.Risk) {
			safest = action
		}
	}
	return riskiest, safest
}

// An ActionPlace is the answer for a logged state.
type ActionPlace struct {
	State []float32 `json:"state"`
	ActionAnswer
}

// An ActionSummary says where in a log the choice of action matters.
type ActionSummary struct {
	Features []string    `json:"features"`
	Actions  ActionSpace `json:"actions"`
	Log      Extent      `json:"log"`
	Notes    []string    `json:"notes"`
	Horizon  int         `json:"horizon"`
	// A discrete model has MinCount and Nodes. Any other names the Forecast that gave its risks.
	MinCount int    `json:"min_count,omitempty"`
	Nodes    int    `json:"nodes,omitempty"`
	Forecast string `json:"forecast,omitempty"`
	// Verdicts counts the nodes and the logged steps with each verdict.
	Verdicts map[ActionVerdict]ActionShare `json:"verdicts"`

	// Choices lists the states where the agent adds most risk by not taking the safest known action.
	Choices []ActionPlace `json:"choices"`
	// DeadEnds lists the most visited, or the first of some episodes.
	DeadEnds []ActionPlace `json:"dead_ends"`

	// Causes counts the episodes that failed, and Losses lists the latest of them.
	Causes map[LossCause]int `json:"causes"`
	Losses []Loss            `json:"losses"`
	Studied
}

// An ActionShare is a part of the log.
type ActionShare struct {
	Nodes int `json:"nodes,omitempty"`
	Steps int `json:"steps"`
}

// EpisodeActions gives the risks of the actions along an episode.
type EpisodeActions struct {
	// Loss is nil for an episode without a failure.
	Loss *Loss `json:"loss"`
	// Steps has for each step from FirstStep on its place in Answers, which lists each answer once.
	FirstStep int64          `json:"first_step"`
	Steps     []int          `json:"steps"`
	Answers   []ActionAnswer `json:"answers"`
	Studied
}

// A LossCause says how an episode was lost.
type LossCause string

const (
	// LostByAction: another known action had a far lower risk at best: by 0.2, or by half and at least 0.05.
	LostByAction LossCause = "action"
	// LostByChance: no known action was that much better. Luck, or something that the state does not show, decided.
	LostByChance LossCause = "chance"
	// LostFromStart: the first state was already lost.
	LostFromStart LossCause = "start"
	// LostUnknown: too little is known of the states or the action to say more than Step and Through do.
	LostUnknown LossCause = "too_little_data"
)

// A Loss names where an episode that failed was lost: at the last step from
// which the best known actions would more likely than not have avoided the failure.
type Loss struct {
	// Origin has that step. With too little data it was that or a later one, up to Through.
	Origin
	Through int64 `json:"through"`
	// FailedAt is the number of the first state that is a failure.
	FailedAt int64     `json:"failed_at"`
	Cause    LossCause `json:"cause"`
	// Taken is the step's action, and Best the known one with the lowest risk. Either may be nil.
	Taken *ActionRisk `json:"taken"`
	Best  *ActionRisk `json:"best"`
}
