package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"

	. "github.com/brink-rl/brink/internal/kernel/avo/kit"
)

// packingTable lists, for each 8-bit mask, the lanes whose bit is clear, one a byte.
func packingTable() Mem {
	table := GLOBL("packing", RODATA|NOPTR)
	for mask := range 256 {
		var order uint64
		for lane := 7; lane >= 0; lane-- {
			if mask>>lane&1 == 0 {
				order = order<<8 | uint64(lane)
			}
		}
		DATA(8*mask, U64(order))
	}
	return table
}

func address(data Mem) reg.Register {
	r := GP64()
	LEAQ(data, r)
	return r
}

// A packer appends the chosen lanes of vectors to lists, without a branch.
type packer struct {
	table, ids, squares reg.Register
	count               reg.GPVirtual
}

func newPacker(table Mem) packer {
	return packer{address(table), Argument("ids"), Argument("squares"), Counter()}
}

// A column is a vector and the list that it goes to.
type column struct {
	lanes reg.VecVirtual
	list  reg.Register
}

// packInto keeps the lanes in which rejected is not negative. It always writes eight.
func (p packer) packInto(rejected reg.VecVirtual, columns ...column) {
	mask, order := GP64(), YMM()
	VMOVMSKPS(rejected, mask.As32())
	VPMOVZXBD(Mem{Base: p.table, Index: mask, Scale: 8}, order)
	for _, c := range columns {
		VPERMD(c.lanes, order, c.lanes)
		VMOVDQU(c.lanes, Mem{Base: c.list, Index: p.count, Scale: 4})
	}
	XORL(U32(0xff), mask.As32())
	POPCNTL(mask.As32(), mask.As32())
	ADDQ(mask, p.count)
}

// packWithin keeps the lanes that are within the limit and not vacant.
func (p packer) packWithin(ids, squares, limit reg.VecVirtual) {
	rejected := YMM()
	VPCMPGTD(limit, squares, rejected)
	VPOR(ids, rejected, rejected) // a vacant lane's id is negative
	p.packInto(rejected, column{ids, p.ids}, column{squares, p.squares})
}

// allBeyond returns 0xff if all the sums are beyond the limit, and otherwise less.
func allBeyond(sums [2]reg.VecVirtual, limit reg.VecVirtual) reg.GPVirtual {
	beyond := GP32()
	VPMINSD(sums[0], sums[1], sums[0])
	VPCMPGTD(limit, sums[0], sums[0])
	VMOVMSKPS(sums[0], beyond)
	return beyond
}

// each calls body with every listed block and the squared distances of its lanes, in two halves.
func (s scan) each(pairBytes int, offsets offsets, body func(block reg.GPVirtual, sums [2]reg.VecVirtual)) {
	var sums [2]reg.VecVirtual
	s.run(pass{
		pairBytes: pairBytes,
		begin:     func() { sums = [2]reg.VecVirtual{Zero(s.vector()), Zero(s.vector())} },
		pair: func(_ int, lanes Mem, query reg.VecVirtual) {
			for half, sum := range sums {
				d := YMM()
				offsets(lanes.Offset(32*half), query, d)
				VPMADDWD(d, d, d)
				VPADDD(d, sum, sum)
			}
		},
		end: func(block reg.GPVirtual) { body(block, sums) },
	}, 4, 6)
}

func siftLanes(name string, table Mem, pairBytes int, offsets offsets) {
	TEXT(name, NOSPLIT, laneSignature)
	s, out := newScan(YMM), newPacker(table)
	s.each(pairBytes, offsets, func(block reg.GPVirtual, sums [2]reg.VecVirtual) {
		members := membersOf(block)
		for half, sum := range sums {
			ids := YMM()
			VMOVDQU(members.Offset(32*half), ids)
			out.packWithin(ids, sum, s.limit)
		}
	})
	Finish(out.count)
}

func siftLeaves() {
	TEXT("siftLeavesAVX2", NOSPLIT, leafSignature)
	s, count := newScan(YMM), Counter()
	s.each(rowBytes, pointOffsets, func(block reg.GPVirtual, sums [2]reg.VecVirtual) {
		keepUnlessBeyond(s.list, block, count, allBeyond(sums, s.limit), 0xff)
	})
	Finish(count)
}

func countBeyond() {
	TEXT("countBeyondAVX2", NOSPLIT, "func(squares *int32, length int, limit int32) int")
	squares, length, limit := Argument("squares"), Argument("length"), Broadcast("limit", YMM())
	count := Counter()
	Repeat("vector", length, 8, func(i reg.GPVirtual) {
		beyond, mask := YMM(), GP64()
		VMOVDQU(Mem{Base: squares, Index: i, Scale: 4}, beyond)
		VPCMPGTD(limit, beyond, beyond)
		VMOVMSKPS(beyond, mask.As32())
		POPCNTL(mask.As32(), mask.As32())
		ADDQ(mask, count)
	})
	Finish(count)
}

func keepWithin(table Mem) {
	TEXT("keepWithinAVX2", NOSPLIT, "func(ids, squares *int32, length int, limit int32) int")
	out, length, limit := newPacker(table), Argument("length"), Broadcast("limit", YMM())
	Repeat("vector", length, 8, func(i reg.GPVirtual) {
		ids, squares, rejected := YMM(), YMM(), YMM()
		VMOVDQU(Mem{Base: out.ids, Index: i, Scale: 4}, ids)
		VMOVDQU(Mem{Base: out.squares, Index: i, Scale: 4}, squares)
		VPCMPGTD(limit, squares, rejected)
		out.packInto(rejected, column{ids, out.ids}, column{squares, out.squares})
	})
	Finish(out.count)
}
