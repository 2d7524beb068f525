package forecast

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/brink-rl/brink/internal/onnx"
)

// point returns the coordinates of states in the forecast's space, (n, its features).
func (w *grapher) point(g *onnx.Graph) onnx.Value {
	features := onnx.Indices(w.Space.Features)
	return coordinates(g, g.Gather(w.held(g), 1, features), g.Gather(onnx.Value(storedMiddle), 0, features), onnx.Value(storedFactors))
}

func coordinates(g *onnx.Graph, values onnx.Value, middle, factors onnx.Argument) onnx.Value {
	return g.Clip(g.Mul(g.Sub(values, middle), factors), -maxCoordinate, maxCoordinate)
}

// A pointSet ranks points by their distance from a query, with one product of Doubles.
// Where a point is far out, such as at a sensor's value for "nothing", that would
// round the distances between near points away, so it takes every difference.
type pointSet struct {
	points, factors, squares onnx.Value
	isFarOut                 bool
}

// newPointSet takes the points as a value of the graph, and as numbers.
func newPointSet(g *onnx.Graph, points onnx.Value, numbers []float32) pointSet {
	const farOut = 1e3
	s := pointSet{points: g.Cast(points, onnx.Double), isFarOut: !onnx.AllWithin(numbers, -farOut, farOut)}
	s.factors, s.squares = g.Mul(g.Op("Transpose", s.points), double(-2)), g.Reduce("Sum", g.Mul(s.points, s.points), 1)
	return s
}

// ranks returns the squared distance from each of n queries to each point, less a constant for each query.
func (s pointSet) ranks(g *onnx.Graph, queries onnx.Value) onnx.Value {
	wide := g.Cast(queries, onnx.Double)
	if s.isFarOut {
		differences := g.Sub(g.Unsqueeze(wide, 1), s.points)
		return g.Reduce("Sum", g.Mul(differences, differences), 2)
	}
	return g.Op("Gemm", wide, s.factors, s.squares)
}

// distanceTo returns the distance from each query to its chosen point, (n).
func distanceTo(g *onnx.Graph, queries, points, chosen onnx.Value) onnx.Value {
	return g.Reduce("L2", g.Sub(queries, g.Gather(points, 0, chosen)), 1)
}

// anchorNovelty follows workspace.novelty, but for its bound.
func (w *grapher) anchorNovelty(g *onnx.Graph, point, excesses onnx.Value) onnx.Value {
	nearest := g.ArgMin(newPointSet(g, storedAnchors, w.Anchors).ranks(g, point), 1)
	distance := g.Div(distanceTo(g, point, storedAnchors, nearest), onnx.Value(storedRadius))
	return g.Op("Max", distance, g.Reduce("Max", excesses, 1))
}

// chainRow follows workspace.nearestRow, but for the bound on novelty. Only a
// state that is not the chain's state with the nearest key is compared with all.
func (w *grapher) chainRow(g *onnx.Graph) (row, novelty onnx.Value) {
	guess := w.rowByKey(g)
	differences := g.Reduce("L1", g.Sub(w.features, g.Gather(onnx.Value(storedStates), 0, guess)), 1)
	missed := g.Pick(g.Op("NonZero", differences), 0, 0)

	middle, factors := onnx.Value(storedMiddle), onnx.Array(w.table.space.Factors)
	points := coordinates(g, g.Clip(onnx.Value(storedStates), -largest, largest), middle, factors)
	var numbers []float32
	for state := range slices.Chunk(w.Chain.States, len(w.Description.Features)) {
		numbers = w.table.space.appendPoint(numbers, state, w.Scale)
	}
	set, queries := newPointSet(g, points, numbers), coordinates(g, w.held(g), middle, factors)
	found := g.Map(missed, onnx.Int64, func(g *onnx.Graph, i onnx.Value) onnx.Value {
		query := g.Unsqueeze(g.Gather(queries, 0, i), 0)
		ranks := set.ranks(g, query)
		gap := g.Sub(g.Cast(query, onnx.Double), g.Gather(set.points, 0, g.ArgMin(ranks, 1)))
		slack := g.Mul(g.Reduce("Sum", g.Mul(gap, gap), 1), double(tied))
		farther := g.Op("Greater", ranks, g.Add(g.Reduce("Min", ranks, 1), slack))
		return g.Pick(g.ArgMin(g.Cast(farther, onnx.Float), 1), 0, 0)
	})
	row = g.Op("ScatterElements", guess, missed, found)
	return row, g.Div(distanceTo(g, queries, points, row), single(rounding))
}

// rowByKey returns the row of the chain whose key is nearest to each state's, (n).
// A key is a random projection. The sorted keys are cut into blocks, which are searched in two steps.
func (w *grapher) rowByKey(g *onnx.Graph) onnx.Value {
	rng, width := rand.New(rand.NewPCG(1, 1)), len(w.Description.Features)
	projection := make([]float64, width)
	for j := range projection {
		projection[j] = (1 + rng.Float64()) / float64(w.Scale.Deviation[j])
	}
	count := len(w.Chain.Hops)
	keyOfRow, rows := make([]float64, count), make([]int, count)
	for row := range rows {
		rows[row] = row
		for j, x := range w.Chain.States[row*width:][:width] {
			keyOfRow[row] = math.FMA(float64(x), projection[j], keyOfRow[row]) // it rounds alike on every CPU
		}
	}
	slices.SortStableFunc(rows, func(a, b int) int { return cmp.Compare(keyOfRow[a], keyOfRow[b]) })

	size := int(math.Ceil(math.Sqrt(float64(count))))
	blocks := (count + size - 1) / size
	rows = append(rows, slices.Repeat(rows[count-1:], blocks*size-count)...)
	keys, ends := make([]float64, len(rows)), slices.Repeat([]float64{math.Inf(1)}, blocks)
	for i, row := range rows {
		keys[i] = keyOfRow[row]
	}
	for b := range blocks - 1 {
		ends[b] = (keys[(b+1)*size-1] + keys[(b+1)*size]) / 2
	}

	key := g.Op("MatMul", g.Cast(w.features, onnx.Double), onnx.Array(projection, width, 1))
	block := g.ArgMin(g.Cast(g.Op("Greater", key, onnx.Array(ends)), onnx.Float), 1)
	within := g.ArgMin(g.Op("Abs", g.Sub(g.Gather(onnx.Array(keys, blocks, size), 0, block), key)), 1)
	return g.Gather(onnx.Indices(rows), 0, g.Add(g.Mul(block, onnx.Scalar(int64(size))), within))
}

// similar follows similarFailures. It returns indices among the examples, and
// distances, which are infinite where there are too few episodes. Both are (n, listedFailures).
func (w *grapher) similar(g *onnx.Graph) (examples, distances onnx.Value) {
	ordinals := make([]int64, len(w.Witnesses))
	for i, witness := range w.Witnesses {
		ordinals[i] = witness.Ordinal
	}
	point, episodes := w.point(g), onnx.Array(ordinals)
	ranks := newPointSet(g, storedExamples, w.Examples).ranks(g, point)
	available := len(slices.Compact(slices.Sorted(slices.Values(ordinals))))
	var chosen, lengths []onnx.Value
	for k := range listedFailures {
		nearest := g.ArgMin(ranks, 1)
		length := distanceTo(g, point, storedExamples, nearest)
		if k >= available {
			length = g.Add(length, single(float32(math.Inf(1))))
		}
		nearest = g.Unsqueeze(nearest, 1)
		chosen, lengths = append(chosen, nearest), append(lengths, g.Unsqueeze(length, 1))
		if k+1 < listedFailures {
			ranks = g.Where(g.Op("Equal", g.Gather(episodes, 0, nearest), episodes), double(math.Inf(1)), ranks)
		}
	}
	return g.Concat(1, chosen...), g.Concat(1, lengths...)
}
