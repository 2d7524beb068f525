package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"

	. "github.com/brink-rl/brink/internal/kernel/avo/kit"
)

// The AVX-512 forms of the passes over blocks. A row is one register, and VNNI
// squares and adds in one instruction.

// eachWide calls body with every listed block and the squared distances of its lanes.
func (s scan) eachWide(pairBytes int, offsets offsets, body func(block reg.GPVirtual, sum reg.VecVirtual)) {
	var sums [2]reg.VecVirtual // two, so that one addition need not wait for the last
	s.run(pass{
		pairBytes: pairBytes,
		begin:     func() { sums = [2]reg.VecVirtual{Zero(s.vector()), Zero(s.vector())} },
		pair: func(turn int, lanes Mem, query reg.VecVirtual) {
			d := ZMM()
			offsets(lanes, query, d)
			VPDPWSSD(d, d, sums[turn])
		},
		end: func(block reg.GPVirtual) {
			VPADDD(sums[1], sums[0], sums[0])
			body(block, sums[0])
		},
	}, 4, 6, 8, 12)
}

func siftLanesWide(name string, pairBytes int, offsets offsets) {
	TEXT(name, NOSPLIT, laneSignature)
	s, count := newScan(ZMM), Counter()
	outIDs, outSquares := Argument("ids"), Argument("squares")
	vacant := ZMM()
	VPTERNLOGD(U8(0xff), vacant, vacant, vacant)
	s.eachWide(pairBytes, offsets, func(block reg.GPVirtual, sum reg.VecVirtual) {
		ids, kept := ZMM(), K()
		VMOVDQU32(membersOf(block), ids)
		VPCMPGTD(vacant, ids, kept)
		VPCMPD(atMost, s.limit, sum, kept, kept)
		packWide(kept, count, column{ids, outIDs}, column{sum, outSquares})
	})
	Finish(count)
}

// packWide appends the kept lanes of each column to its list, and adds their number to count. It always writes sixteen.
func packWide(kept reg.OpmaskVirtual, count reg.GPVirtual, columns ...column) {
	for _, c := range columns {
		VPCOMPRESSD(c.lanes, kept, c.lanes)
		VMOVDQU32(c.lanes, Mem{Base: c.list, Index: count, Scale: 4})
	}
	mask := GP64()
	KMOVW(kept, mask.As32())
	POPCNTL(mask.As32(), mask.As32())
	ADDQ(mask, count)
}

func siftLeavesWide() {
	TEXT("siftLeavesAVX512", NOSPLIT, leafSignature)
	s, count := newScan(ZMM), Counter()
	s.eachWide(rowBytes, pointOffsets, func(block reg.GPVirtual, sum reg.VecVirtual) {
		beyond, mask := K(), GP32()
		VPCMPGTD(s.limit, sum, beyond)
		KMOVW(beyond, mask)
		keepUnlessBeyond(s.list, block, count, mask, 0xffff)
	})
	Finish(count)
}

// atMost is the predicate of a comparison.
const atMost = U8(2)
