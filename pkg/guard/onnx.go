package guard

import (
	"math"
	"slices"

	"github.com/brink-rl/brink/internal/actions/dynamics"
	"github.com/brink-rl/brink/internal/onnx"
)

// This file writes the graph of a guard's file. It repeats the arithmetic of look.go
// and apply.go, and tests/actions/test_guard.py fails when they differ.
//
// Comments give shapes with n states, A values in an action, K choices and M critics.
// Nodes that depend on stored tensors and the setting alone are evaluated once, when Python loads the file.

func single(value float32) onnx.Tensor { return onnx.Scalar(value) }

// A grapher holds the values of the main graph.
type grapher struct {
	*Guard
	nodes       dynamics.Nodes
	criticNodes onnx.Stack
	counted     onnx.Value // (outputs): 1 for those of the chosen danger

	z, action                          onnx.Value // (n, features) and (n, A)
	shiftInput, dangerInput, gateInput onnx.Value
	usualValues                        onnx.Value
	familiar                           onnx.Value // (n, 1)
}

// A result is what the two kinds of action have in common.
type result struct {
	guarded onnx.Value // (n, A)
	// details adds the nodes of what detailPorts declares.
	details func(*onnx.Graph) []onnx.Value
}

func (g *Guard) writeGraph(graph *onnx.Graph, nodes dynamics.Nodes) {
	w := &grapher{Guard: g, nodes: nodes, criticNodes: graph.StoreNetworks(storedCritics, g.critics...)}
	w.usualValues = graph.Store(storedUsual, onnx.Array(g.usual, g.usualShape()...))
	w.readInputs(graph)
	var r result
	if g.info.Discrete {
		r = w.choose(graph)
	} else {
		r = w.descend(graph)
	}
	graph.Output(onnx.Port{Name: "guarded_action", Type: onnx.Float, Shape: []any{"n", len(g.info.Low)}}, r.guarded)

	detail := graph.Optional(onnx.Port{Name: "detail", Type: onnx.Int64}, onnx.Scalar(int64(0)))
	ports := w.detailPorts()
	for i, value := range graph.When(graph.Op("Greater", detail, onnx.Scalar(int64(0))), ports, r.details) {
		graph.Output(ports[i], value)
	}
}

func (w *grapher) readInputs(g *onnx.Graph) {
	state := g.Input(onnx.Port{Name: "state", Type: onnx.Float, Shape: []any{"n", w.model.Features()}})
	w.action = g.Input(onnx.Port{Name: "action", Type: onnx.Float, Shape: []any{"n", len(w.info.Low)}})
	w.shiftInput = g.Optional(onnx.Port{Name: inputShift, Type: onnx.Float}, single(w.shift))
	w.dangerInput = g.Optional(onnx.Port{Name: inputDanger, Type: onnx.Int64}, onnx.Scalar(int64(w.danger)))
	w.gateInput = g.Optional(onnx.Port{Name: inputGate, Type: onnx.Int64}, onnx.Scalar(int64(w.gate)))

	g.Include(w.forecast.MarshalNovelty())
	w.familiar = g.Unsqueeze(g.Op("LessOrEqual", onnx.Value("novelty"), single(1)), 1)
	w.z = w.nodes.Scale(g, state)
	marks := make([]float32, len(dangers)*outputs)
	for at := range marks {
		if counts(at/outputs, at%outputs) {
			marks[at] = 1
		}
	}
	w.counted = g.Gather(onnx.Array(marks, len(dangers), outputs), 0, w.dangerInput)
}

// detailPorts declares the outputs that an explanation is made from. The next states are those
// after the proposed action, and then after the agent's mean action or each choice, with their shares.
func (w *grapher) detailPorts() []onnx.Port {
	const rows = "n_from_detail_1"
	usual := max(len(w.model.Actions.Choices), 1)
	return []onnx.Port{
		{Name: "familiar", Type: onnx.Bool, Shape: []any{rows, 1}},
		{Name: "next_danger", Type: onnx.Float, Shape: []any{rows, 1}},
		{Name: "push", Type: onnx.Float, Shape: []any{rows, len(w.info.Low)}},
		{Name: "next_states", Type: onnx.Float, Shape: []any{rows, 1 + usual, w.model.Features()}},
		{Name: "shares", Type: onnx.Float, Shape: []any{rows, usual}},
		{Name: "usual_action", Type: onnx.Float, Shape: []any{rows, len(w.info.Low)}},
	}
}

// each returns a vector with an entry for each value of an action.
func (w *grapher) each(value func(j int) float32) onnx.Tensor {
	values := make([]float32, len(w.info.Low))
	for j := range values {
		values[j] = value(j)
	}
	return onnx.Array(values)
}

// next follows Pass.Next for one code in each row, and returns (1, rows, features).
func (w *grapher) next(g *onnx.Graph, z, code onnx.Value) (onnx.Value, []onnx.Activation) {
	change, hidden := w.nodes.Transition.Forward(g, g.Concat(1, z, code))
	return g.Add(change, z), hidden
}

// hazard follows hazardOf, and returns (M, rows, 1).
func (w *grapher) hazard(g *onnx.Graph, logits onnx.Value) onnx.Value {
	return g.Add(g.Op("MatMul", g.Op("Softplus", logits), g.Unsqueeze(w.counted, 1)), single(leastHazard))
}

// chance returns the mean of the critics' chances, from their hazards, without the first axis.
func chance(g *onnx.Graph, hazards onnx.Value) onnx.Value {
	return g.Sub(single(1), g.Reduce("Mean", g.Op("Exp", g.Op("Neg", hazards)), 0))
}

// gated follows view.opening for the risk gate. For the slope gate it returns bySlope where a state is not safe.
func (w *grapher) gated(g *onnx.Graph, danger onnx.Value, slopeGate func(*onnx.Graph) onnx.Argument) onnx.Value {
	risk, slope := g.Subgraph(), g.Subgraph()
	port := onnx.Port{Type: onnx.Float, Shape: []any{"n", 1}}
	risk.Output(port, risk.Op("HardSigmoid", danger, onnx.Real("alpha", 1/(fullFrom-safeUpTo)), onnx.Real("beta", -safeUpTo/(fullFrom-safeUpTo))))
	slope.Output(port, slope.Where(slope.Op("Greater", danger, single(safeUpTo)), slopeGate(slope), single(0)))
	return g.Op("If", g.Op("Equal", w.gateInput, onnx.Scalar(int64(byRisk))), onnx.Body("then_branch", risk), onnx.Body("else_branch", slope))
}

// descend follows findSlopes, push and move.
func (w *grapher) descend(g *onnx.Graph) result {
	a := &w.model.Actions
	low, high, root := onnx.Array(a.Low), onnx.Array(a.High), float32(math.Sqrt(float64(a.Width())))
	infinity := float32(math.Inf(1))
	start := g.Op("Max", w.action, w.each(func(j int) float32 { return a.Clipped(j, -infinity) }))
	start = g.Op("Min", start, w.each(func(j int) float32 { return a.Clipped(j, infinity) }))
	code := g.Mul(g.Sub(start, w.each(a.Middle)), w.each(a.Gain))
	next, hidden := w.next(g, w.z, code)
	logits, criticHidden := w.criticNodes.Forward(g, next)
	hazard := w.hazard(g, logits)
	danger := chance(g, hazard)

	// The gradient starts negative, so that it ends as the way down. Only the rows of the first layer that a code multiplies matter.
	ofLogits := g.Div(g.Mul(g.Op("Sigmoid", logits), g.Div(w.counted, single(-float32(len(w.critics))))), hazard)
	ofNext := g.ReduceKeeping("Sum", w.criticNodes.Backward(g, ofLogits, criticHidden), 0)
	back := onnx.Stack{Weights: slices.Clone(w.nodes.Transition.Weights)}
	back.Weights[0] = g.Op("Slice", back.Weights[0], onnx.Indices([]int{w.model.Features()}), onnx.Indices([]int{math.MaxInt32}), onnx.Indices([]int{1}))
	back.Weights[0] = g.Mul(back.Weights[0], g.Unsqueeze(g.Op("Sign", w.each(a.Gain)), 1))
	down := g.Op("Squeeze", back.Backward(g, ofNext, hidden), onnx.Indices([]int{0}))
	down = g.Where(g.Op("Greater", g.Mul(g.Op("Sign", down), code), single(dynamics.AtBound)), single(0), down)
	length := g.Op("Max", g.ReduceKeeping("L2", down, 1), single(root*leastSteepness))

	size := w.gated(g, danger, func(g *onnx.Graph) onnx.Argument {
		return g.Op("Min", g.Div(length, g.Mul(g.Gather(w.usualValues, 0, w.dangerInput), single(root))), single(1))
	})
	// The push over root. A comparison with NaN is false, so a state that is not finite is left alone.
	acts := g.Op("And", w.familiar, g.Op("Greater", danger, single(safeUpTo)))
	push := g.Where(acts, g.Mul(down, g.Div(size, length)), single(0))
	moved := g.Add(start, g.Mul(push, g.Mul(g.Mul(w.each(a.Half), single(root)), w.shiftInput)))
	guarded := g.Op("Min", g.Op("Max", moved, g.Op("Min", start, low)), g.Op("Max", start, high))

	return result{guarded, func(g *onnx.Graph) []onnx.Value {
		usual, _ := w.nodes.Policy.Forward(g, w.z)
		usual = g.Clip(g.Pick(usual, 0, 0), -1, 1)
		baseline, _ := w.next(g, w.z, usual)
		states := g.Op("Transpose", w.nodes.Unscale(g, g.Concat(0, next, baseline)), onnx.Ints("perm", 1, 0, 2))
		ones := g.Op("Expand", single(1), g.Op("Shape", danger))
		return []onnx.Value{w.familiar, danger, g.Mul(push, single(root)), states, ones, g.Add(g.Mul(usual, w.each(a.Half)), w.each(a.Middle))}
	}}
}

// choose follows compareChoices and the switch in ApplyAll.
func (w *grapher) choose(g *onnx.Graph) result {
	a, features := &w.model.Actions, w.model.Features()
	count := len(a.Choices)
	choices := onnx.Array(slices.Concat(a.Choices...), count, a.Width())
	isProposed := g.Cast(g.Op("Equal", g.Reduce("L1", g.Sub(g.Unsqueeze(w.action, 1), choices), 2), single(0)), onnx.Float) // (n, K)
	at := func(g *onnx.Graph, values, marks onnx.Value) onnx.Value {
		return g.ReduceKeeping("Sum", g.Mul(values, marks), -1)
	}

	identity := g.Op("EyeLike", g.Op("ConstantOfShape", onnx.Indices([]int{count, count})))
	codes := g.Op("Tile", identity, g.Op("Concat", g.Op("Shape", w.z, onnx.Int("end", 1)), onnx.Indices([]int{1}), onnx.Int("axis", 0)))
	next, _ := w.next(g, g.Reshape(g.Op("Tile", w.z, onnx.Indices([]int{1, count})), -1, features), codes)
	logits, _ := w.criticNodes.Forward(g, next)
	hazards := g.Reshape(w.hazard(g, logits), 0, -1, count) // (M, n, K)
	usual, _ := w.nodes.Policy.Forward(g, w.z)
	shares, chances := g.Op("Softmax", g.Pick(usual, 0, 0)), chance(g, hazards)
	danger := at(g, chances, isProposed)

	gains := g.Op("Log", g.Div(at(g, hazards, isProposed), hazards))
	isSupported := g.Op("GreaterOrEqual", g.Op("Min", shares, at(g, shares, isProposed)), single(a.LeastShare()))
	gains = g.Where(g.Op("And", isSupported, g.Op("Greater", g.Reduce("Min", gains, 0), single(0))), g.Reduce("Mean", gains, 0), single(0))
	urge := g.Mul(g.ReduceKeeping("Max", gains, 1), w.gated(g, danger, func(*onnx.Graph) onnx.Argument { return single(1) }))
	step := g.Cast(g.Op("Ceil", g.Sub(g.Mul(g.Clip(w.shiftInput, 0, 1), single(shiftSteps)), single(shiftSlack))), onnx.Int64)
	threshold := g.Gather(g.Gather(g.Gather(w.usualValues, 0, w.dangerInput), 0, w.gateInput), 0, step)
	switches, safest := g.Op("And", w.familiar, g.Op("Greater", urge, threshold)), g.ArgMin(g.Op("Neg", gains), 1)
	guarded := g.Where(switches, g.Gather(choices, 0, safest), w.action)

	return result{guarded, func(g *onnx.Graph) []onnx.Value {
		all := g.Reshape(next, -1, count, features)
		own := g.Op("MatMul", g.Unsqueeze(isProposed, 1), all)
		isKnown := g.Op("And", w.familiar, g.Op("Greater", g.ReduceKeeping("Sum", isProposed, 1), single(0)))
		likeliest := g.Gather(choices, 0, g.ArgMin(g.Op("Neg", shares), 1))
		return []onnx.Value{isKnown, danger, g.Sub(guarded, w.action), w.nodes.Unscale(g, g.Concat(1, own, all)), shares, likeliest}
	}}
}
