package api

import (
	"encoding/json"
	"fmt"
)

// A FilterQuery asks for actions to be brought within limits.
type FilterQuery struct {
	Limits  Limits   `json:"limits"`
	Actions []Vector `json:"actions"`
}

// Filtered answers a FilterQuery, with a result for each action.
type Filtered struct {
	Results []FilterResult `json:"results"`
}

// Limits declare which actions are feasible: those that keep all of them.
type Limits struct {
	// Version may be left out, and is then 1.
	Version int `json:"version,omitempty"`
	// Anchor is a safe action, strictly within every limit.
	Anchor Vector `json:"anchor"`
	// Low and High bound each value of an action. Either may be left out, and a null in one is no bound.
	Low    []*float64 `json:"low,omitempty"`
	High   []*float64 `json:"high,omitempty"`
	Linear []Linear   `json:"linear,omitempty"`
	Balls  []Ball     `json:"balls,omitempty"`
}

// A Linear limit holds the actions whose values, times Weights, sum to at most AtMost.
type Linear struct {
	Weights Vector   `json:"weights"`
	AtMost  *float64 `json:"at_most"`
}

// A Ball holds the actions within a Euclidean distance of its center.
type Ball struct {
	Center Vector  `json:"center"`
	Radius float64 `json:"radius"`
}

// A Vector is an action, or a number for each of its values. In JSON it may hold
// no null, which is how some encoders write NaN, and which would be read as 0.
type Vector []float64

func (v *Vector) UnmarshalJSON(data []byte) error {
	var values []any
	if json.Unmarshal(data, &values) != nil {
		return fmt.Errorf("it is %.40s, and must be a list of finite numbers, such as [0, 0.5]", data)
	}
	*v = make(Vector, len(values))
	for i, value := range values {
		switch value := value.(type) {
		case float64:
			(*v)[i] = value
		case nil:
			return fmt.Errorf("value %d is null, and must be a number", i)
		case string:
			return fmt.Errorf("value %d is the text %.40q, and must be a number: write it without quotes", i, value)
		default:
			return fmt.Errorf("value %d is %.40s, and must be a number", i, fmt.Sprint(value))
		}
	}
	return nil
}

// A FilterResult is a feasible action.
type FilterResult struct {
	Action []float64 `json:"action"`
	// Kept is the share of the way from the anchor to the given action: 1 if that was feasible.
	Kept float64 `json:"kept"`
}
