// Command rowwise writes the AVX2 kernels of package rowwise, which states their
// contracts. Run it with `make generate`. No count is zero, and no row narrower than 4.
package main

import (
	"math"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"

	. "github.com/brink-rl/brink/internal/kernel/avo/kit"
)

func main() {
	notFinite()
	bound()
	scale()
	combine()
	Generate()
}

// notFinite returns 0 if all the values are finite. Their number is a multiple of 8.
func notFinite() {
	TEXT("notFiniteAVX2", NOSPLIT, "func(values *float32, length int) int")
	values, found, exponent := Argument("values"), Zeroed(), YMM()
	VPBROADCASTD(ConstData("exponent", U32(0x7f800000)), exponent)
	Repeat("vector", Argument("length"), 8, func(i reg.GPVirtual) {
		v := YMM()
		VPAND(Mem{Base: values, Index: i, Scale: 4}, exponent, v)
		VPCMPEQD(exponent, v, v)
		VPOR(v, found, found)
	})
	mask := GP64()
	VMOVMSKPS(found, mask.As32())
	Finish(mask)
}

// inFours runs body on four features at a time. The last four may overlap those before them.
func inFours(width reg.Register, body func(first reg.GPVirtual)) {
	last := GP64()
	LEAQ(Mem{Base: width, Disp: -4}, last)
	Repeat("features", width, 4, func(first reg.GPVirtual) {
		CMPQ(first, last)
		CMOVQGT(last, first)
		body(first)
	})
}

func nextRow(row, width reg.Register) { LEAQ(Mem{Base: row, Index: width, Scale: 4}, row) }

func bound() {
	TEXT("boundAVX2", NOSPLIT, "func(low, high, rows *float32, count, width int)")
	low, high, rows, count, width := Argument("low"), Argument("high"), Argument("rows"), Argument("count"), Argument("width")
	inFours(width, func(first reg.GPVirtual) {
		at := func(base reg.Register) Mem { return Mem{Base: base, Index: first, Scale: 4} }
		least, most, row := XMM(), XMM(), GP64()
		VMOVUPS(at(low), least)
		VMOVUPS(at(high), most)
		LEAQ(at(rows), row)
		Repeat("row", count, 1, func(reg.GPVirtual) {
			x := XMM()
			VMOVUPS(Mem{Base: row}, x)
			VMINPS(least, x, least) // in this order, the first of two zeros stays
			VMAXPS(most, x, most)
			nextRow(row, width)
		})
		VMOVUPS(least, at(low))
		VMOVUPS(most, at(high))
	})
	RET()
}

func scale() {
	TEXT("scaleAVX2", NOSPLIT, "func(out *float32, offset, span *float64, rows *float32, count, width int)")
	out, offset, span, row, width := Argument("out"), Argument("offset"), Argument("span"), Argument("rows"), Argument("width")
	least, most := YMM(), YMM()
	VBROADCASTSD(ConstData("least", U64(math.Float64bits(-math.MaxFloat32))), least)
	VBROADCASTSD(ConstData("most", U64(math.Float64bits(math.MaxFloat32))), most)
	Repeat("row", Argument("count"), 1, func(reg.GPVirtual) {
		inFours(width, func(first reg.GPVirtual) {
			v := YMM()
			VCVTPS2PD(Mem{Base: row, Index: first, Scale: 4}, v)
			VSUBPD(Mem{Base: offset, Index: first, Scale: 8}, v, v)
			VDIVPD(Mem{Base: span, Index: first, Scale: 8}, v, v)
			VMINPD(v, most, v) // in this order, a NaN stays
			VMAXPD(v, least, v)
			VCVTPD2PSY(v, v.AsX())
			VMOVUPS(v.AsX(), Mem{Base: out, Index: first, Scale: 4})
		})
		nextRow(row, width)
		nextRow(out, width)
	})
	VZEROUPPER()
	RET()
}

// combine multiplies and adds in two steps, as the portable form does.
func combine() {
	const vectors, vectorBytes = 4, 32
	TEXT("combineAVX2", NOSPLIT, "func(out *[32]float32, weights *float32, rows *[32]float32, count int)")
	out, weights, row := Argument("out"), Argument("weights"), Argument("rows")
	var sums [vectors]reg.VecVirtual
	for v := range sums {
		sums[v] = Zeroed()
	}
	Repeat("row", Argument("count"), 1, func(i reg.GPVirtual) {
		weight := YMM()
		VBROADCASTSS(Mem{Base: weights, Index: i, Scale: 4}, weight)
		for v, sum := range sums {
			term := YMM()
			VMULPS(Mem{Base: row, Disp: v * vectorBytes}, weight, term)
			VADDPS(term, sum, sum)
		}
		ADDQ(U32(vectors*vectorBytes), row)
	})
	for v, sum := range sums {
		VMOVUPS(sum, Mem{Base: out, Disp: v * vectorBytes})
	}
	VZEROUPPER()
	RET()
}
