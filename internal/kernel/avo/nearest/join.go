package main

import (
	"fmt"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"

	. "github.com/brink-rl/brink/internal/kernel/avo/kit"
)

// The kernels of a join: each takes one block and a list of queries.

const (
	joinArguments  = "rows *[32]int16, pairs int, queries *int16, room int, limits, list *int32, length int"
	boxSignature   = "func(" + joinArguments + ", misses *int32) int"
	headSignature  = "func(" + joinArguments + ") int"
	pointSignature = "func(" + joinArguments + ", members *[16]int32, seekers, ids, squares *int32) int"
	pickSignature  = "func(list, misses *int32, length int, shift int32, out *int32) int"
)

// A join holds the arguments that those kernels share.
type join struct {
	rows, room, limits, list reg.Register
	pairs, queries, length   Mem // there are too few registers for all
}

func newJoin() join {
	j := join{
		Argument("rows"), Argument("room"), Argument("limits"), Argument("list"),
		AddressOf("pairs"), AddressOf("queries"), AddressOf("length"),
	}
	SHLQ(U8(1), j.room)
	return j
}

// A meeting is what a kernel does with each query. sums holds the block's lanes in two halves.
type meeting struct {
	pairBytes int
	// held is how many of the block's first vectors stay in registers, where the loop is unrolled.
	held int
	// term writes to out what two components add to half of the lanes.
	term  func(lanes Op, query, out reg.VecVirtual)
	start [2]reg.VecVirtual // if set, the terms are taken away from these
	end   func(i reg.GPVirtual, sums [2]reg.VecVirtual, limit reg.VecVirtual)
}

// run meets every listed query, in a loop that is unrolled for the given numbers of pairs.
func (j join) run(m meeting, unrolled ...int) {
	for _, pairs := range unrolled {
		other := fmt.Sprintf("not_%d_pairs", pairs)
		CMPQ(j.pairs, U8(pairs))
		JNE(LabelRef(other))
		lanes := make([]Op, 2*pairs)
		for v := range lanes {
			if lanes[v] = (Mem{Base: j.rows, Disp: v/2*m.pairBytes + v%2*32}); v < m.held {
				held := YMM()
				VMOVDQU(lanes[v], held)
				lanes[v] = held
			}
		}
		j.each(fmt.Sprintf("query_of_%d_pairs", pairs), m, func(query reg.Register, sums [2]reg.VecVirtual) {
			for pair := range pairs {
				m.add(Mem{Base: query, Disp: 4 * pair}, lanes[2*pair:][:2], sums, pair == 0)
			}
		})
		JMP(LabelRef("done"))
		Label(other)
	}
	j.each("query", m, func(query reg.Register, sums [2]reg.VecVirtual) {
		for half, sum := range sums {
			if m.start[half] == nil {
				VPXOR(sum, sum, sum)
			} else {
				VMOVDQA(m.start[half], sum)
			}
		}
		cursor := GP64()
		MOVQ(j.rows, cursor)
		Repeat("pair", j.pairs, 2, func(pair reg.GPVirtual) {
			for turn := range 2 {
				row := Mem{Base: cursor, Disp: turn * m.pairBytes}
				m.add(Mem{Base: query, Index: pair, Scale: 4, Disp: 4 * turn}, []Op{row, row.Offset(32)}, sums, false)
			}
			ADDQ(U32(2*m.pairBytes), cursor)
		})
	})
	Label("done")
}

func (m meeting) add(components Mem, lanes []Op, sums [2]reg.VecVirtual, first bool) {
	query := YMM()
	VPBROADCASTD(components, query)
	for half, sum := range sums {
		switch term := YMM(); {
		case m.start[half] != nil:
			m.term(lanes[half], query, term)
			VPSUBD(term, map[bool]reg.VecVirtual{true: m.start[half], false: sum}[first], sum)
		case first:
			m.term(lanes[half], query, sum)
		default:
			m.term(lanes[half], query, term)
			VPADDD(term, sum, sum)
		}
	}
}

func (j join) each(label string, m meeting, sum func(query reg.Register, sums [2]reg.VecVirtual)) {
	j.eachQuery(label, func(i reg.GPVirtual, query reg.Register, limit Mem) {
		limits, sums := YMM(), [2]reg.VecVirtual{YMM(), YMM()}
		sum(query, sums)
		VPBROADCASTD(limit, limits)
		m.end(i, sums, limits)
	})
}

// eachQuery calls body with the place in the list, the components and the limit of every query.
func (j join) eachQuery(label string, body func(i reg.GPVirtual, query reg.Register, limit Mem)) {
	Repeat(label, j.length, 1, func(i reg.GPVirtual) {
		id, query := GP64(), GP64()
		MOVLQSX(Mem{Base: j.list, Index: i, Scale: 4}, id)
		MOVQ(id, query)
		IMULQ(j.room, query)
		ADDQ(j.queries, query)
		body(i, query, Mem{Base: j.limits, Index: id, Scale: 4})
	})
}

// keepQuery is keepUnlessBeyond for the i-th query.
func (j join) keepQuery(i, count, beyond reg.GPVirtual, all U32) {
	id := GP32()
	MOVL(Mem{Base: j.list, Index: i, Scale: 4}, id)
	keepUnlessBeyond(j.list, id, count, beyond, all)
}

// pad follows the misses with sixteen that have every bit set, for pick to read.
func pad(misses reg.Register) {
	ones, length := Zeroed(), Argument("length")
	VPCMPEQD(ones, ones, ones)
	for half := range 2 {
		VMOVDQU(ones, Mem{Base: misses, Index: length, Scale: 4, Disp: 32 * half})
	}
}

func squares(offsets offsets) func(Op, reg.VecVirtual, reg.VecVirtual) {
	return func(lanes Op, query, out reg.VecVirtual) {
		offsets(lanes.(Mem), query, out)
		VPMADDWD(out, out, out)
	}
}

func meetBoxes() {
	TEXT("meetBoxesAVX2", NOSPLIT, boxSignature)
	j, misses, all := newJoin(), Argument("misses"), GP64()
	MOVQ(U32(0xffff), all)
	j.run(meeting{pairBytes: 2 * rowBytes, term: squares(boxOffsets), end: func(i reg.GPVirtual, sums [2]reg.VecVirtual, limit reg.VecVirtual) {
		masks := [2]reg.GPVirtual{GP32(), GP32()}
		for half, sum := range sums {
			VPCMPGTD(limit, sum, sum)
			VMOVMSKPS(sum, masks[half])
		}
		SHLL(U8(8), masks[1])
		ORL(masks[1], masks[0])
		MOVL(masks[0], Mem{Base: misses, Index: i, Scale: 4})
		ANDL(masks[0], all.As32())
	}}, 2, 4, 6)
	pad(misses)
	Finish(all)
}

func pick(table Mem) {
	TEXT("pickAVX2", NOSPLIT, pickSignature)
	list, misses, out, shift := Argument("list"), Argument("misses"), Argument("out"), Broadcast("shift", YMM())
	p := packer{table: address(table), count: Counter()}
	Repeat("vector", Argument("length"), 8, func(i reg.GPVirtual) {
		ids, rejected := YMM(), YMM()
		VMOVDQU(Mem{Base: misses, Index: i, Scale: 4}, rejected)
		VPSLLVD(shift, rejected, rejected)
		VMOVDQU(Mem{Base: list, Index: i, Scale: 4}, ids)
		p.packInto(rejected, column{ids, out})
	})
	Finish(p.count)
}

// meetHead compares half the squared distance less the query's own part,
// |p|²/2 - p·q, which takes a third fewer instructions than the differences.
func meetHead() {
	TEXT("meetHeadAVX2", NOSPLIT, headSignature)
	j, count, norms, cursor := newJoin(), Counter(), [2]reg.VecVirtual{Zeroed(), Zeroed()}, GP64()
	MOVQ(j.rows, cursor)
	Repeat("norm", j.pairs, 1, func(reg.GPVirtual) {
		for half, norm := range norms {
			v := YMM()
			VMOVDQU(Mem{Base: cursor, Disp: 32 * half}, v)
			VPMADDWD(v, v, v)
			VPADDD(v, norm, norm)
		}
		ADDQ(U8(rowBytes), cursor)
	})
	for _, norm := range norms {
		VPSRAD(U8(1), norm, norm)
	}
	j.run(meeting{
		pairBytes: rowBytes, held: 8, start: norms,
		term: func(lanes Op, query, out reg.VecVirtual) { VPMADDWD(lanes, query, out) },
		end: func(i reg.GPVirtual, sums [2]reg.VecVirtual, limit reg.VecVirtual) {
			j.keepQuery(i, count, allBeyond(sums, limit), 0xff)
		},
	}, 2, 4, 6, 8)
	Finish(count)
}

func meetPoints(table Mem) {
	TEXT("meetPointsAVX2", NOSPLIT, pointSignature)
	j, out := newJoin(), newPacker(table)
	members := [2]reg.VecVirtual{YMM(), YMM()}
	for half, ids := range members {
		VMOVDQU(Mem{Base: Argument("members"), Disp: 32 * half}, ids)
	}
	j.run(meeting{pairBytes: rowBytes, term: squares(pointOffsets), end: func(i reg.GPVirtual, sums [2]reg.VecVirtual, limit reg.VecVirtual) {
		seeker, seekers := YMM(), Argument("seekers")
		VPBROADCASTD(Mem{Base: j.list, Index: i, Scale: 4}, seeker)
		for half, sum := range sums {
			VMOVDQU(seeker, Mem{Base: seekers, Index: out.count, Scale: 4})
			ids := YMM()
			VMOVDQA(members[half], ids)
			out.packWithin(ids, sum, limit)
		}
	}}, 4, 12)
	Finish(out.count)
}
