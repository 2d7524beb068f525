package view

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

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
	// A map scores nodes with at most so many values, and a report's has at most so many features as axes.
	scoredValues, reportAxes = 16_000_000, 24
)

// A Map places nodes on axes. Its series have an entry for each node that is shown.
type Map struct {
	// Axes lists the features, then the first principal components of the nodes.
	Axes    []Axis         `json:"axes"`
	Columns map[int]Series `json:"columns"` // by axis, for those that were asked for
	// Risk is what the model says of a node's state, with no past.
	Risk   Series `json:"risk"`
	Visits Series `json:"visits"`
	Nodes  int    `json:"nodes"` // shown or not
}

// An Axis is a feature or a principal component.
type Axis struct {
	Name string `json:"name"`
	// A state's place on a component is Offset plus the sum of its values times Weights.
	Weights  []float64 `json:"weights,omitempty"`
	Offset   float64   `json:"offset,omitempty"`
	Variance float64   `json:"variance,omitempty"` // the component's share
}

// NewMap places as many nodes, evenly chosen, as take no more than the given number of values. It
// places them on the wanted axes, ignoring any that there is not, or else on those that matter most.
func NewMap(ctx context.Context, m *engine.Explainer, wanted []int, values int) (Map, error) {
	features, spans := m.Schema().Features(), m.Scale().Span
	result := Map{Columns: map[int]Series{}, Nodes: m.Graph().Len(), Risk: Series{}, Visits: Series{}}
	for _, name := range features {
		result.Axes = append(result.Axes, Axis{Name: name})
	}
	result.Axes = append(result.Axes, principalAxes(m, someNodes(m, sampledValues/len(features)))...)
	if wanted == nil {
		wanted = mainAxes(m, len(result.Axes))
	}
	wanted = slices.DeleteFunc(slices.Compact(slices.Clone(wanted)), func(axis int) bool { return axis >= len(result.Axes) })
	for nodes := range slices.Chunk(someNodes(m, min(values/(len(wanted)+2), scoredValues/len(features))), 1024) {
		logged := episode.Rows{Width: len(m.Settings().Features)}
		for _, id := range nodes {
			state := m.State(id)
			logged.Values = append(logged.Values, state[:logged.Width]...)
			result.Visits = append(result.Visits, float32(m.Graph().Node(id).Visits))
			for _, axis := range wanted {
				result.Columns[axis] = append(result.Columns[axis], result.Axes[axis].place(state, axis, spans))
			}
		}
		risks, err := risksOf(ctx, m, logged)
		if err != nil {
			return Map{}, err
		}
		result.Risk = append(result.Risk, risks...)
	}
	return result, nil
}

// risksOf gives none where there is no forecast, or it does not take the states.
func risksOf(ctx context.Context, m *engine.Explainer, states episode.Rows) (Series, error) {
	series := blank(states.Len())
	if m.Forecast == nil || m.Schema().CheckStates(states) != nil {
		return series, ctx.Err()
	}
	risks, err := m.Forecast.Risks(ctx, forecast.States{Rows: states})
	for i, risk := range risks {
		series[i] = shortRisk(risk)
	}
	return series, err
}

// mainAxes returns the features that the forecast uses most, and the components.
func mainAxes(m *engine.Explainer, axes int) []int {
	all, features := make([]int, axes), len(m.Schema().Features())
	for axis := range all {
		all[axis] = axis
	}
	if m.Forecast != nil {
		importance := m.Forecast.Info().Importance
		slices.SortStableFunc(all[:features], func(a, b int) int { return cmp.Compare(importance[b], importance[a]) })
	}
	return slices.Delete(all, min(reportAxes, features), features)
}

// someNodes returns at most n nodes, evenly chosen.
func someNodes(m *engine.Explainer, n int) []stategraph.NodeID {
	all := make([]stategraph.NodeID, m.Graph().Len())
	for id := range all {
		all[id] = stategraph.NodeID(id)
	}
	return spread(all, n)
}

// place returns where a state lies on the axis, which has the given index.
func (a Axis) place(state []float32, index int, spans []float64) float32 {
	if a.Weights == nil {
		return round(float64(state[index]), placesFor(spans[index]))
	}
	sum := a.Offset
	for f, value := range state {
		sum += a.Weights[f] * float64(value)
	}
	return round(sum, 3)
}

func principalAxes(m *engine.Explainer, nodes []stategraph.NodeID) []Axis {
	width, spans := len(m.Schema().Features()), m.Scale().Span
	if width <= 2 || len(nodes) <= components {
		return nil
	}
	points, mean := mat.NewDense(len(nodes), width, nil), make([]float64, width)
	for i, id := range nodes {
		for f, value := range m.State(id) {
			points.Set(i, f, float64(value)/spans[f])
			mean[f] += points.At(i, f) / float64(len(nodes))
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
		axes[c] = Axis{
			Name: fmt.Sprintf("Component %d", c+1), Variance: variances[c] / floats.Sum(variances),
			Weights: floats.DivTo(make([]float64, width), loadings, spans), Offset: -floats.Dot(loadings, mean),
		}
	}
	return axes
}
