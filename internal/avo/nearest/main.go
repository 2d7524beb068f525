// Command nearest writes the vector kernels of package nearest. Each has a portable
// twin in that package's kernels.go, which states its contract. Run it with `make generate`.
//
// The generators have a module of their own so that building Brink does not download avo.
package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

const rowBytes = 64

func main() {
	table := packingTable()
	siftLanes("siftBoxesAVX2", table, 2*rowBytes, boxOffsets)
	siftLanes("siftPointsAVX2", table, rowBytes, pointOffsets)
	siftLeaves()
	siftLanesWide("siftBoxesAVX512", 2*rowBytes, boxOffsets)
	siftLanesWide("siftPointsAVX512", rowBytes, pointOffsets)
	siftLeavesWide()
	countBeyond()
	keepWithin(table)
	rotate()
	measure()
	Generate()
}

// argument loads a pointer or an int.
func argument(name string) reg.Register { return Load(Param(name), GP64()) }

func addressOf(name string) Mem {
	resolved, err := Param(name).Resolve()
	if err != nil {
		panic(err)
	}
	return resolved.Addr
}

// broadcast loads a 32-bit argument into every lane.
func broadcast(name string, lanes reg.VecVirtual) reg.VecVirtual {
	VBROADCASTSS(addressOf(name), lanes)
	return lanes
}

func zeroed() reg.VecVirtual {
	v := YMM()
	VPXOR(v, v, v)
	return v
}

func counter() reg.GPVirtual {
	r := GP64()
	XORL(r.As32(), r.As32())
	return r
}

// repeat runs body for i = 0, step, ... while i < end, and at least once.
func repeat(label string, end Op, step int, body func(i reg.GPVirtual)) {
	i := counter()
	Label(label)
	body(i)
	ADDQ(U8(step), i)
	CMPQ(i, end)
	JLT(LabelRef(label))
}

func finish(result reg.Register) {
	Store(result, ReturnIndex(0))
	VZEROUPPER()
	RET()
}
