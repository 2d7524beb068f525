package forecast

import (
	"slices"

	"github.com/brink-rl/brink/internal/onnx"
)

// logitLimit is the bound that matrix.Exp puts on its argument.
const logitLimit = 40

// The ensembleNodes are the members' weights, arranged for a runtime.
//
// A table's value between two knots is its first row, plus the change from each
// row to the next times a ramp that rises from 0 to 1 between their knots. So the
// first layer becomes a product with K ramps.
type ensembleNodes struct {
	inputOf        []int      // the input of each ramp
	starts, widths onnx.Value // (K) of the ramps
	onnx.Stack
}

func (w *grapher) newEnsemble(g *onnx.Graph) *ensembleNodes {
	e := &ensembleNodes{Stack: g.StoreNetworks(storedMembers, w.Members...)}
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

	e.Biases[0] = g.Add(e.Biases[0], g.ReduceKeeping("Sum", g.Gather(e.Weights[0], 1, onnx.Indices(firsts)), 1))
	e.Weights[0] = changes(e.Weights[0], 1)
	return e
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

// An oddsNodes holds the members' outputs as Doubles, since their products leave the range of a Float.
type oddsNodes struct {
	values onnx.Value // as inputValues returns them
	hidden []onnx.Activation
	odds   onnx.Value // (M, n, B, C)
	none   onnx.Value // (M, n, B, 1): each member's chance of no failure
	shared onnx.Value // the same, over M
}

func (w *grapher) newOdds(g *onnx.Graph, values onnx.Value) oddsNodes {
	o := oddsNodes{values: values}
	var logits onnx.Value
	logits, o.hidden = w.ensemble.Forward(g, w.ensemble.ramps(g, o.values))
	logits = g.Reshape(g.Clip(logits, -logitLimit, logitLimit), 0, 0, len(w.Description.Horizons), len(w.Description.Causes))
	o.odds = g.Op("Exp", g.Cast(logits, onnx.Double))
	o.none = g.Op("Reciprocal", g.Add(g.ReduceKeeping("Sum", o.odds, 3), double(1)))
	o.shared = g.Div(o.none, double(float64(len(w.Members))))
	return o
}
