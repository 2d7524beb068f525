// Command forecast writes the AVX2 kernels of package forecast. Each has a portable
// twin in that package's kernels.go, which states its contract. Run it with `make generate`.
package main

import (
	"math"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"

	. "github.com/brink-rl/brink/internal/kernel/avo/kit"
)

// A block is four vectors of four float64s. Every length is a positive number of blocks.
const (
	vectors = 4
	block   = 4 * vectors
	group   = 4 // the columns that dots takes at a time
)

func main() {
	dots()
	combine()
	exps()
	Generate()
}

func dots() {
	TEXT("dotsAVX2", NOSPLIT, "func(out, columns *float64, count int, u, v *float64, length int)")
	out, column, count := Argument("out"), Argument("columns"), Argument("count")
	u, v, length := Argument("u"), Argument("v"), Argument("length")

	Label("column")
	var starts [group]reg.Register
	var sums [group][2]reg.VecVirtual
	for j := range group {
		starts[j] = GP64()
		MOVQ(column, starts[j])
		LEAQ(Mem{Base: column, Index: length, Scale: 8}, column)
		for k := range sums[j] {
			sums[j][k] = YMM()
			VXORPD(sums[j][k], sums[j][k], sums[j][k])
		}
	}
	Repeat("block", length, block, func(i reg.GPVirtual) {
		for k := range vectors {
			product := YMM()
			VMOVUPD(vector(u, i, k), product)
			VMULPD(vector(v, i, k), product, product)
			for j, start := range starts {
				VFMADD231PD(vector(start, i, k), product, sums[j][k%2])
			}
		}
	})
	for _, sum := range sums {
		VADDPD(sum[1], sum[0], sum[0])
	}
	for j := 0; j < group; j += 2 {
		pair, total := sums[j][0], XMM()
		VHADDPD(sums[j+1][0], pair, pair)
		VEXTRACTF128(U8(1), pair, total)
		VADDPD(pair.AsX(), total, total)
		VMOVUPD(total, Mem{Base: out, Disp: 8 * j})
	}
	nextColumns(group, out, count)
}

func combine() {
	TEXT("combineAVX2", NOSPLIT, "func(out, columns, factors *float64, count, length int)")
	out, column, factors := Argument("out"), Argument("columns"), Argument("factors")
	count, length := Argument("count"), Argument("length")

	Label("column")
	factor := YMM()
	VBROADCASTSD(Mem{Base: factors}, factor)
	Repeat("block", length, block, func(i reg.GPVirtual) {
		for k := range vectors {
			sum := YMM()
			VMOVUPD(vector(out, i, k), sum)
			VFMADD231PD(vector(column, i, k), factor, sum)
			VMOVUPD(sum, vector(out, i, k))
		}
	})
	LEAQ(Mem{Base: column, Index: length, Scale: 8}, column)
	nextColumns(1, factors, count)
}

// exps takes x = n ln 2 + r with n whole, sums the series of exp(r), and adds n to its exponent.
func exps() {
	const (
		limit   = 200 // as maxExponent
		degree  = 10  // the next term is below 3e-13
		rounder = 0x1.8p52
	)
	values := []float64{-limit, limit, math.Log2E, rounder, math.Ln2}
	for k := degree; k >= 0; k-- {
		values = append(values, 1/math.Gamma(float64(k+1)))
	}
	table := GLOBL("expTable", RODATA|NOPTR)
	for i := range 4 * len(values) {
		DATA(8*i, U64(math.Float64bits(values[i/4])))
	}
	constant := func(i int) Mem { return table.Offset(32 * i) }

	TEXT("expsAVX2", NOSPLIT, "func(x *float64, length int)")
	x, length := Argument("x"), Argument("length")
	Repeat("block", length, block, func(i reg.GPVirtual) {
		for k := range vectors {
			r, bits, n, series := YMM(), YMM(), YMM(), YMM()
			VMOVUPD(vector(x, i, k), r)
			VMAXPD(constant(0), r, r)
			VMINPD(constant(1), r, r)
			// Adding rounder leaves n in the low bits.
			VMOVUPD(constant(3), bits)
			VFMADD231PD(constant(2), r, bits)
			VSUBPD(constant(3), bits, n)
			VFNMADD231PD(constant(4), n, r)
			VMOVUPD(constant(5), series)
			for term := 6; term < len(values); term++ {
				VFMADD213PD(constant(term), r, series)
			}
			VPSLLQ(U8(52), bits, bits)
			VPADDQ(bits, series, series)
			VMOVUPD(series, vector(x, i, k))
		}
	})
	VZEROUPPER()
	RET()
}

// vector addresses the k-th vector of the block at index i.
func vector(base, i reg.Register, k int) Mem {
	return Mem{Base: base, Index: i, Scale: 8, Disp: 32 * k}
}

// nextColumns steps past the scalars of n columns, and returns after the last.
func nextColumns(n uint8, scalars, count reg.Register) {
	ADDQ(U8(8*n), scalars)
	SUBQ(U8(n), count)
	JNZ(LabelRef("column"))
	VZEROUPPER()
	RET()
}
