package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"

	. "github.com/brink-rl/brink/internal/kernel/avo/kit"
)

// rotate writes 32 components at a time, and returns their squared length.
func rotate() {
	TEXT("rotateAVX2", NOSPLIT, "func(point, centre *float32, width int, axes *float32, out *int16) float32")
	point, centre, width := Argument("point"), Argument("centre"), Argument("width")
	axes, out, length := Argument("axes"), Argument("out"), Zeroed()
	Repeat("tile", width, 32, func(first reg.GPVirtual) {
		sums := []reg.VecVirtual{Zeroed(), Zeroed(), Zeroed(), Zeroed()}
		Repeat("feature", width, 1, func(i reg.GPVirtual) {
			value, middle := YMM(), YMM()
			VBROADCASTSS(Mem{Base: point, Index: i, Scale: 4}, value)
			VBROADCASTSS(Mem{Base: centre, Index: i, Scale: 4}, middle)
			VSUBPS(middle, value, value)
			for j, sum := range sums {
				VFMADD231PS(Mem{Base: axes, Disp: 32 * j}, value, sum)
			}
			ADDQ(U32(128), axes)
		})
		for _, sum := range sums {
			VFMADD231PS(sum, sum, length)
			VCVTPS2DQ(sum, sum)
		}
		for j := 0; j < len(sums); j += 2 {
			VPACKSSDW(sums[j+1], sums[j], sums[j])
			VPERMQ(U8(0b11_01_10_00), sums[j], sums[j]) // packing interleaves the halves
			VMOVDQU(sums[j], Mem{Base: out, Index: first, Scale: 2, Disp: 16 * j})
		}
	})
	total := XMM()
	VEXTRACTF128(U8(1), length, total)
	VADDPS(length.AsX(), total, total)
	VHADDPS(total, total, total)
	VHADDPS(total, total, total)
	Finish(total)
}

// fourRows returns the addresses of the rows that a list names, from its i-th entry on.
func fourRows(table, list string, width, i reg.Register) (starts [4]reg.Register) {
	entries := Argument(list)
	for j := range starts {
		start := GP64()
		MOVLQSX(Mem{Base: entries, Index: i, Scale: 4, Disp: 4 * j}, start)
		IMULQ(width, start)
		SHLQ(U8(2), start)
		ADDQ(AddressOf(table), start)
		starts[j] = start
	}
	return starts
}

func oneQuery(_, _ reg.Register) [4]reg.Register {
	query := Argument("query")
	return [4]reg.Register{query, query, query, query}
}

func ownQueries(width, i reg.Register) [4]reg.Register {
	return fourRows("queries", "seekers", width, i)
}

// measure gives each of four points a lane, so that its sum runs in feature
// order. It must not fuse a multiplication with an addition.
func measure(name, queryArguments string, queriesOf func(width, i reg.Register) [4]reg.Register) {
	TEXT(name, NOSPLIT, "func(points *float32, width int, "+queryArguments+", ids *int32, length int, out *float64)")
	width := Argument("width")
	Repeat("points", AddressOf("length"), 4, func(i reg.GPVirtual) {
		points, queries := fourRows("points", "ids", width, i), queriesOf(width, i)
		sum, feature, next := Zeroed(), Counter(), GP64()
		at := func(base reg.Register) Mem { return Mem{Base: base, Index: feature, Scale: 4} }

		Label("four_features")
		LEAQ(Mem{Base: feature, Disp: 4}, next)
		CMPQ(next, width)
		JGT(LabelRef("one_feature"))
		var squares [4]reg.VecVirtual
		wanted := YMM()
		for j := range squares {
			if j == 0 || queries[j] != queries[0] {
				VCVTPS2PD(at(queries[j]), wanted)
			}
			squares[j] = YMM()
			VCVTPS2PD(at(points[j]), squares[j])
			VSUBPD(wanted, squares[j], squares[j])
			VMULPD(squares[j], squares[j], squares[j])
		}
		for _, column := range transpose(squares) {
			VADDPD(column, sum, sum)
		}
		MOVQ(next, feature)
		JMP(LabelRef("four_features"))

		Label("one_feature")
		CMPQ(feature, width)
		JGE(LabelRef("done"))
		gather := func(starts [4]reg.Register) reg.VecVirtual {
			v := YMM()
			VMOVSS(at(starts[0]), v.AsX())
			for j := 1; j < len(starts); j++ {
				VINSERTPS(U8(j<<4), at(starts[j]), v.AsX(), v.AsX())
			}
			VCVTPS2PD(v.AsX(), v)
			return v
		}
		d := gather(points)
		VSUBPD(gather(queries), d, d)
		VMULPD(d, d, d)
		VADDPD(d, sum, sum)
		INCQ(feature)
		JMP(LabelRef("one_feature"))

		Label("done")
		VMOVUPD(sum, Mem{Base: Argument("out"), Index: i, Scale: 8})
	})
	VZEROUPPER()
	RET()
}

func transpose(rows [4]reg.VecVirtual) (columns [4]reg.VecVirtual) {
	for parity, unpack := range []func(...Op){VUNPCKLPD, VUNPCKHPD} {
		upper, lower := YMM(), YMM()
		unpack(rows[1], rows[0], upper)
		unpack(rows[3], rows[2], lower)
		columns[parity], columns[parity+2] = YMM(), YMM()
		VPERM2F128(U8(0x20), lower, upper, columns[parity])
		VPERM2F128(U8(0x31), lower, upper, columns[parity+2])
	}
	return columns
}
