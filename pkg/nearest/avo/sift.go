package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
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

// A packer appends the chosen lanes of vectors to two lists, without a branch.
type packer struct {
	table, ids, squares reg.Register
	count               reg.GPVirtual
}

func newPacker(table Mem) packer {
	address := GP64()
	LEAQ(table, address)
	return packer{address, argument("ids"), argument("squares"), counter()}
}

// pack keeps the lanes in which rejected is not negative. It always writes eight.
func (p packer) pack(ids, squares, rejected reg.VecVirtual) {
	mask, order := GP64(), YMM()
	VMOVMSKPS(rejected, mask.As32())
	VPMOVZXBD(Mem{Base: p.table, Index: mask, Scale: 8}, order)
	VPERMD(ids, order, ids)
	VPERMD(squares, order, squares)
	VMOVDQU(ids, Mem{Base: p.ids, Index: p.count, Scale: 4})
	VMOVDQU(squares, Mem{Base: p.squares, Index: p.count, Scale: 4})
	XORL(U32(0xff), mask.As32())
	POPCNTL(mask.As32(), mask.As32())
	ADDQ(mask, p.count)
}

// An offsets function gives the query's offsets from eight lanes in two components.
type offsets func(lanes Mem, query reg.VecVirtual) reg.VecVirtual

func pointOffsets(lanes Mem, query reg.VecVirtual) reg.VecVirtual {
	d := YMM()
	VPSUBW(lanes, query, d)
	return d
}

func boxOffsets(lows Mem, query reg.VecVirtual) reg.VecVirtual {
	d := YMM()
	VPMAXSW(lows, query, d)
	VPMINSW(lows.Offset(rowBytes), d, d)
	VPSUBW(query, d, d)
	return d
}

// A scan holds the arguments that all passes over blocks share.
type scan struct {
	rows, stride, query, pairs, list, length reg.Register
	limit                                    reg.VecVirtual
}

const scanArguments = "rows *[32]int16, stride int, query *int16, pairs int, list *int32, length int, limit int32"

func newScan() scan {
	s := scan{
		argument("rows"), argument("stride"), argument("query"), argument("pairs"),
		argument("list"), argument("length"), broadcast("limit"),
	}
	SHLQ(U8(6), s.stride)
	return s
}

// each calls body with every listed block and the squared distances of its 16 lanes.
// It takes two pairs of components a turn, so their number must be even.
func (s scan) each(pairBytes int, offsets offsets, body func(block reg.GPVirtual, sums [2]reg.VecVirtual)) {
	repeat("block", s.length, 1, func(i reg.GPVirtual) {
		block, cursor := GP64(), GP64()
		MOVLQSX(Mem{Base: s.list, Index: i, Scale: 4}, block)
		MOVQ(block, cursor)
		IMULQ(s.stride, cursor)
		ADDQ(s.rows, cursor)
		sums := [2]reg.VecVirtual{zeroed(), zeroed()}
		repeat("pair", s.pairs, 2, func(pair reg.GPVirtual) {
			for turn := range 2 {
				query := YMM()
				VPBROADCASTD(Mem{Base: s.query, Index: pair, Scale: 4, Disp: 4 * turn}, query)
				for half, sum := range sums {
					d := offsets(Mem{Base: cursor, Disp: turn*pairBytes + 32*half}, query)
					VPMADDWD(d, d, d)
					VPADDD(d, sum, sum)
				}
			}
			ADDQ(U32(2*pairBytes), cursor)
		})
		body(block, sums)
	})
}

func siftLanes(name string, table Mem, pairBytes int, offsets offsets) {
	TEXT(name, NOSPLIT, "func("+scanArguments+", members *[16]int32, ids, squares *int32) int")
	s, out := newScan(), newPacker(table)
	members, err := Param("members").Resolve()
	if err != nil {
		panic(err)
	}
	s.each(pairBytes, offsets, func(block reg.GPVirtual, sums [2]reg.VecVirtual) {
		SHLQ(U8(6), block)
		ADDQ(members.Addr, block)
		for half, sum := range sums {
			ids, rejected := YMM(), YMM()
			VMOVDQU(Mem{Base: block, Disp: 32 * half}, ids)
			VPCMPGTD(s.limit, sum, rejected)
			VPOR(ids, rejected, rejected) // a vacant lane's id is negative
			out.pack(ids, sum, rejected)
		}
	})
	finish(out.count)
}

func siftLeaves() {
	TEXT("siftLeavesAVX2", NOSPLIT, "func("+scanArguments+") int")
	s, count := newScan(), counter()
	s.each(rowBytes, pointOffsets, func(block reg.GPVirtual, sums [2]reg.VecVirtual) {
		mask := GP32()
		VPMINSD(sums[0], sums[1], sums[0])
		VPCMPGTD(s.limit, sums[0], sums[0])
		VMOVMSKPS(sums[0], mask)
		MOVL(block.As32(), Mem{Base: s.list, Index: count, Scale: 4})
		CMPL(mask, U32(0xff)) // carries unless every lane is too far
		ADCQ(U8(0), count)
	})
	finish(count)
}

func countBeyond() {
	TEXT("countBeyondAVX2", NOSPLIT, "func(squares *int32, length int, limit int32) int")
	squares, length, limit := argument("squares"), argument("length"), broadcast("limit")
	count := counter()
	repeat("vector", length, 8, func(i reg.GPVirtual) {
		beyond, mask := YMM(), GP64()
		VMOVDQU(Mem{Base: squares, Index: i, Scale: 4}, beyond)
		VPCMPGTD(limit, beyond, beyond)
		VMOVMSKPS(beyond, mask.As32())
		POPCNTL(mask.As32(), mask.As32())
		ADDQ(mask, count)
	})
	finish(count)
}

func keepWithin(table Mem) {
	TEXT("keepWithinAVX2", NOSPLIT, "func(ids, squares *int32, length int, limit int32) int")
	out, length, limit := newPacker(table), argument("length"), broadcast("limit")
	repeat("vector", length, 8, func(i reg.GPVirtual) {
		ids, squares, rejected := YMM(), YMM(), YMM()
		VMOVDQU(Mem{Base: out.ids, Index: i, Scale: 4}, ids)
		VMOVDQU(Mem{Base: out.squares, Index: i, Scale: 4}, squares)
		VPCMPGTD(limit, squares, rejected)
		out.pack(ids, squares, rejected)
	})
	finish(out.count)
}
