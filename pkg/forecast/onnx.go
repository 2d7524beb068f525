package forecast

import (
	"math"
	"slices"

	"github.com/brink-rl/brink/internal/onnx"
)

// The onnx*.go files write the graph of a forecast's file. It repeats the arithmetic
// of predict.go and explain.go, and tests/test_forecast_file.py fails when they differ.
//
// Comments give shapes with n states, M members, B bins and C causes. A runtime spends
// about a microsecond on each node, so the path to the risk has as few as it can.
// Nodes that depend on stored tensors alone are evaluated once, when the file is loaded.

// The values of the input "detail" from which more outputs have rows.
const withCurves, withEvidence int64 = 1, 2

func single(value float32) onnx.Tensor { return onnx.Scalar(value) }
func double(value float64) onnx.Tensor { return onnx.Scalar(value) }

var notANumber = single(float32(math.NaN()))

// A grapher holds the values of the main graph that the optional outputs build on.
type grapher struct {
	*Forecast
	ensemble *ensembleNodes

	features onnx.Value   // (n, features): logged, then derived
	past     onnx.Value   // (n, steps+1, logged features), which ends with the state; empty without history
	matches  []onnx.Value // (n) for each risky rule
	row      onnx.Value   // (n) of the chain
	novelty  onnx.Value   // (n)
	floor    onnx.Value   // (n): the least risk, which is 0 for a familiar state
	risk     onnx.Value   // (n)
}

// writeGraph adds the inputs, the nodes and the outputs to a graph that has the stored tensors.
func (f *Forecast) writeGraph(g *onnx.Graph) {
	w := &grapher{Forecast: f}
	w.ensemble = w.newEnsemble(g)
	w.readStates(g)
	w.findRisk(g)
	g.Output(onnx.Port{Name: "risk", Type: onnx.Float, Shape: []any{"n"}}, w.risk)
	g.Output(onnx.Port{Name: "novelty", Type: onnx.Float, Shape: []any{"n"}}, w.novelty)

	detail := g.Optional(onnx.Port{Name: "detail", Type: onnx.Int64}, onnx.Scalar(int64(0)))
	from := func(g *onnx.Graph, level int64) onnx.Value { return g.Op("Greater", detail, onnx.Scalar(level-1)) }
	ports := slices.Concat(w.curvePorts(), w.evidencePorts())
	values := g.When(from(g, withCurves), ports, func(g *onnx.Graph) []onnx.Value {
		return append(w.curves(g), g.When(from(g, withEvidence), w.evidencePorts(), w.evidence)...)
	})
	for i, port := range ports {
		g.Output(port, values[i])
	}
}

// readStates sets the features, the past and the matches.
func (w *grapher) readStates(g *onnx.Graph) {
	logged := len(w.Settings.Features)
	state := g.Input(onnx.Port{Name: "state", Type: onnx.Float, Shape: []any{"n", logged}})
	w.features, w.matches = writeRules(g, w.schema, state)
	if w.Description.History > 0 {
		port := onnx.Port{Name: "history", Type: onnx.Float, Shape: []any{"n_or_1", "steps", logged}}
		history := g.Optional(port, onnx.Array([]float32{}, 1, 0, logged))
		now := g.Unsqueeze(state, 1)
		rows := g.Op("Concat", g.Op("Shape", state, onnx.Int("end", 1)), onnx.Indices([]int{1, 1}), onnx.Int("axis", 0))
		w.past = g.Concat(1, g.Op("Expand", history, rows), now)
	}
}

// held returns the features, bounded.
func (w *grapher) held(g *onnx.Graph) onnx.Value { return g.Clip(w.features, -largest, largest) }

// findRisk sets the row, the novelty, the floor and the risk.
func (w *grapher) findRisk(g *onnx.Graph) {
	if w.Chain == nil {
		ramps, point, excesses := w.scaled(g)
		w.risk, w.novelty = w.networkRisk(g, ramps), w.anchorNovelty(g, point, excesses)
	} else {
		w.row, w.novelty = w.chainRow(g)
		byRow := g.Clip(g.Reduce("Sum", g.Pick(onnx.Value(storedRisks), 1, w.horizonBin), 1), 0, 1)
		w.risk = g.Gather(byRow, 0, w.row)
	}
	w.novelty = g.Clip(w.novelty, 0, maxNovelty)
	w.floor = g.Op("HardSigmoid", g.Div(single(1), w.novelty), onnx.Real("alpha", -unfamiliarRisk), onnx.Real("beta", unfamiliarRisk))
	w.risk = g.Op("Max", w.risk, w.floor)
	for _, matches := range w.matches {
		w.risk = g.Where(matches, single(1), w.risk)
	}

	// The server refuses a state that is not finite. Here, a product with zeros makes its risk NaN.
	if w.past == "" || len(w.Settings.Derived) > 0 {
		w.risk = g.Add(w.risk, g.Op("MatMul", w.features, zeros(len(w.Description.Features))))
	}
	if w.past != "" {
		w.risk = g.Add(w.risk, g.Reduce("Sum", g.Op("MatMul", w.past, zeros(len(w.Settings.Features))), 1))
	}
}

// scaled returns the ramps with a last column of 1, the point, and values of which the largest is the scale's excess.
//
// All are of the form (value-start)/width, so three nodes can serve them together. That is
// slower where there are many features, and differs where a scale is so large that bounds matter.
func (w *grapher) scaled(g *onnx.Graph) (ramps, point, excesses onnx.Value) {
	const fewFeatures, ordinary = 128, 1e15
	e, features := w.ensemble, len(w.Description.Features)
	middle, reach := onnx.Value(storedMiddle), onnx.Value(storedReach)
	isLarge := func(values []float32) bool { return !onnx.AllWithin(values, -ordinary, ordinary) }
	hasLargeKnots := slices.ContainsFunc(w.Inputs, func(in input) bool { return isLarge(in.Knots) })
	if features > fewFeatures || hasLargeKnots || isLarge(w.Scale.Middle) || isLarge(w.Scale.Deviation) {
		return g.Op("Pad", e.ramps(g, w.inputValues(g)), onnx.Indices([]int{0, 0, 0, 1}), single(1)), w.point(g), w.excesses(g)
	}

	always := func(value float32) onnx.Value { return g.Op("Identity", onnx.Array([]float32{value})) }
	sources, columns := w.sources(g, w.features)
	columns = slices.Concat(columns, []int{0}, w.Space.Features)
	for j := range 2 * features {
		columns = append(columns, j%features)
	}
	starts := g.Concat(0, e.starts, always(float32(math.Inf(-1))), g.Gather(middle, 0, onnx.Indices(w.Space.Features)), middle, middle)
	widths := g.Concat(0, e.widths, always(1), g.Op("Reciprocal", onnx.Value(storedFactors)), reach, g.Op("Neg", reach))
	all := g.Div(g.Sub(g.Gather(sources, 1, onnx.Indices(columns)), starts), widths)
	parts := g.Ops("Split", 3, all, onnx.Indices([]int{len(e.inputOf) + 1, len(w.Space.Features), 2 * features}), onnx.Int("axis", 1))
	return g.Clip(parts[0], 0, 1), g.Clip(parts[1], -maxCoordinate, maxCoordinate), parts[2]
}

// excesses returns how far each feature is from the middle of its range, which is 1 at its ends.
func (w *grapher) excesses(g *onnx.Graph) onnx.Value {
	return g.Op("Abs", g.Div(g.Sub(w.features, onnx.Value(storedMiddle)), onnx.Value(storedReach)))
}

func zeros(length int) onnx.Tensor { return onnx.Array(make([]float32, length)) }

// networkRisk returns the ensemble's risk at the model's horizon, (n).
func (w *grapher) networkRisk(g *onnx.Graph, ramps onnx.Value) onnx.Value {
	// The last layer gives only the bins within the horizon, and with one cause their logits' negatives.
	causes, bins := len(w.Description.Causes), w.horizonBin+1
	stack, sign := onnx.Stack{Weights: slices.Clone(w.ensemble.Weights), Biases: slices.Clone(w.ensemble.Biases)}, float32(1)
	if causes == 1 {
		sign = -1
	}
	for _, layers := range [][]onnx.Value{stack.Weights, stack.Biases} {
		last := &layers[len(layers)-1]
		*last = g.Mul(g.Op("Slice", *last, onnx.Indices([]int{0}), onnx.Indices([]int{bins * causes}), onnx.Indices([]int{2})), single(sign))
	}
	against := stack.ForwardFolded(g, ramps)
	if causes > 1 {
		against = g.Op("Neg", g.Reduce("LogSumExp", g.Reshape(g.Clip(against, -logitLimit, logitLimit), 0, 0, bins, causes), 3))
	}
	// Sigmoid would take fewer nodes, but runtimes approximate it too roughly near zero.
	hazards := g.Reduce("Sum", g.Div(single(1/float32(len(w.Members))), g.Add(g.Op("Exp", against), single(1))), 0)
	return complement(g, g.Reduce("Prod", complement(g, hazards), 1))
}

// complement returns 1-p, held from 0 to 1.
func complement(g *onnx.Graph, p onnx.Value) onnx.Value {
	return g.Op("HardSigmoid", p, onnx.Real("alpha", -1), onnx.Real("beta", 1))
}

// upToHorizon returns 1 for each bin within the model's horizon, and 0 for the rest.
func (f *Forecast) upToHorizon() []float32 {
	marks := make([]float32, len(f.Description.Horizons))
	for b := range f.horizonBin + 1 {
		marks[b] = 1
	}
	return marks
}

// outputCauses names the columns of "risk_by_cause": the forecast's causes, and
// then those of risky rules that no logged state matched.
func (f *Forecast) outputCauses() []string {
	causes := slices.Clone(f.Description.Causes)
	for _, rule := range f.Settings.RiskyRules() {
		if !slices.Contains(causes, rule.Name) {
			causes = append(causes, rule.Name)
		}
	}
	return causes
}
