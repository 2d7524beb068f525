// Command nearest writes the vector kernels of package nearest. That package states their
// contracts, by a portable twin or where it declares them. Run it with `make generate`.
package main

import (
	. "github.com/mmcloughlin/avo/build"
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
	measure("measureAVX2", "query *float32", oneQuery)
	measure("measurePairsAVX2", "queries *float32, seekers *int32", ownQueries)
	meetBoxes()
	pick(table)
	meetHead()
	meetPoints(table)
	meetBoxesWide()
	pickWide()
	meetHeadWide()
	meetPointsWide()
	meetSlab()
	Generate()
}
