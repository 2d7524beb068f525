package forecast

import (
	"fmt"
	"slices"

	"github.com/brink-rl/brink/internal/onnx"
)

// logitLimit is the bound that matrix.Exp puts on its argument.
const logitLimit = 40

// The ensembleNodes are the members' weights, arranged for a runtime.
//
// A table's value between two knots is its first row, plus the change from each
// row to the next times a ramp that rises from 0 to 1 between their knots. So the
// first layer becomes a product with K ramps. Members of one depth form a stack,
// padded with zeros to the widest, and go through each layer together.
type ensembleNodes struct {
	inputOf        []int      // the input of each ramp
	starts, widths onnx.Value // (K) of the ramps
	stacks         []stack
	shares         onnx.Value // (M, 1, B), in the order of the stacks
}

type stack struct {
	members         []int
	weights, biases []onnx.Value // for each layer, (members, inputs, units) and (members, 1, units)
}

func (w *grapher) newEnsemble(g *onnx.Graph) *ensembleNodes {
	e := &ensembleNodes{}
	var firsts, lowers, uppers []int // rows of a table
	row := 0
	for j, in := range w.Inputs {
		firsts = append(firsts, row)
		for k := range len(in.Knots) - 1 {
			e.inputOf, lowers, uppers = append(e.inputOf, j), append(lowers, row+k), append(uppers, row+k+1)
		}
		row += len(in.Knots)
	}
	changes := func(of onnx.Value, axis int) onnx.Value {
		return g.Sub(g.Gather(of, axis, onnx.Indices(uppers)), g.Gather(of, axis, onnx.Indices(lowers)))
	}
	e.starts, e.widths = g.Gather(onnx.Value(storedKnots), 0, onnx.Indices(lowers)), changes(storedKnots, 0)

	var shares []onnx.Value
	for _, members := range w.membersByDepth() {
		s := w.newStack(g, members)
		s.biases[0] = g.Add(s.biases[0], g.ReduceKeeping("Sum", g.Gather(s.weights[0], 1, onnx.Indices(firsts)), 1))
		s.weights[0] = changes(s.weights[0], 1)
		e.stacks = append(e.stacks, s)
		for _, k := range members {
			shares = append(shares, g.Unsqueeze(onnx.Value(fmt.Sprintf(storedShares, k)), 0, 1))
		}
	}
	e.shares = g.Concat(0, shares...)
	return e
}

func (c *content) membersByDepth() [][]int {
	var lists [][]int
	for k, m := range c.Members {
		at := slices.IndexFunc(lists, func(list []int) bool { return len(c.Members[list[0]].Network.Layers) == len(m.Network.Layers) })
		if at < 0 {
			at, lists = len(lists), append(lists, nil)
		}
		lists[at] = append(lists[at], k)
	}
	return lists
}

func (w *grapher) newStack(g *onnx.Graph, members []int) stack {
	widest := w.Members[members[0]].Network.Sizes()
	for _, k := range members {
		for n, size := range w.Members[k].Network.Sizes() {
			widest[n] = max(widest[n], size)
		}
	}
	s := stack{members: members}
	for n := range len(widest) - 1 {
		var weights, biases []onnx.Value
		for _, k := range members {
			own := w.Members[k].Network.Layers[n].Weights
			rows, units := widest[n]-own.Rows, widest[n+1]-own.Cols
			padded := g.Op("Pad", onnx.Value(fmt.Sprintf(storedWeights, k, n)), onnx.Indices([]int{0, 0, rows, units}))
			weights = append(weights, g.Unsqueeze(padded, 0))
			padded = g.Op("Pad", onnx.Value(fmt.Sprintf(storedBias, k, n)), onnx.Indices([]int{0, units}))
			biases = append(biases, g.Unsqueeze(padded, 0, 1))
		}
		s.weights, s.biases = append(s.weights, g.Concat(0, weights...)), append(s.biases, g.Concat(0, biases...))
	}
	return s
}

// inputValues returns the value of each ramp's input, (n, K).
func (w *grapher) inputValues(g *onnx.Graph) onnx.Value {
	sources, columns := w.sources(g, w.held(g))
	return g.Gather(sources, 1, onnx.Indices(columns))
}

// sources appends the summaries to the features, and says which column each ramp reads.
func (w *grapher) sources(g *onnx.Graph, features onnx.Value) (sources onnx.Value, columns []int) {
	var summarised []int // the features whose past is read
	for _, in := range w.Inputs {
		if in.Summary != present && !slices.Contains(summarised, in.Feature) {
			summarised = append(summarised, in.Feature)
		}
	}
	sources = features
	if len(summarised) > 0 {
		sources = g.Concat(1, features, w.summarise(g, summarised))
	}
	columns = make([]int, len(w.ensemble.inputOf))
	for k, j := range w.ensemble.inputOf {
		in := w.Inputs[j]
		columns[k] = in.Feature
		if in.Summary != present {
			columns[k] = len(w.Description.Features) + int(in.Summary-lastChange)*len(summarised) + slices.Index(summarised, in.Feature)
		}
	}
	return sources, columns
}

// summarise returns each summary of the past but the present, in their order, with a column for each of the features.
func (w *grapher) summarise(g *onnx.Graph, features []int) onnx.Value {
	past := g.Cast(g.Clip(g.Gather(w.past, 2, onnx.Indices(features)), -largest, largest), onnx.Double)
	fromEnd := lagsFor(w.Description.History)
	for i := range fromEnd {
		fromEnd[i]++
	}
	steps := g.Op("Shape", past, onnx.Int("start", 1), onnx.Int("end", 2))
	lagged := g.Gather(past, 1, g.Op("Max", g.Sub(steps, onnx.Indices(fromEnd)), onnx.Scalar(int64(0))))
	now, before := g.Gather(past, 1, onnx.Indices([]int{-1})), g.Gather(lagged, 1, onnx.Indices([]int{0}))
	mean := g.ReduceKeeping("Mean", lagged, 1)
	all := [summaries]onnx.Value{
		lastChange: g.Sub(now, before),
		pastMean:   mean,
		drift:      g.Sub(now, mean),
		pastSpread: g.ReduceKeeping("Mean", g.Op("Abs", g.Sub(lagged, mean)), 1),
	}
	return g.Op("Flatten", g.Cast(g.Concat(1, all[lastChange:]...), onnx.Float))
}

// ramps turns the values of the ramps' inputs into those of the ramps, (n, K).
func (e *ensembleNodes) ramps(g *onnx.Graph, values onnx.Value) onnx.Value {
	return g.Clip(g.Div(g.Sub(values, e.starts), e.widths), 0, 1)
}

// forward returns the members' outputs, (M, n, B*C), and the input of each activation of each stack.
func (e *ensembleNodes) forward(g *onnx.Graph, ramps onnx.Value) (logits onnx.Value, hidden [][]onnx.Value) {
	var outputs []onnx.Value
	for _, s := range e.stacks {
		x, sums := ramps, []onnx.Value(nil)
		for n := range s.weights {
			if n > 0 {
				sums, x = append(sums, x), g.Mul(x, g.Op("Sigmoid", x))
			}
			x = g.Add(g.Op("MatMul", x, s.weights[n]), s.biases[n])
		}
		outputs, hidden = append(outputs, x), append(hidden, sums)
	}
	return g.Concat(0, outputs...), hidden
}

// backward carries T gradients with respect to the outputs, (T, M, n, B*C), back to the ramps, (T, n, K).
func (e *ensembleNodes) backward(g *onnx.Graph, ofLogits onnx.Value, hidden [][]onnx.Value) onnx.Value {
	var ofRamps []onnx.Value
	first := 0
	for i, s := range e.stacks {
		end := first + len(s.members)
		delta := g.Op("Slice", ofLogits, onnx.Indices([]int{first}), onnx.Indices([]int{end}), onnx.Indices([]int{1}))
		for n := len(s.weights) - 1; n >= 0; n-- {
			delta = g.Op("MatMul", delta, g.Op("Transpose", s.weights[n], onnx.Ints("perm", 0, 2, 1)))
			if n > 0 {
				x := hidden[i][n-1]
				sigmoid := g.Div(single(1), g.Add(g.Op("Exp", g.Op("Neg", x)), single(1)))
				delta = g.Mul(delta, g.Add(sigmoid, g.Mul(g.Mul(x, sigmoid), g.Sub(single(1), sigmoid))))
			}
		}
		ofRamps, first = append(ofRamps, delta), end
	}
	return g.Reduce("Sum", g.Concat(1, ofRamps...), 1)
}

// An oddsNodes holds the members' outputs as Doubles, since their products leave the range of a Float.
type oddsNodes struct {
	values onnx.Value // as inputValues returns them
	hidden [][]onnx.Value
	odds   onnx.Value // (M, n, B, C)
	none   onnx.Value // (M, n, B, 1): each member's chance of no failure
	shared onnx.Value // the same, times the member's share
}

func (w *grapher) newOdds(g *onnx.Graph, values onnx.Value) oddsNodes {
	o := oddsNodes{values: values}
	var logits onnx.Value
	logits, o.hidden = w.ensemble.forward(g, w.ensemble.ramps(g, o.values))
	logits = g.Reshape(g.Clip(logits, -logitLimit, logitLimit), 0, 0, len(w.Description.Horizons), len(w.Description.Causes))
	o.odds = g.Op("Exp", g.Cast(logits, onnx.Double))
	o.none = g.Op("Reciprocal", g.Add(g.ReduceKeeping("Sum", o.odds, 3), double(1)))
	o.shared = g.Mul(o.none, g.Cast(g.Unsqueeze(w.ensemble.shares, 3), onnx.Double))
	return o
}
