package main

import (
	"fmt"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"

	. "github.com/brink-rl/brink/internal/kernel/avo/kit"
)

// The layout of matrix.Axis, in bytes.
const (
	axisInner    = 0
	axisKnots    = 128
	axisInverses = 256
	axisFirstRow = 384
	axisSize     = 416
)

// locate counts the inner knots at or below each value, which gives its interval.
func locate() {
	TEXT("locateAVX2", NOSPLIT, "func(cells *byte, values *float32, axes *byte, count int)")
	cells, values, axis := Argument("cells"), Argument("values"), Argument("axes")
	zero, one := Zeroed(), narrow.constant(1)
	Repeat("value", Argument("count"), 1, func(j reg.GPVirtual) {
		x, interval := YMM(), GP64()
		VBROADCASTSS(element(values, j), x)
		var above [4]reg.VecVirtual
		for v := range above {
			above[v] = YMM()
			VCMPPS(U8(0x1d), Mem{Base: axis, Disp: axisInner + 32*v}, x, above[v]) // at least, and false for NaN
		}
		VPACKSSDW(above[1], above[0], above[0])
		VPACKSSDW(above[3], above[2], above[2])
		VPACKSSWB(above[2], above[0], above[0])
		VPMOVMSKB(above[0], interval.As32())
		POPCNTL(interval.As32(), interval.As32())

		share := XMM()
		VSUBSS(element(axis, interval).Offset(axisKnots), x.AsX(), share)
		VMULSS(element(axis, interval).Offset(axisInverses), share, share)
		VMAXSS(zero.AsX(), share, share)
		VMINSS(one.AsX(), share, share)
		ADDL(Mem{Base: axis, Disp: axisFirstRow}, interval.As32())
		MOVL(interval.As32(), Mem{Base: cells, Index: j, Scale: 8})
		VMOVSS(share, Mem{Base: cells, Index: j, Scale: 8, Disp: 4})
		ADDQ(U32(axisSize), axis)
	})
	leave()
}

// eachCell runs body with the addresses of a cell's two rows, and their weights.
func eachCell(kind vectors, body func(j reg.GPVirtual, rows [2]Mem, weights [2]reg.VecVirtual)) {
	cells, table, stride, one := Argument("cells"), Argument("table"), Argument("stride"), kind.constant(1)
	Repeat("cell", Argument("count"), 1, func(j reg.GPVirtual) {
		row, lower, upper := GP64(), kind.new(), kind.new()
		MOVL(Mem{Base: cells, Index: j, Scale: 8}, row.As32())
		IMULQ(stride, row)
		ADDQ(table, row)
		VBROADCASTSS(Mem{Base: cells, Index: j, Scale: 8, Disp: 4}, upper)
		VSUBPS(upper, one, lower)
		body(j, [2]Mem{{Base: row}, {Base: row, Index: stride, Scale: 1}}, [2]reg.VecVirtual{lower, upper})
	})
}

// interpolate writes so many vectors of one state's sum. The lower and the upper
// rows have sums of their own, so that neither waits for the other.
func interpolate(count int, kind vectors) {
	TEXT(fmt.Sprintf("interpolate%d%s", count*kind.lanes(), kind.set), NOSPLIT, "func(out, start, table *float32, cells *byte, stride, count int)")
	start, sums := Argument("start"), make([][2]reg.VecVirtual, count)
	for v := range sums {
		sums[v] = [2]reg.VecVirtual{kind.load(Mem{Base: start, Disp: kind.bytes * v}), Zero(kind.new())}
	}
	eachCell(kind, func(_ reg.GPVirtual, rows [2]Mem, weights [2]reg.VecVirtual) {
		for side, row := range rows {
			for v := range sums {
				VFMADD231PS(row.Offset(kind.bytes*v), weights[side], sums[v][side])
			}
		}
	})
	out := Argument("out")
	for v, sum := range sums {
		VADDPS(sum[0], sum[1], sum[0])
		VMOVUPS(sum[0], Mem{Base: out, Disp: kind.bytes * v})
	}
	leave()
}

func scatter(count int, kind vectors) {
	TEXT(fmt.Sprintf("scatter%d%s", count*kind.lanes(), kind.set), NOSPLIT, "func(table, values *float32, cells *byte, stride, count int)")
	from, values := Argument("values"), make([]reg.VecVirtual, count)
	for v := range values {
		values[v] = kind.load(Mem{Base: from, Disp: kind.bytes * v})
	}
	eachCell(kind, func(_ reg.GPVirtual, rows [2]Mem, weights [2]reg.VecVirtual) {
		for side, row := range rows {
			for v, value := range values {
				sum := kind.load(row.Offset(kind.bytes * v))
				VFMADD231PS(value, weights[side], sum)
				VMOVUPS(sum, row.Offset(kind.bytes*v))
			}
		}
	})
	leave()
}

func project() {
	TEXT("projectAVX2", NOSPLIT, "func(out, vector, table *float32, cells *byte, stride, count int)")
	out, vector := Argument("out"), Argument("vector")
	eachCell(narrow, func(j reg.GPVirtual, rows [2]Mem, weights [2]reg.VecVirtual) {
		sums := [2]reg.VecVirtual{Zeroed(), Zeroed()}
		Repeat("columns", AddressOf("stride"), 32, func(column reg.GPVirtual) {
			x := loaded(Mem{Base: vector, Index: column, Scale: 1})
			VFMADD231PS(rows[0], x, sums[0])
			VFMADD231PS(rows[1], x, sums[1])
			ADDQ(U8(32), rows[0].Base)
		})
		VMULPS(weights[0], sums[0], sums[0])
		VFMADD231PS(weights[1], sums[1], sums[0])
		VMOVSS(reduce(sums[0], VADDPS), element(out, j))
	})
	leave()
}
