package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"

	. "github.com/brink-rl/brink/internal/avo/kit"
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

// measure gives each of four points a lane, so that its sum runs in feature
// order. It must not fuse a multiplication with an addition.
func measure() {
	TEXT("measureAVX2", NOSPLIT, "func(points *float32, width int, query *float32, ids *int32, length int, out *float64)")
	points, width, query := Argument("points"), Argument("width"), Argument("query")
	ids, length, out := Argument("ids"), Argument("length"), Argument("out")
	Repeat("points", length, 4, func(i reg.GPVirtual) {
		var starts [4]reg.GPVirtual
		for j := range starts {
			starts[j] = GP64()
			MOVLQSX(Mem{Base: ids, Index: i, Scale: 4, Disp: 4 * j}, starts[j])
			IMULQ(width, starts[j])
			LEAQ(Mem{Base: points, Index: starts[j], Scale: 4}, starts[j])
		}
		sum, feature, next := Zeroed(), Counter(), GP64()
		at := func(base reg.Register) Mem { return Mem{Base: base, Index: feature, Scale: 4} }

		Label("four_features")
		LEAQ(Mem{Base: feature, Disp: 4}, next)
		CMPQ(next, width)
		JGT(LabelRef("one_feature"))
		wanted := YMM()
		VCVTPS2PD(at(query), wanted)
		var squares [4]reg.VecVirtual
		for j, start := range starts {
			squares[j] = YMM()
			VCVTPS2PD(at(start), squares[j])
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
		d := YMM()
		VBROADCASTSS(at(query), wanted.AsX())
		VCVTPS2PD(wanted.AsX(), wanted)
		VMOVSS(at(starts[0]), d.AsX())
		for j := 1; j < len(starts); j++ {
			VINSERTPS(U8(j<<4), at(starts[j]), d.AsX(), d.AsX())
		}
		VCVTPS2PD(d.AsX(), d)
		VSUBPD(wanted, d, d)
		VMULPD(d, d, d)
		VADDPD(d, sum, sum)
		INCQ(feature)
		JMP(LabelRef("one_feature"))

		Label("done")
		VMOVUPD(sum, Mem{Base: out, Index: i, Scale: 8})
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
