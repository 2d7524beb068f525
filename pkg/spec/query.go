package spec

import (
	"cmp"
	"fmt"
	"slices"
)

// The objectives that every model has. Any of its columns is one too, and so is "reward".
const (
	ObjectiveRisk   = "risk"
	ObjectiveGraded = "graded_risk"
)

// A Query says what to explain. A zero field takes the model's setting.
type Query struct {
	// Objective is what the direction raises. The default is ObjectiveRisk.
	Objective string `json:"objective,omitempty"`
	Direction string `json:"direction,omitempty"`
	Depth     int    `json:"depth,omitempty"`
}

// WithDefaults returns the query with the model's setting in each zero field.
func (s *Schema) WithDefaults(q Query) Query {
	return Query{
		Objective: cmp.Or(q.Objective, ObjectiveRisk),
		Direction: cmp.Or(q.Direction, s.settings.Direction),
		Depth:     cmp.Or(q.Depth, s.settings.Depth),
	}
}

// CheckQuery returns an error where a model could not answer the query.
func (s *Schema) CheckQuery(q Query) error {
	q = s.WithDefaults(q)
	if objectives := append([]string{ObjectiveRisk, ObjectiveGraded}, s.columns...); !slices.Contains(objectives, q.Objective) {
		return fmt.Errorf("there is no objective %.40q; choose one of %q, or add it to the model's columns", q.Objective, objectives)
	}
	return cmp.Or(checkDirection(q.Direction), checkBetween("depth", q.Depth, 1, MaxDepth))
}
