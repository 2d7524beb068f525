package api

// A Verdict sums an explanation up in a word.
type Verdict string

const (
	// Unknown: the model has seen no failure, or knows no outcome near the state.
	Unknown Verdict = "unknown"
	// High: a failure is more likely than not.
	High Verdict = "high"
	// Unfamiliar: the risk is not high, but the log holds nothing like the state.
	Unfamiliar Verdict = "unfamiliar"
	// Raised: the risk is at least one in twenty, or within the forecast's doubt of that.
	Raised Verdict = "raised"
	Low    Verdict = "low"
)

// An Explanation says how close a state is to failure, why, and on what evidence.
type Explanation struct {
	// Risk is the probability of a failure within the horizon, for agents like
	// those in the log. It is nil where the verdict is Unknown.
	Risk    *float64 `json:"risk"`
	Verdict Verdict  `json:"verdict"`
	// Warning says why the risk is missing or not to be relied on.
	Warning string `json:"warning,omitempty"`
	// RiskByHorizon is the curve of risk against steps ahead. RiskByCause adds up to Risk.
	RiskByHorizon []HorizonRisk      `json:"risk_by_horizon,omitempty"`
	RiskByCause   map[string]float64 `json:"risk_by_cause,omitempty"`
	// Doubt is the standard deviation of the risks that the forecast's members give.
	// It is nil where the risk comes from a chain or from a risky rule.
	Doubt *float64 `json:"doubt,omitempty"`
	// Forecast is the id of the forecast that answered.
	Forecast string `json:"forecast,omitempty"`

	// Direction has a weight between -1 and 1 for each feature, in scaled units:
	// positive where more of it raises the objective. Where it is nil, Reason says why.
	Direction []float64 `json:"direction"`
	Reason    string    `json:"reason,omitempty"`
	// Steepness is the forecast's largest slope: of the logit of risk, for a unit of a scaled feature.
	Steepness float64 `json:"-"`
	// TopFeatures lists the weightiest actionable features, then the weightiest others.
	TopFeatures []Feature `json:"top_features"`
	// Groups lists the groups of features, weightiest first.
	Groups []Group `json:"groups,omitempty"`
	// DirectionByCause has the forecast's direction for each cause, where there are several.
	DirectionByCause map[string][]float64 `json:"direction_by_cause,omitempty"`

	// Novelty says how far the state is from those that the forecast learned. It is
	// at most 1, and the state Familiar, for about 99% of the states of new episodes.
	Novelty float64 `json:"novelty"`

	// Node is the nearest node, at Distance in scaled units. The state is
	// Familiar if that is at most FamiliarWithin.
	Node           int32   `json:"node"`
	Distance       float64 `json:"distance"`
	Familiar       bool    `json:"familiar"`
	FamiliarWithin float64 `json:"familiar_within"`
	// SimilarFailures lists nearby logged states that a failure followed, nearest first, one for an episode.
	SimilarFailures []Failure `json:"similar_failures"`

	// The paper's labels of the node. HopsToRisk and Path are nil where no risky node can be reached.
	Risky      bool    `json:"risky"`
	HopsToRisk *int    `json:"hops_to_risk"`
	GradedRisk float64 `json:"graded_risk"`
	Path       *Path   `json:"path_to_risk"`
	// Reachable is the size of the reachable set, where the direction was sought in it.
	Reachable int `json:"reachable,omitempty"`

	// Version is the stream position of the last batch that the answer has learned from.
	Version uint64 `json:"version"`
}

// A HorizonRisk is the probability of a failure within a number of steps.
type HorizonRisk struct {
	Horizon int     `json:"horizon"`
	Risk    float64 `json:"risk"`
}

// A Group is the part of a direction that falls on a group of features.
type Group struct {
	Name string `json:"name"`
	// Weight is the part's length, which compares with the size of one feature's weight.
	Weight float64 `json:"weight"`
	// Share is the part's share of the direction's squared length.
	Share float64 `json:"share"`
}

// A Feature is one entry of a direction, with its name.
type Feature struct {
	Name       string  `json:"name"`
	Weight     float64 `json:"weight"`
	Value      float32 `json:"value"`
	Actionable bool    `json:"actionable"`
	// ToHalve is the change in this feature alone, in its own units, that would
	// halve the risk. It is nil where the model knows of none, or the risk is under 0.01.
	ToHalve *float64 `json:"change_to_halve_risk"`
}

// A Failure is a logged state that a failure followed within the horizon.
type Failure struct {
	Producer  string  `json:"producer"`
	Episode   string  `json:"episode"`
	Ordinal   int64   `json:"ordinal"` // of the episode
	Step      int64   `json:"step"`
	StepsLeft int64   `json:"steps_to_failure"`
	Cause     string  `json:"cause,omitempty"`
	Distance  float64 `json:"distance"` // in deviations of the features that matter, each weighted by how much
}

// A Path is a shortest way along logged transitions from a node to a risky one.
type Path struct {
	// Nodes includes both ends, unless that would be more than MaxPath.
	Nodes []int32 `json:"nodes"`
	// End is the state that represents the last of them, in the features' own units.
	End []float32 `json:"end_state"`
}

// MaxPath is the number of nodes at which a Path is cut off.
const MaxPath = 64
