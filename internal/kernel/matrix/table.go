package matrix

import (
	"math"
	"unsafe"
)

// MaxKnots is the greatest number of knots on an Axis.
const MaxKnots = 32

// An Axis maps a value to a place between two rows of a table, which has a row
// for each of the axis's knots. The generator of the kernels knows its layout.
type Axis struct {
	inner    [MaxKnots]float32 // the knots but the first and the last, then NaNs
	knots    [MaxKnots]float32
	inverses [MaxKnots]float32 // of the distance from each knot to the next
	firstRow int32
	_        [7]int32
}

// NewAxis returns the axis of 2 to MaxKnots rising knots, whose rows start at firstRow.
func NewAxis(knots []float32, firstRow int) Axis {
	a := Axis{firstRow: int32(firstRow)}
	for i := range a.inner {
		a.inner[i] = float32(math.NaN())
	}
	copy(a.inner[:], knots[1:len(knots)-1])
	copy(a.knots[:], knots)
	for i, next := range knots[1:] {
		a.inverses[i] = 1 / (next - knots[i])
	}
	return a
}

// A Cell is the place that lies Share of the way from a table's row Row to the next.
type Cell struct {
	Row   int32
	Share float32
}

// Locate sets a cell for each axis from its value. A value beyond the knots counts as the nearest knot.
func Locate(cells []Cell, values []float32, axes []Axis) {
	cells, values = cells[:len(axes)], values[:len(axes)]
	if vectorised {
		locateAVX2(address(&cells[0]), &values[0], address(&axes[0]), len(axes))
		return
	}
	for j, x := range values {
		a, interval := &axes[j], 0
		for x >= a.inner[interval] {
			interval++
		}
		cells[j] = Cell{a.firstRow + int32(interval), min(max((x-a.knots[interval])*a.inverses[interval], 0), 1)}
	}
}

// Interpolate sets each row of out to start plus the table's values at that
// row's cells. Every row has as many cells, and they must lie within the table.
func Interpolate(out, table Matrix[float32], cells []Cell, start []float32) {
	count, stride := len(cells)/out.Rows, table.Stride
	for i := range out.Rows {
		sums, own := out.Values[i*stride:][:stride], cells[i*count:][:count]
		if vectorised {
			for j := 0; j < stride; {
				columns, kernel := 16, interpolate16AVX2
				switch left := stride - j; {
				case wide && left >= 64:
					columns, kernel = 64, interpolate64AVX512
				case wide && left >= 32:
					columns, kernel = 32, interpolate32AVX512
				case left >= 32:
					columns, kernel = 32, interpolate32AVX2
				}
				kernel(&sums[j], &start[j], &table.Values[j], address(&own[0]), 4*stride, count)
				j += columns
			}
			continue
		}
		copy(sums, start)
		for _, cell := range own {
			lower, upper := cell.rows(table)
			lower, upper = lower[:len(sums)], upper[:len(sums)]
			for j := range sums {
				sums[j] += lower[j] + cell.Share*(upper[j]-lower[j])
			}
		}
	}
}

// Scatter is the transpose of Interpolate: it adds each row of values to the table at that row's cells.
func Scatter(table, values Matrix[float32], cells []Cell) {
	count, stride, scatter32 := len(cells)/values.Rows, table.Stride, scatter32AVX2
	if wide {
		scatter32 = scatter32AVX512
	}
	for i := range values.Rows {
		row, own := values.Values[i*stride:][:stride], cells[i*count:][:count]
		if vectorised {
			for j := 0; j+32 <= stride; j += 32 {
				scatter32(&table.Values[j], &row[j], address(&own[0]), 4*stride, count)
			}
			if j := stride &^ 31; j < stride {
				scatter16AVX2(&table.Values[j], &row[j], address(&own[0]), 4*stride, count)
			}
			continue
		}
		for _, cell := range own {
			lower, upper := cell.rows(table)
			lower, upper = lower[:len(row)], upper[:len(row)]
			for j, value := range row {
				lower[j] += (1 - cell.Share) * value
				upper[j] += cell.Share * value
			}
		}
	}
}

// Project sets out, for each cell, to the dot product of a padded vector and the table's values there.
func Project(out, vector []float32, table Matrix[float32], cells []Cell) {
	out, vector = out[:len(cells)], vector[:table.Stride]
	if vectorised {
		projectAVX2(&out[0], &vector[0], &table.Values[0], address(&cells[0]), 4*table.Stride, len(cells))
		return
	}
	for i, cell := range cells {
		lower, upper := cell.rows(table)
		out[i] = 0
		for j, x := range vector {
			out[i] += x * ((1-cell.Share)*lower[j] + cell.Share*upper[j])
		}
	}
}

func (c Cell) rows(table Matrix[float32]) (lower, upper []float32) {
	both := table.Values[int(c.Row)*table.Stride:]
	return both[:table.Stride], both[table.Stride:][:table.Stride]
}

// address gives a kernel a pointer to a type that its generator does not know.
func address[T any](p *T) *byte { return (*byte)(unsafe.Pointer(p)) }
