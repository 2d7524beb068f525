//go:build !amd64

package nearest

func bestKernels() instructionSet { return portable }

func (b *blocks) siftBoxes(query []int16, list []int32, limit int32, out *candidates) {
	b.siftBoxesPortable(query, list, limit, out)
}

func (b *blocks) siftPoints(query []int16, list []int32, limit int32, out *candidates) {
	b.siftPointsPortable(query, list, limit, out)
}

func (b *blocks) siftLeaves([]int16, *candidates, int32) {}

func (c *candidates) countWithin(limit int32) int { return countWithinPortable(c.squares, limit) }

func (c *candidates) keepWithin(limit int32) { c.keepWithinPortable(0, 0, limit) }

func (cover) prepareScan(table) bool { return false }

func (*round) joinTree(*Index, []int32) bool { return false }

func (*round) joinFounders([]int32) bool { return false }

func (f *frame) placeInside([]float32, []int16) bool { return false }

func (t table) measure(query []float32, ids []int32, out []float64) {
	t.measurePortable(query, ids, out)
}
