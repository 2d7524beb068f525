package main

import (
	"fmt"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"

	. "github.com/brink-rl/brink/internal/kernel/avo/kit"
)

const (
	scanArguments = "rows *[32]int16, stride int, query *int16, pairs int, list *int32, length int, limit int32"
	leafSignature = "func(" + scanArguments + ") int"
	laneSignature = "func(" + scanArguments + ", members *[16]int32, ids, squares *int32) int"
)

// A scan holds the arguments that all passes over blocks share.
type scan struct {
	rows, stride, query, pairs, list, length reg.Register
	limit                                    reg.VecVirtual
	vector                                   func() reg.VecVirtual
}

func newScan(vector func() reg.VecVirtual) scan {
	s := scan{
		Argument("rows"), Argument("stride"), Argument("query"), Argument("pairs"),
		Argument("list"), Argument("length"), Broadcast("limit", vector()), vector,
	}
	SHLQ(U8(6), s.stride)
	return s
}

// A pass is what a kernel does with each block.
type pass struct {
	pairBytes int
	begin     func()
	pair      func(turn int, lanes Mem, query reg.VecVirtual)
	end       func(block reg.GPVirtual)
}

// run makes a pass over the listed blocks. For the commonest numbers of pairs
// of components the loop is unrolled, with the query held in registers.
func (s scan) run(p pass, unrolled ...int) {
	for _, pairs := range unrolled {
		other := fmt.Sprintf("not_%d_pairs", pairs)
		CMPQ(s.pairs, U8(pairs))
		JNE(LabelRef(other))
		query := make([]reg.VecVirtual, pairs)
		for i := range query {
			query[i] = s.vector()
			VPBROADCASTD(Mem{Base: s.query, Disp: 4 * i}, query[i])
		}
		s.blocks(fmt.Sprintf("block_of_%d_pairs", pairs), p, func(cursor reg.GPVirtual) {
			for i := range query {
				p.pair(i%2, Mem{Base: cursor, Disp: i * p.pairBytes}, query[i])
			}
		})
		JMP(LabelRef("done"))
		Label(other)
	}
	s.blocks("block", p, func(cursor reg.GPVirtual) {
		Repeat("pair", s.pairs, 2, func(pair reg.GPVirtual) {
			for turn := range 2 {
				query := s.vector()
				VPBROADCASTD(Mem{Base: s.query, Index: pair, Scale: 4, Disp: 4 * turn}, query)
				p.pair(turn, Mem{Base: cursor, Disp: turn * p.pairBytes}, query)
			}
			ADDQ(U32(2*p.pairBytes), cursor)
		})
	})
	Label("done")
}

// blocks calls rows with the address of every listed block.
func (s scan) blocks(label string, p pass, rows func(cursor reg.GPVirtual)) {
	Repeat(label, s.length, 1, func(i reg.GPVirtual) {
		block, cursor := GP64(), GP64()
		MOVLQSX(Mem{Base: s.list, Index: i, Scale: 4}, block)
		MOVQ(block, cursor)
		IMULQ(s.stride, cursor)
		ADDQ(s.rows, cursor)
		p.begin()
		rows(cursor)
		p.end(block)
	})
}

// keepUnlessBeyond writes an entry back to its list, and counts it unless all its lanes are beyond the limit.
func keepUnlessBeyond(list reg.Register, entry, count, beyond reg.GPVirtual, all U32) {
	MOVL(entry.As32(), Mem{Base: list, Index: count, Scale: 4})
	CMPL(beyond, all)
	ADCQ(U8(0), count)
}

// membersOf turns a block's number into the address of its members.
func membersOf(block reg.GPVirtual) Mem {
	SHLQ(U8(6), block)
	ADDQ(AddressOf("members"), block)
	return Mem{Base: block}
}

// An offsets function writes to d the query's offsets from some lanes, in two components.
type offsets func(lanes Mem, query, d reg.VecVirtual)

func pointOffsets(lanes Mem, query, d reg.VecVirtual) { VPSUBW(lanes, query, d) }

func boxOffsets(lows Mem, query, d reg.VecVirtual) {
	offsetsFromRange(lows, lows.Offset(rowBytes), query, d)
}

func offsetsFromRange(lows, highs Op, query, d reg.VecVirtual) {
	VPMAXSW(lows, query, d)
	VPMINSW(highs, d, d)
	VPSUBW(query, d, d)
}
