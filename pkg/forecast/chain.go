package forecast

import (
	"encoding/binary"
	"math"
	"slices"
	"sync"

	"github.com/brink-rl/brink/internal/kernel/matrix"
)

// A chain is the table of a discrete model's risks. A state takes the row of the
// nearest logged state, in deviations, and the first such row on a tie. Its
// novelty is that distance over rounding.
type chain struct {
	States []float32 // a row of all the features for each distinct logged state
	Risks  []float32 // by state, bin and cause: the risk up to the bin's end
	// Hops is the least number of logged steps from each state to a failure, or noHops.
	Hops []int32
}

const noHops = -1

// tied is the share by which two squared distances may differ and count as equal.
const tied = 1e-9

// A chainTable finds a state's row.
type chainTable struct {
	rows   stateIndex
	space  space
	points func() matrix.Points
	levels func() [][]float32 // the distinct values of each feature, in order
}

func newChainTable(c *chain, s scale) *chainTable {
	width := len(s.Middle)
	t := &chainTable{rows: stateIndex{}}
	for state := range slices.Chunk(c.States, width) {
		t.rows.add(state)
	}
	for j, deviation := range s.Deviation {
		t.space.Features, t.space.Factors = append(t.space.Features, j), append(t.space.Factors, 1/deviation)
	}
	t.points = sync.OnceValue(func() matrix.Points {
		points := make([]float32, 0, len(c.States))
		for state := range slices.Chunk(c.States, width) {
			points = t.space.appendPoint(points, state, s)
		}
		return matrix.NewPoints(points, width)
	})
	t.levels = sync.OnceValue(func() [][]float32 {
		levels, column := make([][]float32, width), make([]float32, len(c.States)/width)
		for j := range levels {
			for i := range column {
				column[i] = c.States[i*width+j]
			}
			slices.Sort(column)
			levels[j] = slices.Clone(slices.Compact(column))
		}
		return levels
	})
	return t
}

// nearestRow returns the row of the chain that a state takes, and the state's novelty.
func (w *workspace) nearestRow(state []float32) (row int, novelty float64) {
	if row, logged := w.table.rows.find(state); logged {
		return int(row), 0
	}
	var least float32
	w.point = w.table.space.appendPoint(w.point[:0], state, w.Scale)
	w.squares, least = w.table.points().Distances(w.point, w.squares)
	return w.firstOfNearest(least), min(math.Sqrt(float64(least))/rounding, maxNovelty)
}

// firstOfNearest measures again, in float64, the rows whose squares are about the
// least. Rounding would otherwise settle a tie, and differently in each runtime.
func (w *workspace) firstOfNearest(least float32) int {
	var rows []int
	var squares []float64
	var point []float32
	for row, rough := range w.squares {
		if rough > least*1.001 {
			continue
		}
		point = w.table.space.appendPoint(point[:0], w.Chain.States[row*len(w.point):], w.Scale)
		square := 0.0
		for j, x := range point {
			difference := float64(x) - float64(w.point[j])
			square += difference * difference
		}
		rows, squares = append(rows, row), append(squares, square)
	}
	limit := slices.Min(squares) * (1 + tied)
	return rows[slices.IndexFunc(squares, func(square float64) bool { return square <= limit })]
}

// A stateIndex numbers distinct states in the order in which they are added.
type stateIndex map[string]int32

func keyOf(key []byte, state []float32) []byte {
	for _, x := range state {
		key = binary.LittleEndian.AppendUint32(key, math.Float32bits(x+0)) // adding 0 makes the two zeros one
	}
	return key
}

func (x stateIndex) find(state []float32) (int32, bool) {
	id, ok := x[string(keyOf(make([]byte, 0, 1024), state))]
	return id, ok
}

func (x stateIndex) add(state []float32) (id int32, added bool) {
	if id, ok := x.find(state); ok {
		return id, false
	}
	id = int32(len(x))
	x[string(keyOf(nil, state))] = id
	return id, true
}
