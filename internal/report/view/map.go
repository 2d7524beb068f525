package view

import (
	"context"
	"fmt"
	"math"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"github.com/brink-rl/brink/internal/engine"
	"github.com/brink-rl/brink/internal/engine/stategraph"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/forecast"
)

const (
	components = 3
	// The components, and the features' ranges, come from nodes with about so many values.
	sampledValues = 200_000
)

// A Map places nodes on axes. Its series have an entry for each node that is shown.
type Map struct {
	// Axes lists the features, then the first principal components of the nodes.
	Axes    []Axis         `json:"axes"`
	Columns map[int]Series `json:"columns"` // by axis, for those that were asked for
	Risk    Series         `json:"risk"`
	Visits  Series         `json:"visits"`
	Nodes   int            `json:"nodes"` // shown or not
}

// An Axis is a feature or a principal component.
type Axis struct {
	Name string `json:"name"`
	// A state's place on a component is Offset plus the sum of its values times Weights.
	Weights  []float64 `json:"weights,omitempty"`
	Offset   float64   `json:"offset,omitempty"`
	Variance float64   `json:"variance,omitempty"` // the component's share

	loadings []float64 // of scaled features
	centre   float64
}

// NewMap places as many nodes, evenly chosen, as take no more than the given
// number of values, on the wanted axes or else on all. It ignores an axis that there is not.
func NewMap(m *engine.Explainer, wanted []int, values int) Map {
	g, features := m.Graph(), m.Schema().Features()
	result := Map{Columns: map[int]Series{}, Nodes: g.Len()}
	for _, name := range features {
		result.Axes = append(result.Axes, Axis{Name: name})
	}
	result.Axes = append(result.Axes, principalAxes(m, someNodes(m, sampledValues/len(features)))...)
	if wanted == nil {
		for axis := range result.Axes {
			wanted = append(wanted, axis)
		}
	}
	shown := someNodes(m, values/(len(wanted)+2))
	result.Risk, result.Visits = blank(len(shown)), make(Series, len(shown))
	states := episode.Rows{Width: len(m.Settings().Features)}
	for i, id := range shown {
		result.Visits[i] = float32(g.Node(id).Visits)
		states.Values = append(states.Values, m.State(id)[:states.Width]...)
	}
	if m.Forecast != nil && len(shown) > 0 {
		risks, _ := m.Forecast.Risks(context.Background(), forecast.States{Rows: states})
		for i, risk := range risks {
			result.Risk[i] = round(risk, 3)
		}
	}
	for _, axis := range wanted {
		if axis < len(result.Axes) {
			result.Columns[axis] = result.Axes[axis].place(m, axis, shown)
		}
	}
	return result
}

// someNodes returns at most n nodes, evenly chosen.
func someNodes(m *engine.Explainer, n int) []stategraph.NodeID {
	all := make([]stategraph.NodeID, m.Graph().Len())
	for id := range all {
		all[id] = stategraph.NodeID(id)
	}
	return spread(all, n)
}

func (a Axis) place(m *engine.Explainer, index int, nodes []stategraph.NodeID) Series {
	column := make(Series, len(nodes))
	if a.loadings == nil {
		places := placesFor(m.Scale().Span[index])
		for i, id := range nodes {
			column[i] = round(m.Scale().Raw(index, float64(m.Graph().Point(id)[index])), places)
		}
		return column
	}
	for i, id := range nodes {
		sum := -a.centre
		for f, z := range m.Graph().Point(id) {
			sum += a.loadings[f] * float64(z)
		}
		column[i] = round(sum, 3)
	}
	return column
}

func principalAxes(m *engine.Explainer, nodes []stategraph.NodeID) []Axis {
	width, scale := m.Graph().Width(), m.Scale()
	if width <= 2 || len(nodes) <= components {
		return nil
	}
	points, mean := mat.NewDense(len(nodes), width, nil), make([]float64, width)
	for i, id := range nodes {
		for f, z := range m.Graph().Point(id) {
			points.Set(i, f, float64(z))
			mean[f] += float64(z) / float64(len(nodes))
		}
	}
	var analysis stat.PC
	if !analysis.PrincipalComponents(points, nil) {
		return nil
	}
	var vectors mat.Dense
	analysis.VectorsTo(&vectors)
	variances := analysis.VarsTo(nil)
	axes := make([]Axis, components)
	for c := range axes {
		loadings := mat.Col(nil, c, &vectors)
		// A fixed sign keeps a growing map from flipping over.
		floats.Scale(math.Copysign(1, floats.Max(loadings)+floats.Min(loadings)), loadings)
		weights, centre := floats.DivTo(make([]float64, width), loadings, scale.Span), floats.Dot(loadings, mean)
		axes[c] = Axis{
			Name: fmt.Sprintf("Component %d", c+1), Variance: variances[c] / floats.Sum(variances),
			Weights: weights, Offset: -centre - floats.Dot(weights, scale.Offset), loadings: loadings, centre: centre,
		}
	}
	return axes
}
