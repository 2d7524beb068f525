package dynamics

import (
	"math"
	"slices"

	"github.com/brink-rl/brink/internal/onnx"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/episode"
)

// The names of what a file stores.
const (
	storedCenter, storedSpread     = "state.center", "state.spread"
	storedTransition, storedPolicy = "transition", "policy"
	// Key is that of the metadata which holds a Description.
	Key = "dynamics"
)

// A Description is the part of a model that a file holds as JSON.
type Description struct {
	Actions
	Check api.TransitionCheck `json:"check"`
}

// Nodes add a model's arithmetic to a graph. Comments give shapes with n states.
type Nodes struct {
	Description        Description
	Transition, Policy onnx.Stack
}

// Store adds the model's arrays to a graph. The caller puts the Description into the metadata.
func (m *Model) Store(g *onnx.Graph) Nodes {
	g.Store(storedCenter, onnx.Array(m.Center))
	g.Store(storedSpread, onnx.Array(m.Spread))
	return Nodes{Description{m.Actions, m.Check}, g.StoreNetworks(storedTransition, m.Transition), g.StoreNetworks(storedPolicy, m.Policy)}
}

// Scale follows Model.Scale.
func (Nodes) Scale(g *onnx.Graph, states onnx.Value) onnx.Value {
	tail := onnx.Scalar[float32](Tail)
	return g.Mul(g.Op("Asinh", g.Div(g.Sub(states, onnx.Value(storedCenter)), g.Mul(onnx.Value(storedSpread), tail))), tail)
}

// Unscale follows Model.Unscale.
func (Nodes) Unscale(g *onnx.Graph, z onnx.Value) onnx.Value {
	tail := onnx.Scalar[float32](Tail)
	deviations := g.Op("Sinh", g.Div(g.Clip(z, -Largest, Largest), tail))
	return g.Clip(g.Add(g.Mul(deviations, g.Mul(onnx.Value(storedSpread), tail)), onnx.Value(storedCenter)), -math.MaxFloat32, math.MaxFloat32)
}

// Read returns the model of so many features that Store stored, or nil after a fault.
func Read(r *onnx.Reader, features int) *Model {
	var d Description
	r.JSON(Key, &d)
	width := d.Width()
	isWide := func(values []float32) bool { return len(values) == width }
	fits := width > 0 && width <= episode.MaxWidth && isWide(d.High) && isWide(d.Noise) && len(d.ClipsLow) == width && len(d.ClipsHigh) == width
	r.Require(fits && !slices.ContainsFunc(d.Choices, func(choice []float32) bool { return !isWide(choice) }), "its actions differ in size")
	r.Require(d.CodeSize() > 0 && d.CodeSize() <= episode.MaxWidth && slices.IsSortedFunc(d.Choices, slices.Compare), "its choices are out of order")
	m := &Model{Center: r.Finite(storedCenter, features), Spread: r.Floats(storedSpread, leastSpread, math.MaxFloat32, features), Actions: d.Actions, Check: d.Check}
	transition, policy := r.Networks(storedTransition, features+d.CodeSize(), features), r.Networks(storedPolicy, features, d.CodeSize())
	if r.Fault != nil {
		return nil
	}
	m.Transition, m.Policy = transition[0], policy[0]
	return m
}

// alone is the format of a model that is stored by itself, for Brink's own use.
var alone = onnx.Format{Kind: "transition model", Version: 1}

// MarshalBinary encodes the model for Unmarshal.
func (m *Model) MarshalBinary() ([]byte, error) {
	g := onnx.NewGraph(Key)
	metadata, err := onnx.Encode(map[string]any{Key: m.Store(g).Description})
	return alone.Marshal(g, metadata), err
}

// Unmarshal returns the model of so many features that MarshalBinary encoded.
func Unmarshal(data []byte, features int) (*Model, error) {
	file, err := alone.Read(data)
	if err != nil {
		return nil, err
	}
	r := &onnx.Reader{File: file}
	m := Read(r, features)
	return m, r.Fault
}
