package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"

	. "github.com/brink-rl/brink/internal/kernel/avo/kit"
)

// meetSlab compares four queries at a time with 32 points. A query's bytes are
// u = q + 64, so half a squared distance is |q|²/2 + p·(p + 128)/2 - u·p.
func meetSlab() {
	TEXT("meetSlabAVX2", NOSPLIT, "func(rows *[64]int8, pairs int, queries *uint32, record, own int, limit int32, list *int32, length int, hits, misses *int32)")
	pairs, own := Argument("pairs"), Argument("own")
	eachRow := func(label string, body func(pair reg.GPVirtual, halves [2]reg.VecVirtual)) {
		row := Argument("rows")
		Repeat(label, pairs, 2, func(pair reg.GPVirtual) {
			for turn := range 2 {
				halves := [2]reg.VecVirtual{YMM(), YMM()}
				for half, lanes := range halves {
					VMOVDQU(Mem{Base: row, Disp: turn*rowBytes + 32*half}, lanes)
				}
				at := GP64()
				LEAQ(Mem{Base: pair, Disp: turn}, at)
				body(at, halves)
			}
			ADDQ(U32(2*rowBytes), row)
		})
	}

	// The sums and the limit are offset by 32,768, so that a signed comparison serves.
	parts, limit, signs := [2]reg.VecVirtual{YMM(), YMM()}, YMM(), YMM()
	VPBROADCASTD(ConstData("wordSigns", U32(0x80008000)), parts[0])
	VMOVDQA(parts[0], parts[1])
	VBROADCASTSS(AddressOf("limit"), limit)
	VPBROADCASTW(limit.AsX(), limit)
	VPXOR(parts[0], limit, limit)
	VPBROADCASTD(ConstData("byteSigns", U32(0x80808080)), signs)
	eachRow("part", func(_ reg.GPVirtual, halves [2]reg.VecVirtual) {
		for half, lanes := range halves {
			v := YMM()
			VPXOR(signs, lanes, v)
			VPMADDUBSW(lanes, v, v)
			VPSRAW(U8(1), v, v)
			VPADDW(v, parts[half], parts[half])
		}
	})

	Repeat("queries", AddressOf("length"), 4, func(i reg.GPVirtual) {
		queries := fourRows("queries", "list", Argument("record"), i)
		var sums [4][2]reg.VecVirtual
		for q, query := range queries {
			sums[q] = [2]reg.VecVirtual{YMM(), YMM()}
			VPBROADCASTD(Mem{Base: query, Index: own, Scale: 4}, sums[q][1])
			VPADDW(parts[0], sums[q][1], sums[q][0])
			VPADDW(parts[1], sums[q][1], sums[q][1])
		}
		eachRow("pair", func(pair reg.GPVirtual, halves [2]reg.VecVirtual) {
			for q, query := range queries {
				u := YMM()
				VPBROADCASTD(Mem{Base: query, Index: pair, Scale: 4}, u)
				for half, lanes := range halves {
					product := YMM()
					VPMADDUBSW(lanes, u, product)
					VPSUBW(product, sums[q][half], sums[q][half])
				}
			}
		})
		hits, misses := Argument("hits"), Argument("misses")
		for q, sum := range sums {
			mask := GP32()
			VPCMPGTW(limit, sum[0], sum[0])
			VPCMPGTW(limit, sum[1], sum[1])
			VPACKSSWB(sum[1], sum[0], sum[0])
			VPMOVMSKB(sum[0], mask)
			NOTL(mask)
			MOVL(mask, Mem{Base: hits, Index: i, Scale: 4, Disp: 4 * q})
			CMPL(mask, U8(1))
			SBBL(mask, mask)
			MOVL(mask, Mem{Base: misses, Index: i, Scale: 4, Disp: 4 * q})
		}
	})
	pad(Argument("misses"))
	VZEROUPPER()
	RET()
}
