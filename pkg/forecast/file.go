package forecast

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/brink-rl/brink/internal/kernel/matrix"
	"github.com/brink-rl/brink/internal/onnx"
)

// fileFormat is described in docs/forecast-file.md.
var fileFormat = onnx.Format{Kind: "forecast", Version: 1}

// The names of the stored tensors.
const (
	storedMiddle, storedReach               = "scale.middle", "scale.reach"
	storedKnots, storedMoves, storedGains   = "inputs.knots", "inputs.moves", "inputs.gains"
	storedFactors, storedExamples           = "space.factors", "space.examples"
	storedAnchors, storedRadius             = "space.anchors", "space.radius"
	storedStates, storedRisks, storedHops   = "chain.states", "chain.risks", "chain.hops"
	storedShares, storedWeights, storedBias = "member%d.shares", "member%d.weights%d", "member%d.bias%d"
)

// A layout is the part of a file's metadata that says how its tensors fit together.
type layout struct {
	Deviations []float32     `json:"deviations"`
	Inputs     []inputLayout `json:"inputs"`
	Layers     []int         `json:"layers"` // how many each member has
	Space      []int         `json:"space"`
}

type inputLayout struct {
	Feature int     `json:"feature"`
	Summary summary `json:"summary"`
	Knots   int     `json:"knots"` // how many
	Levels  bool    `json:"levels"`
}

// sections returns pointers to what the metadata holds as JSON, by key.
func (c *content) sections(l *layout) map[string]any {
	return map[string]any{"forecast": &c.Description, "settings": &c.Settings, "examples": &c.Witnesses, "layout": l}
}

// MarshalBinary returns the forecast's file: an ONNX model that gives its answers
// in any runtime, and from which Read restores it. Equal forecasts give equal bytes.
func (f *Forecast) MarshalBinary() ([]byte, error) {
	g := onnx.NewGraph(fileFormat.Kind)
	sections := f.sections(f.store(g))
	sections["outputs"] = map[string]any{"causes": f.outputCauses(), "high": highRisk, "raised": raisedRisk, "doubted": doubtedRisk}
	f.writeGraph(g)
	metadata := map[string]string{}
	for key, section := range sections {
		text, err := json.Marshal(section)
		if err != nil {
			return nil, fmt.Errorf("writing the forecast's metadata %q: %w", key, err)
		}
		metadata[key] = string(text)
	}
	return fileFormat.Marshal(g, metadata), nil
}

// store adds the content's arrays to a graph, and returns their layout.
func (c *content) store(g *onnx.Graph) *layout {
	l := &layout{Deviations: c.Scale.Deviation, Space: c.Space.Features}
	g.Store(storedMiddle, onnx.Array(c.Scale.Middle))
	g.Store(storedReach, onnx.Array(c.Scale.Reach))

	var knots, moves, gains []float32
	for _, in := range c.Inputs {
		l.Inputs = append(l.Inputs, inputLayout{in.Feature, in.Summary, len(in.Knots), in.Levels})
		knots, moves, gains = append(knots, in.Knots...), append(moves, in.Move), append(gains, in.Gain)
	}
	g.Store(storedKnots, onnx.Array(knots))
	g.Store(storedMoves, onnx.Array(moves))
	g.Store(storedGains, onnx.Array(gains))

	for k, m := range c.Members {
		l.Layers = append(l.Layers, len(m.Network.Layers))
		g.Store(fmt.Sprintf(storedShares, k), onnx.Array(m.Shares))
		for n, layer := range m.Network.Layers {
			g.Store(fmt.Sprintf(storedWeights, k, n), unpadded(layer.Weights))
			g.Store(fmt.Sprintf(storedBias, k, n), onnx.Array(layer.Bias[:layer.Weights.Cols]))
		}
	}

	g.Store(storedFactors, onnx.Array(c.Space.Factors))
	g.Store(storedAnchors, inRows(c.Anchors, len(c.Space.Features)))
	g.Store(storedRadius, onnx.Scalar(c.Radius))
	g.Store(storedExamples, inRows(c.Examples, len(c.Space.Features)))
	if d := &c.Description; c.Chain != nil {
		g.Store(storedStates, inRows(c.Chain.States, len(d.Features)))
		g.Store(storedRisks, onnx.Array(c.Chain.Risks, len(c.Chain.Hops), len(d.Horizons), len(d.Causes)))
		g.Store(storedHops, onnx.Array(c.Chain.Hops))
	}
	return l
}

func inRows(values []float32, width int) onnx.Tensor {
	return onnx.Array(values, len(values)/width, width)
}

func unpadded(m matrix.Matrix[float32]) onnx.Tensor {
	rows := make([][]float32, m.Rows)
	for i := range rows {
		rows[i] = m.Row(i)
	}
	return inRows(slices.Concat(rows...), m.Cols)
}
