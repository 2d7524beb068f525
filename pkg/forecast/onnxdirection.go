package forecast

import (
	"math"
	"slices"

	"github.com/brink-rl/brink/internal/onnx"
)

// In this file, T counts the risks that have a direction: that of any cause, and then that of each cause where there are several.

// slopes follows explainer.slopes, but for a factor, and returns (T, n, features).
func (w *grapher) slopes(g *onnx.Graph) onnx.Value {
	var smooth, levelled []int // ramps, and inputs
	var features []int         // of each effect
	for k, j := range w.ensemble.inputOf {
		if !w.Inputs[j].Levels {
			smooth, features = append(smooth, k), append(features, w.Inputs[j].Feature)
		}
	}
	for j, in := range w.Inputs {
		if in.Levels {
			levelled, features = append(levelled, j), append(features, in.Feature)
		}
	}
	values := w.inputValues(g)
	var effects []onnx.Value
	if len(smooth) > 0 {
		effects = append(effects, g.Gather(w.gradients(g, values), 3, onnx.Indices(smooth)))
	}
	if len(levelled) > 0 {
		effects = append(effects, w.jumps(g, values, levelled))
	}

	// Effects are summed into a column for each feature that has any. Column 0 stays zero, for all the others.
	columnOfFeature, columnOfEffect, columns := make([]int, len(w.Description.Features)), make([]int, len(features)), []int{0}
	for k, feature := range features {
		if columnOfFeature[feature] == 0 {
			columnOfFeature[feature], columns = len(columns), append(columns, len(columns))
		}
		columnOfEffect[k] = columnOfFeature[feature]
	}
	belongs := g.Cast(g.Op("Equal", onnx.Indices(columnOfEffect, len(features), 1), onnx.Indices(columns)), onnx.Float)
	sides := g.Op("MatMul", g.Concat(3, effects...), belongs)
	below, above := g.Pick(sides, 2, 0), g.Pick(sides, 2, 1)
	towardsSafety := g.Where(g.Op("Greater", below, g.Op("Neg", above)), g.Op("Relu", below), g.Op("Min", above, single(0)))
	return g.Gather(towardsSafety, 2, onnx.Indices(columnOfFeature))
}

// gradients follows addGradients, and returns the effect of each ramp on either side, (T, n, 2, K).
func (w *grapher) gradients(g *onnx.Graph, values onnx.Value) onnx.Value {
	o, e := w.newOdds(g, values), w.ensemble
	ofRamps := g.Reduce("Sum", e.Backward(g, w.logitGradient(g, o), o.hidden), 1)
	inputOf := onnx.Indices(e.inputOf)
	moves, gains := g.Gather(onnx.Value(storedMoves), 0, inputOf), g.Gather(onnx.Value(storedGains), 0, inputOf)
	at := e.ramps(g, values)
	below, above := g.Sub(at, e.ramps(g, g.Sub(values, moves))), g.Sub(e.ramps(g, g.Add(values, moves)), at)
	changes := g.Concat(1, g.Unsqueeze(below, 1), g.Unsqueeze(above, 1))
	return g.Mul(g.Unsqueeze(ofRamps, 2), g.Mul(changes, gains))
}

// jumps follows addJumps, and returns the effect of each of J inputs on either side, (T, n, 2, J).
// Each state goes through the networks 2J times.
func (w *grapher) jumps(g *onnx.Graph, values onnx.Value, inputs []int) onnx.Value {
	inputOf := onnx.Indices(w.ensemble.inputOf)
	isMoved := g.Op("Equal", onnx.Indices(inputs, len(inputs), 1), inputOf)
	moves := g.Where(isMoved, g.Gather(onnx.Value(storedMoves), 0, inputOf), single(0))
	moved := g.Add(g.Unsqueeze(values, 1), g.Concat(0, g.Op("Neg", moves), moves)) // (n, 2J, K)

	a := w.newAlone(g, w.newOdds(g, g.Reshape(moved, -1, len(w.ensemble.inputOf))))
	logits := g.Sub(g.Op("Log", a.risk), g.Op("Max", a.logSurvival, double(math.Log(leastSurvival))))
	logits = g.Reshape(logits, 0, -1, 2, len(inputs))
	changes := g.Cast(g.Sub(g.Pick(logits, 2, 1), g.Pick(logits, 2, 0)), onnx.Float)
	halves := g.Mul(g.Gather(onnx.Value(storedGains), 0, onnx.Indices(inputs)), onnx.Array([]float32{0.5, 0.5}, 2, 1))
	return g.Mul(g.Unsqueeze(changes, 2), halves)
}

// An aloneNodes follows riskAlone, and holds the steps to it.
type aloneNodes struct {
	isCounted         onnx.Tensor // (T, 1, 1, 1, C): the causes that make up each risk
	counted           onnx.Value  // (T, M, n, B, 1): the sum of their odds
	hazard, none      onnx.Value  // (T, 1, n, B, 1), and the same without T
	inverse           onnx.Value  // of their sum, or 0 beyond the horizon
	risk, logSurvival onnx.Value  // (T, 1, n, 1, 1)
}

func (w *grapher) newAlone(g *onnx.Graph, o oddsNodes) aloneNodes {
	causes := len(w.Description.Causes)
	counts := slices.Repeat([]bool{true}, causes)
	for c := 0; c < causes && causes > 1; c++ {
		counts = append(counts, make([]bool, causes)...)
		counts[(c+1)*causes+c] = true
	}
	a := aloneNodes{isCounted: onnx.Array(counts, len(counts)/causes, 1, 1, 1, causes)}
	a.counted = g.ReduceKeeping("Sum", g.Where(a.isCounted, o.odds, double(0)), 4)
	a.hazard, a.none = g.ReduceKeeping("Sum", g.Mul(o.shared, a.counted), 1), g.ReduceKeeping("Sum", o.shared, 0)

	within := g.Cast(onnx.Array(w.upToHorizon(), len(w.Description.Horizons), 1), onnx.Double)
	total := g.Add(a.none, a.hazard)
	a.inverse = g.Div(within, total)
	logs := g.Mul(g.Op("Log", g.Div(a.none, total)), within)
	survivals := g.Op("Exp", g.Op("CumSum", logs, onnx.Scalar(int64(3)), onnx.Int("exclusive", 1)))
	a.risk, a.logSurvival = g.ReduceKeeping("Sum", g.Mul(survivals, g.Mul(a.hazard, a.inverse)), 3), g.ReduceKeeping("Sum", logs, 3)
	return a
}

// logitGradient follows weighHazards and outputGradient, and returns (T, M, n, B*C).
func (w *grapher) logitGradient(g *onnx.Graph, o oddsNodes) onnx.Value {
	a := w.newAlone(g, o)
	ofHazard := g.Div(a.inverse, a.risk)
	againstNone := g.Div(g.Mul(ofHazard, a.hazard), a.none)
	others := g.ReduceKeeping("Sum", g.Where(a.isCounted, double(0), o.odds), 4)
	own := g.Where(a.isCounted, g.Add(others, double(1)), g.Op("Neg", a.counted))
	gradient := g.Mul(g.Mul(g.Mul(o.shared, o.none), o.odds), g.Add(g.Mul(ofHazard, own), againstNone))
	return g.Reshape(g.Cast(gradient, onnx.Float), 0, 0, 0, len(w.Description.Horizons)*len(w.Description.Causes))
}
