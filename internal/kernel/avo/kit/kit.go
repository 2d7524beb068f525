// Package kit holds the idioms that the generators of kernels share.
//
// The generators have a module of their own so that building Brink does not download avo.
package kit

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// Argument loads a pointer or an int.
func Argument(name string) reg.Register { return Load(Param(name), GP64()) }

func AddressOf(name string) Mem {
	resolved, err := Param(name).Resolve()
	if err != nil {
		panic(err)
	}
	return resolved.Addr
}

// Broadcast loads a 32-bit argument into every lane.
func Broadcast(name string, lanes reg.VecVirtual) reg.VecVirtual {
	VBROADCASTSS(AddressOf(name), lanes)
	return lanes
}

func Zeroed() reg.VecVirtual {
	v := YMM()
	VPXOR(v, v, v)
	return v
}

// Zero clears a register of any width, and returns it.
func Zero(v reg.VecVirtual) reg.VecVirtual {
	VXORPS(v, v, v)
	return v
}

func Counter() reg.GPVirtual {
	r := GP64()
	XORL(r.As32(), r.As32())
	return r
}

// Repeat runs body for i = 0, step, ... while i < end, and at least once.
func Repeat(label string, end Op, step int, body func(i reg.GPVirtual)) {
	i := Counter()
	Label(label)
	body(i)
	ADDQ(U8(step), i)
	CMPQ(i, end)
	JLT(LabelRef(label))
}

func Finish(result reg.Register) {
	Store(result, ReturnIndex(0))
	VZEROUPPER()
	RET()
}
