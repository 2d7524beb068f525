package view

import (
	"cmp"
	"math"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"

	"github.com/brink-rl/brink/internal/engine"
)

// A Scale says how large each feature is, in its own units, for a reader who edits states.
type Scale struct {
	Span []float64 `json:"span"` // of one scaled unit
	// These are over a sample of the nodes. A constant feature has its span as its deviation.
	Low       []float64 `json:"low"`
	High      []float64 `json:"high"`
	Deviation []float64 `json:"deviation"`
}

// NewScale measures the features of a model. One without nodes has only their spans.
func NewScale(m *engine.Explainer) Scale {
	scale, nodes := Scale{Span: m.Scale().Span}, someNodes(m, sampledValues/len(m.Schema().Features()))
	if len(nodes) == 0 {
		return scale
	}
	values, visits := make([]float64, len(nodes)), make([]float64, len(nodes))
	states := make([][]float32, len(nodes))
	for i, id := range nodes {
		states[i], visits[i] = m.State(id), float64(m.Graph().Node(id).Visits)
	}
	for f, span := range scale.Span {
		for i, state := range states {
			values[i] = float64(state[f])
		}
		scale.Low, scale.High = append(scale.Low, floats.Min(values)), append(scale.High, floats.Max(values))
		scale.Deviation = append(scale.Deviation, cmp.Or(math.Sqrt(max(stat.PopVariance(values, visits), 0)), span))
	}
	return scale
}
