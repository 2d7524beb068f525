package forecast

import (
	"github.com/brink-rl/brink/internal/onnx"
)

// fileFormat is described in README.md.
var fileFormat = onnx.Format{Kind: "forecast", Version: 1}

// The names of the stored tensors.
const (
	storedMiddle, storedReach             = "scale.middle", "scale.reach"
	storedKnots, storedMoves, storedGains = "inputs.knots", "inputs.moves", "inputs.gains"
	storedFactors, storedExamples         = "space.factors", "space.examples"
	storedAnchors, storedRadius           = "space.anchors", "space.radius"
	storedStates, storedRisks, storedHops = "chain.states", "chain.risks", "chain.hops"
	storedMembers                         = "members"
)

// A layout is the part of a file's metadata that says how its tensors fit together.
type layout struct {
	Deviations []float32     `json:"deviations"`
	Inputs     []inputLayout `json:"inputs"`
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
	sections["outputs"] = map[string]any{
		"causes": f.outputCauses(), "groups": f.schema.Groups(), "high": highRisk, "raised": raisedRisk, "doubted": doubtedRisk,
	}
	f.writeGraph(g)
	metadata, err := onnx.Encode(sections)
	if err != nil {
		return nil, err
	}
	return fileFormat.Marshal(g, metadata), nil
}

// MarshalNovelty returns the part of the file's graph that finds "novelty" from "state", as an
// ONNX GraphProto with no inputs or outputs. A guard's file includes it.
func (f *Forecast) MarshalNovelty() []byte {
	g := onnx.NewPart(fileFormat.Kind + ".")
	f.store(g)
	w := &grapher{Forecast: f}
	w.features, _ = writeRules(g, f.schema, "state")
	if f.Chain != nil {
		_, novelty := w.chainRow(g)
		return g.MarshalPart("novelty", novelty)
	}
	return g.MarshalPart("novelty", w.anchorNovelty(g, w.point(g), w.excesses(g)))
}

// store adds the content's arrays, but for the members', to a graph, and returns their layout.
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
