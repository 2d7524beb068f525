// Command matrix writes the x86-64 kernels of package matrix, which states
// their contracts. Run it with `make generate`. No count is zero. Strides are in
// bytes, and rows are padded to a multiple of 16 values.
package main

import (
	"fmt"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"

	. "github.com/brink-rl/brink/internal/kernel/avo/kit"
)

func main() {
	single := precision{32, VBROADCASTSS, VFMADD231PS}
	for _, height := range []int{6, 4, 1} {
		multiply(height, single, narrow)
		multiply(height, single, wide)
		multiply(height, precision{64, VBROADCASTSD, VFMADD231PD}, narrow)
	}
	for _, kind := range []vectors{narrow, wide} {
		silu(kind)
		siluWithSlopes(kind)
		distances(kind)
		for _, count := range []int{4, 2} {
			interpolate(count, kind)
		}
	}
	exponentials()
	times()
	adam()
	locate()
	scatter(4, narrow)
	scatter(2, narrow)
	scatter(2, wide)
	project()
	prefetch()
	Generate()
}

// A precision holds the instructions for floats of one size.
type precision struct {
	bits        int
	broadcast   func(...Op)
	multiplyAdd func(...Op)
}

// vectors are the registers of AVX2, or the wide ones of AVX-512.
type vectors struct {
	set   string
	bytes int
	new   func() reg.VecVirtual
}

var narrow, wide = vectors{"AVX2", 32, YMM}, vectors{"AVX512", 64, ZMM}

func (v vectors) lanes() int { return v.bytes / 4 }

func (v vectors) load(at Mem) reg.VecVirtual {
	register := v.new()
	VMOVUPS(at, register)
	return register
}

// multiply writes some rows of a product, two vectors of columns at a time. Each
// sum runs in the order of its terms, so it does not depend on the height or the vectors.
func multiply(height int, p precision, kind vectors) {
	TEXT(fmt.Sprintf("multiply%dF%d%s", height, p.bits, kind.set), NOSPLIT,
		"func(out, a, b, start *byte, outStride, aRowStride, aColumnStride, bStride, depth, width int)")
	aRowStride, aColumnStride, bStride := Argument("aRowStride"), Argument("aColumnStride"), Argument("bStride")
	Repeat("columns", AddressOf("width"), 2*kind.bytes, func(column reg.GPVirtual) {
		start := Argument("start")
		sums := make([][2]reg.VecVirtual, height)
		for r := range sums {
			for v := range 2 {
				sums[r][v] = kind.load(Mem{Base: start, Index: column, Scale: 1, Disp: kind.bytes * v})
			}
		}
		upper, lower, b, left := Argument("a"), GP64(), Argument("b"), Argument("depth")
		ADDQ(column, b)
		LEAQ(Mem{Base: upper, Index: aRowStride, Scale: 2}, lower)
		ADDQ(aRowStride, lower)

		Label("term")
		terms := [2]reg.VecVirtual{kind.load(Mem{Base: b}), kind.load(Mem{Base: b, Disp: kind.bytes})}
		for r := range sums {
			at := Mem{Base: []reg.Register{upper, lower}[r/3]}
			if r%3 > 0 {
				at = at.Idx(aRowStride, uint8(r%3))
			}
			factor := kind.new()
			p.broadcast(at, factor)
			for v := range 2 {
				p.multiplyAdd(terms[v], factor, sums[r][v])
			}
		}
		ADDQ(aColumnStride, upper)
		ADDQ(aColumnStride, lower)
		ADDQ(bStride, b)
		DECQ(left)
		JNZ(LabelRef("term"))

		out := Argument("out")
		ADDQ(column, out)
		for r := range sums {
			VMOVUPS(sums[r][0], Mem{Base: out})
			VMOVUPS(sums[r][1], Mem{Base: out, Disp: kind.bytes})
			ADDQ(AddressOf("outStride"), out)
		}
	})
	leave()
}

func loaded(at Mem) reg.VecVirtual { return narrow.load(at) }

func prefetch() {
	TEXT("prefetch", NOSPLIT, "func(start *byte, length int)")
	line, end := Argument("start"), Argument("length")
	ADDQ(line, end)
	ANDQ(I8(-64), line)
	Label("line")
	PREFETCHT0(Mem{Base: line})
	ADDQ(U8(64), line)
	CMPQ(line, end)
	JCS(LabelRef("line"))
	RET()
}

func leave() {
	VZEROUPPER()
	RET()
}
