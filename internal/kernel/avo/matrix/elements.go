package main

import (
	"fmt"
	"math"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"

	. "github.com/brink-rl/brink/internal/kernel/avo/kit"
)

var constants = map[uint32]Mem{}

// constant returns a register with the value in every lane.
func (kind vectors) constant(value float32) reg.VecVirtual {
	bits := math.Float32bits(value)
	if _, ok := constants[bits]; !ok {
		constants[bits] = ConstData(fmt.Sprintf("float%08x", bits), U32(bits))
	}
	v := kind.new()
	VBROADCASTSS(constants[bits], v)
	return v
}

func element(base reg.Register, i reg.GPVirtual) Mem { return Mem{Base: base, Index: i, Scale: 4} }

// exponential loads its constants, and returns what emits exp(sign*x) with the
// argument held within 40 of zero. It takes a power of 2 apart into a whole
// number, which goes to the exponent's bits, and a rest, for a polynomial.
func exponential(sign float32, kind vectors) func(x reg.VecVirtual) reg.VecVirtual {
	const limit = 40 * math.Log2E
	factor, least, most := kind.constant(sign*math.Log2E), kind.constant(-limit), kind.constant(limit)
	var terms []reg.VecVirtual
	for _, c := range []float32{1.3400432e-3, 9.6760367e-3, 5.5503272e-2, 2.4022107e-1, 6.9314719e-1, 1} {
		terms = append(terms, kind.constant(c))
	}
	return func(x reg.VecVirtual) reg.VecVirtual {
		rest, whole, result := kind.new(), kind.new(), kind.new()
		VMULPS(x, factor, rest)
		VMAXPS(least, rest, rest)
		VMINPS(most, rest, rest)
		VCVTPS2DQ(rest, whole)
		VCVTDQ2PS(whole, result)
		VSUBPS(result, rest, rest)
		VMOVAPS(terms[0], result)
		for _, term := range terms[1:] {
			VFMADD213PS(term, rest, result)
		}
		VPSLLD(U8(23), whole, whole)
		VPADDD(whole, result, result)
		return result
	}
}

func exponentials() {
	TEXT("expAVX2", NOSPLIT, "func(values *float32, length int)")
	values, exp := Argument("values"), exponential(1, narrow)
	Repeat("vector", Argument("length"), 8, func(i reg.GPVirtual) {
		VMOVUPS(exp(loaded(element(values, i))), element(values, i))
	})
	leave()
}

// eachSiLU replaces each value x by x*sigmoid(x), and then calls more.
func eachSiLU(kind vectors, more func(i reg.GPVirtual, result, sigmoid reg.VecVirtual)) {
	values, exp, one := Argument("values"), exponential(-1, kind), kind.constant(1)
	Repeat("vector", Argument("length"), kind.lanes(), func(i reg.GPVirtual) {
		x := kind.load(element(values, i))
		sigmoid := exp(x)
		VADDPS(one, sigmoid, sigmoid)
		VDIVPS(sigmoid, one, sigmoid)
		VMULPS(sigmoid, x, x)
		VMOVUPS(x, element(values, i))
		more(i, x, sigmoid)
	})
	leave()
}

func silu(kind vectors) {
	TEXT("silu"+kind.set, NOSPLIT, "func(values *float32, length int)")
	eachSiLU(kind, func(reg.GPVirtual, reg.VecVirtual, reg.VecVirtual) {})
}

func siluWithSlopes(kind vectors) {
	TEXT("siluWithSlopes"+kind.set, NOSPLIT, "func(values, slopes *float32, length int)")
	slopes := Argument("slopes")
	eachSiLU(kind, func(i reg.GPVirtual, result, sigmoid reg.VecVirtual) {
		VFNMADD231PS(result, sigmoid, result)
		VADDPS(result, sigmoid, result)
		VMOVUPS(result, element(slopes, i))
	})
}

func times() {
	TEXT("timesAVX2", NOSPLIT, "func(values, factors *float32, length int)")
	values, factors := Argument("values"), Argument("factors")
	Repeat("vector", Argument("length"), 8, func(i reg.GPVirtual) {
		x := loaded(element(values, i))
		VMULPS(element(factors, i), x, x)
		VMOVUPS(x, element(values, i))
	})
	leave()
}

func adam() {
	TEXT("adamAVX2", NOSPLIT,
		"func(parameters, gradient, mean, square *float32, length int, rate, keep, meanGain, squareGain, epsilon, tiny float32)")
	parameters, gradient, means, squares := Argument("parameters"), Argument("gradient"), Argument("mean"), Argument("square")
	rate, keep, epsilon := Broadcast("rate", YMM()), Broadcast("keep", YMM()), Broadcast("epsilon", YMM())
	meanGain, squareGain, tiny := Broadcast("meanGain", YMM()), Broadcast("squareGain", YMM()), Broadcast("tiny", YMM())
	Repeat("vector", Argument("length"), 8, func(i reg.GPVirtual) {
		g, mean, square, change := YMM(), loaded(element(means, i)), loaded(element(squares, i)), YMM()
		VADDPS(element(gradient, i), tiny, g)
		VSUBPS(mean, g, change)
		VFMADD231PS(change, meanGain, mean)
		VFMSUB213PS(square, g, g)
		VFMADD231PS(g, squareGain, square)
		VMOVUPS(mean, element(means, i))
		VMOVUPS(square, element(squares, i))

		VSQRTPS(square, square)
		VADDPS(epsilon, square, square)
		VDIVPS(square, mean, mean)
		VMULPS(element(parameters, i), keep, change)
		VFMADD231PS(mean, rate, change)
		VMOVUPS(change, element(parameters, i))
	})
	leave()
}

// distances takes four vectors of points at a time.
func distances(kind vectors) {
	TEXT("distances"+kind.set, NOSPLIT, "func(out, query, points *float32, stride, features, count int) float32")
	out, query, stride, features := Argument("out"), Argument("query"), Argument("stride"), Argument("features")
	least := kind.constant(float32(math.Inf(1)))
	Repeat("points", Argument("count"), 4*kind.lanes(), func(first reg.GPVirtual) {
		row, sums := Argument("points"), []reg.VecVirtual{Zero(kind.new()), Zero(kind.new()), Zero(kind.new()), Zero(kind.new())}
		LEAQ(element(row, first), row)
		Repeat("feature", features, 1, func(j reg.GPVirtual) {
			x := kind.new()
			VBROADCASTSS(element(query, j), x)
			for v, sum := range sums {
				difference := kind.new()
				VSUBPS(Mem{Base: row, Disp: kind.bytes * v}, x, difference)
				VFMADD231PS(difference, difference, sum)
			}
			ADDQ(stride, row)
		})
		for v, sum := range sums {
			VMOVUPS(sum, element(out, first).Offset(kind.bytes*v))
			VMINPS(sum, least, least)
		}
	})
	if kind.set == wide.set {
		half := YMM()
		VEXTRACTF32X8(U8(1), least, half)
		VMINPS(least.AsY(), half, half)
		least = half
	}
	Finish(reduce(least, VMINPS))
}

// reduce combines a vector's lanes in the first lane of its result.
func reduce(v reg.VecVirtual, combine func(...Op)) reg.VecVirtual {
	result, other := XMM(), XMM()
	VEXTRACTF128(U8(1), v, other)
	combine(v.AsX(), other, result)
	VMOVHLPS(result, result, other)
	combine(other, result, result)
	VMOVSHDUP(result, other)
	combine(other, result, result)
	return result
}
