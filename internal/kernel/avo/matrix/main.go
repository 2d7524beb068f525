// Command matrix writes the AVX2 and FMA kernels of package matrix, which states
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
	for _, height := range []int{6, 4, 1} {
		multiply(height, precision{32, VBROADCASTSS, VFMADD231PS})
		multiply(height, precision{64, VBROADCASTSD, VFMADD231PD})
	}
	silu()
	siluWithSlopes()
	exponentials()
	times()
	adam()
	locate()
	for _, vectors := range []int{4, 2} {
		interpolate(vectors)
		scatter(vectors)
	}
	project()
	distances()
	Generate()
}

// A precision holds the instructions for floats of one size.
type precision struct {
	bits        int
	broadcast   func(...Op)
	multiplyAdd func(...Op)
}

// multiply writes some rows of a product, two vectors of columns at a time. Each
// sum runs in the order of its terms, so it does not depend on the height.
func multiply(height int, p precision) {
	TEXT(fmt.Sprintf("multiply%dF%d", height, p.bits), NOSPLIT,
		"func(out, a, b, start *byte, outStride, aRowStride, aColumnStride, bStride, depth, width int)")
	aRowStride, aColumnStride, bStride := Argument("aRowStride"), Argument("aColumnStride"), Argument("bStride")
	Repeat("columns", AddressOf("width"), 64, func(column reg.GPVirtual) {
		start := Argument("start")
		sums := make([][2]reg.VecVirtual, height)
		for r := range sums {
			for v := range 2 {
				sums[r][v] = loaded(Mem{Base: start, Index: column, Scale: 1, Disp: 32 * v})
			}
		}
		upper, lower, b, left := Argument("a"), GP64(), Argument("b"), Argument("depth")
		ADDQ(column, b)
		LEAQ(Mem{Base: upper, Index: aRowStride, Scale: 2}, lower)
		ADDQ(aRowStride, lower)

		Label("term")
		terms := [2]reg.VecVirtual{loaded(Mem{Base: b}), loaded(Mem{Base: b, Disp: 32})}
		for r := range sums {
			at := Mem{Base: []reg.Register{upper, lower}[r/3]}
			if r%3 > 0 {
				at = at.Idx(aRowStride, uint8(r%3))
			}
			factor := YMM()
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
			VMOVUPS(sums[r][1], Mem{Base: out, Disp: 32})
			ADDQ(AddressOf("outStride"), out)
		}
	})
	leave()
}

func loaded(at Mem) reg.VecVirtual {
	v := YMM()
	VMOVUPS(at, v)
	return v
}

func leave() {
	VZEROUPPER()
	RET()
}
