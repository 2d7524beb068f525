package main

import (
	"fmt"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"

	. "github.com/brink-rl/brink/internal/kernel/avo/kit"
)

// The AVX-512 forms of the kernels of a join.

// A wideMeeting is what a kernel does with each query.
type wideMeeting struct {
	pairRows int
	// add adds to sum what two components of the query give with their rows.
	add func(components Mem, rows []Op, sum reg.VecVirtual)
	end func(i reg.GPVirtual, sum reg.VecVirtual, limit Mem)
}

// runWide is run, with the whole block in registers where the loop is unrolled.
func (j join) runWide(m wideMeeting, unrolled ...int) {
	each := func(label string, add func(query reg.Register, sums [2]reg.VecVirtual)) {
		j.eachQuery(label, func(i reg.GPVirtual, query reg.Register, limit Mem) {
			sums := [2]reg.VecVirtual{Zero(ZMM()), Zero(ZMM())} // two, so that one addition need not wait for the last
			add(query, sums)
			VPADDD(sums[1], sums[0], sums[0])
			m.end(i, sums[0], limit)
		})
	}
	for _, pairs := range unrolled {
		other := fmt.Sprintf("not_%d_pairs", pairs)
		CMPQ(j.pairs, U8(pairs))
		JNE(LabelRef(other))
		rows := make([]Op, m.pairRows*pairs)
		for r := range rows {
			rows[r] = ZMM()
			VMOVDQU32(Mem{Base: j.rows, Disp: r * rowBytes}, rows[r])
		}
		each(fmt.Sprintf("query_of_%d_pairs", pairs), func(query reg.Register, sums [2]reg.VecVirtual) {
			for pair := range pairs {
				m.add(Mem{Base: query, Disp: 4 * pair}, rows[m.pairRows*pair:], sums[pair%2])
			}
		})
		JMP(LabelRef("done"))
		Label(other)
	}
	each("query", func(query reg.Register, sums [2]reg.VecVirtual) {
		cursor := GP64()
		MOVQ(j.rows, cursor)
		Repeat("pair", j.pairs, 2, func(pair reg.GPVirtual) {
			for turn, sum := range sums {
				row := Mem{Base: cursor, Disp: turn * m.pairRows * rowBytes}
				m.add(Mem{Base: query, Index: pair, Scale: 4, Disp: 4 * turn}, []Op{row, row.Offset(rowBytes)}, sum)
			}
			ADDQ(U32(2*m.pairRows*rowBytes), cursor)
		})
	})
	Label("done")
}

// lanesBeyond returns a bit for each lane that exceeds the limit.
func lanesBeyond(sum reg.VecVirtual, limit Mem) reg.GPVirtual {
	beyond, mask := K(), GP32()
	VPCMPGTD_BCST(limit, sum, beyond)
	KMOVW(beyond, mask)
	return mask
}

func meetBoxesWide() {
	TEXT("meetBoxesAVX512", NOSPLIT, boxSignature)
	j, misses, all := newJoin(), Argument("misses"), GP64()
	MOVQ(U32(0xffff), all)
	j.runWide(wideMeeting{
		pairRows: 2,
		add: func(components Mem, rows []Op, sum reg.VecVirtual) {
			query, d := ZMM(), ZMM()
			VPBROADCASTD(components, query)
			offsetsFromRange(rows[0], rows[1], query, d)
			VPDPWSSD(d, d, sum)
		},
		end: func(i reg.GPVirtual, sum reg.VecVirtual, limit Mem) {
			mask := lanesBeyond(sum, limit)
			MOVL(mask, Mem{Base: misses, Index: i, Scale: 4})
			ANDL(mask, all.As32())
		},
	}, 2, 4, 6, 8)
	pad(misses)
	Finish(all)
}

func pickWide() {
	TEXT("pickAVX512", NOSPLIT, pickSignature)
	list, misses, out, shift := Argument("list"), Argument("misses"), Argument("out"), Broadcast("shift", ZMM())
	count, zero := Counter(), Zero(ZMM())
	Repeat("vector", Argument("length"), 16, func(i reg.GPVirtual) {
		ids, rejected, kept := ZMM(), ZMM(), K()
		VMOVDQU32(Mem{Base: misses, Index: i, Scale: 4}, rejected)
		VPSLLVD(shift, rejected, rejected)
		VPCMPD(atMost, rejected, zero, kept)
		VMOVDQU32(Mem{Base: list, Index: i, Scale: 4}, ids)
		packWide(kept, count, column{ids, out})
	})
	Finish(count)
}

func meetHeadWide() {
	TEXT("meetHeadAVX512", NOSPLIT, headSignature)
	j, norms, cursor, count := newJoin(), Zero(ZMM()), GP64(), Counter()
	MOVQ(j.rows, cursor)
	Repeat("norm", j.pairs, 1, func(reg.GPVirtual) {
		v := ZMM()
		VMOVDQU32(Mem{Base: cursor}, v)
		VPDPWSSD(v, v, norms)
		ADDQ(U8(rowBytes), cursor)
	})
	VPSRAD(U8(1), norms, norms)
	j.runWide(wideMeeting{
		pairRows: 1,
		add: func(components Mem, rows []Op, sum reg.VecVirtual) {
			if _, held := rows[0].(reg.VecVirtual); held {
				VPDPWSSD_BCST(components, rows[0], sum)
				return
			}
			query := ZMM()
			VPBROADCASTD(components, query)
			VPDPWSSD(rows[0], query, sum)
		},
		end: func(i reg.GPVirtual, sum reg.VecVirtual, limit Mem) {
			VPSUBD(sum, norms, sum)
			j.keepQuery(i, count, lanesBeyond(sum, limit), 0xffff)
		},
	}, 2, 4, 6, 8, 10, 12)
	Finish(count)
}

func meetPointsWide() {
	TEXT("meetPointsAVX512", NOSPLIT, pointSignature)
	j, members, count := newJoin(), ZMM(), Counter()
	VMOVDQU32(Mem{Base: Argument("members")}, members)
	seekers, outIDs, outSquares := Argument("seekers"), Argument("ids"), Argument("squares")
	present, vacant := K(), ZMM()
	VPTERNLOGD(U8(0xff), vacant, vacant, vacant)
	VPCMPGTD(vacant, members, present)
	j.runWide(wideMeeting{
		pairRows: 1,
		add: func(components Mem, rows []Op, sum reg.VecVirtual) {
			d := ZMM()
			VPBROADCASTD(components, d)
			VPSUBW(rows[0], d, d)
			VPDPWSSD(d, d, sum)
		},
		end: func(i reg.GPVirtual, sum reg.VecVirtual, limit Mem) {
			seeker, ids, kept := ZMM(), ZMM(), K()
			VPBROADCASTD(Mem{Base: j.list, Index: i, Scale: 4}, seeker)
			VMOVDQU32(seeker, Mem{Base: seekers, Index: count, Scale: 4})
			VPCMPD_BCST(atMost, limit, sum, present, kept)
			VMOVDQA32(members, ids)
			packWide(kept, count, column{ids, outIDs}, column{sum, outSquares})
		},
	}, 4, 12)
	Finish(count)
}
