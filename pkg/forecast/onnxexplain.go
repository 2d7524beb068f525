package forecast

import (
	"math"
	"slices"

	"github.com/brink-rl/brink/internal/onnx"
)

// curvePorts declares what curves returns.
func (w *grapher) curvePorts() []onnx.Port {
	const rows = "n_from_detail_1"
	return []onnx.Port{
		{Name: "risk_by_horizon", Type: onnx.Float, Shape: []any{rows, len(w.Description.Horizons)}},
		{Name: "risk_by_cause", Type: onnx.Float, Shape: []any{rows, len(w.outputCauses())}},
		{Name: "doubt", Type: onnx.Float, Shape: []any{rows}},
		{Name: "familiar", Type: onnx.Bool, Shape: []any{rows}},
		{Name: "matches_rule", Type: onnx.Bool, Shape: []any{rows}},
	}
}

// curves follows explainer.judge.
func (w *grapher) curves(g *onnx.Graph) []onnx.Value {
	var risks, doubt onnx.Value // the first is (n, B, C)
	if w.Chain == nil {
		o := w.newOdds(g, w.inputValues(g))
		risks, doubt = accumulated(g, o), w.doubt(g, o)
	} else {
		risks, doubt = g.Gather(onnx.Value(storedRisks), 0, w.row), g.Add(w.risk, notANumber)
	}
	lack := g.Op("Relu", g.Sub(g.Unsqueeze(w.floor, 1, 2), g.ReduceKeeping("Sum", risks, 2)))
	risks = g.Add(risks, g.Div(lack, single(float32(len(w.Description.Causes)))))

	// The risk was rounded otherwise than these. They are made to meet it, so that no answer has two values.
	risk, bins := g.Unsqueeze(w.risk, 1), len(w.Description.Horizons)
	upTo, from := make([]bool, bins), make([]bool, bins)
	for b := range bins {
		upTo[b], from[b] = b <= w.horizonBin, b >= w.horizonBin
	}
	curve := g.Op("Min", g.Reduce("Sum", risks, 2), g.Where(onnx.Array(upTo), risk, single(1)))
	curve = g.Op("Max", curve, g.Where(onnx.Array(from), risk, single(0)))
	byCause := g.Pick(risks, 1, w.horizonBin)
	byCause = g.Mul(g.Div(byCause, g.Op("Max", g.ReduceKeeping("Sum", byCause, 1), single(tiny))), risk)

	causes, matchesAny := w.outputCauses(), g.Op("Expand", onnx.Scalar(false), g.Op("Shape", w.risk))
	byCause = g.Op("Pad", byCause, onnx.Indices([]int{0, 0, 0, len(causes) - len(w.Description.Causes)}))
	for i, rule := range slices.Backward(w.Settings.RiskyRules()) { // so that the first that matches wins
		only := make([]float32, len(causes))
		only[slices.Index(causes, rule.Name)] = 1
		matches := g.Unsqueeze(w.matches[i], 1)
		curve, byCause = g.Where(matches, single(1), curve), g.Where(matches, onnx.Array(only), byCause)
		doubt, matchesAny = g.Where(w.matches[i], notANumber, doubt), g.Op("Or", matchesAny, w.matches[i])
	}
	familiar := g.Op("And", g.Op("LessOrEqual", w.novelty, single(1)), g.Op("Not", g.Op("IsNaN", w.risk)))
	return []onnx.Value{curve, byCause, doubt, familiar, matchesAny}
}

// tiny is the least divisor, so that zero divided by zero is zero.
const tiny = 1e-37

// accumulated follows accumulate, and returns (n, B, C).
func accumulated(g *onnx.Graph, o oddsNodes) onnx.Value {
	alongBins := onnx.Scalar(int64(1))
	hazards, none := g.Reduce("Sum", g.Mul(o.shared, o.odds), 0), g.Reduce("Sum", o.shared, 0)
	survivals := g.Op("Exp", g.Op("CumSum", g.Op("Log", none), alongBins, onnx.Int("exclusive", 1)))
	return g.Cast(g.Op("CumSum", g.Mul(survivals, hazards), alongBins), onnx.Float)
}

// doubt follows explainer.doubt.
func (w *grapher) doubt(g *onnx.Graph, o oddsNodes) onnx.Value {
	logs := g.Mul(g.Op("Log", g.Pick(o.none, 3, 0)), g.Cast(onnx.Array(w.upToHorizon()), onnx.Double))
	survivals := g.Op("Exp", g.Reduce("Sum", logs, 2))
	deviations := g.Sub(survivals, g.Reduce("Mean", survivals, 0))
	return g.Cast(g.Op("Sqrt", g.Reduce("Mean", g.Mul(deviations, deviations), 0)), onnx.Float)
}

// evidencePorts declares what evidence returns.
func (w *grapher) evidencePorts() []onnx.Port {
	const rows = "n_from_detail_2"
	features := len(w.Description.Features)
	return []onnx.Port{
		{Name: "direction", Type: onnx.Float, Shape: []any{rows, features}},
		{Name: "direction_by_cause", Type: onnx.Float, Shape: []any{rows, len(w.Description.Causes), features}},
		{Name: "features", Type: onnx.Float, Shape: []any{rows, features}},
		{Name: "similar", Type: onnx.Int64, Shape: []any{rows, listedFailures}},
		{Name: "similar_distance", Type: onnx.Float, Shape: []any{rows, listedFailures}},
	}
}

// evidence follows explainer.explain.
func (w *grapher) evidence(g *onnx.Graph) []onnx.Value {
	slopes := w.slopes(g)
	directions := g.Div(slopes, g.Op("Max", g.ReduceKeeping("Max", g.Op("Abs", slopes), 2), single(tiny)))
	if w.Chain != nil {
		hops := g.Unsqueeze(g.Gather(onnx.Value(storedHops), 0, w.row), 1)
		tooFar := g.Op("Greater", hops, onnx.Scalar(int32(w.schema.Settings().Depth)))
		directions = g.Where(g.Op("Or", tooFar, g.Op("Equal", hops, onnx.Scalar(int32(noHops)))), notANumber, directions)
	}
	each := g.Op("Slice", directions, onnx.Indices([]int{-len(w.Description.Causes)}), onnx.Indices([]int{math.MaxInt32}))
	examples, distances := w.similar(g)
	return []onnx.Value{g.Pick(directions, 0, 0), g.Op("Transpose", each, onnx.Ints("perm", 1, 0, 2)), w.features, examples, distances}
}
