package nearest

import "golang.org/x/sys/cpu"

// The instruction sets, each of which includes those before it.
const (
	avx2 = portable + 1 + iota
	avx512
)

// bestKernels honours GODEBUG: cpu.avx2=off selects the portable kernels, and cpu.avx512f=off those for AVX2.
func bestKernels() instructionSet {
	switch x86 := &cpu.X86; {
	case !x86.HasAVX2 || !x86.HasFMA || !x86.HasPOPCNT:
		return portable
	case !x86.HasAVX512F || !x86.HasAVX512BW || !x86.HasAVX512DQ || !x86.HasAVX512VNNI:
		return avx2
	}
	return avx512
}

// forKernels returns the form of a kernel for the instruction set in use.
func forKernels[Kernel any](forAVX2, forAVX512 Kernel) Kernel {
	if kernels == avx512 {
		return forAVX512
	}
	return forAVX2
}

func (b *blocks) siftBoxes(query []int16, list []int32, limit int32, out *candidates) {
	if kernels == portable || len(list) == 0 {
		b.siftBoxesPortable(query, list, limit, out)
		return
	}
	sift := forKernels(siftBoxesAVX2, siftBoxesAVX512)
	ids, squares := out.spare(lanes * len(list))
	n := sift(&b.rows[0], b.stride, &query[0], b.stride/2, &list[0], len(list), limit, &b.members[0], ids, squares)
	out.resize(len(out.ids) + n)
}

func (b *blocks) siftPoints(query []int16, list []int32, limit int32, out *candidates) {
	if kernels == portable || len(list) == 0 {
		b.siftPointsPortable(query, list, limit, out)
		return
	}
	sift := forKernels(siftPointsAVX2, siftPointsAVX512)
	ids, squares := out.spare(lanes * len(list))
	n := sift(&b.rows[0], b.stride, &query[0], b.stride, &list[0], len(list), limit, &b.members[0], ids, squares)
	out.resize(len(out.ids) + n)
}

// spare returns where a kernel may write n more candidates.
func (c *candidates) spare(n int) (ids, squares *int32) {
	c.reserve(n)
	used := len(c.ids)
	return &c.ids[:used+1][used], &c.squares[:used+1][used]
}

// siftLeaves may drop the blocks that their first components already rule out.
// Their squares mean nothing afterwards. The portable siftPoints gives up early by itself.
func (b *blocks) siftLeaves(head []int16, list *candidates, limit int32) {
	if kernels == portable || len(list.ids) == 0 {
		return
	}
	sift := forKernels(siftLeavesAVX2, siftLeavesAVX512)
	list.resize(sift(&b.rows[0], b.stride, &head[0], len(head)/2, &list.ids[0], len(list.ids), limit))
}

// inVectors returns how many of n items fill whole vectors of the given size.
func inVectors(n, size int) int {
	if kernels == portable {
		return 0
	}
	return n - n%size
}

func (c *candidates) countWithin(limit int32) int {
	whole := inVectors(len(c.squares), 8)
	n := countWithinPortable(c.squares[whole:], limit)
	if whole > 0 {
		n += whole - countBeyondAVX2(&c.squares[0], whole, limit)
	}
	return n
}

func (c *candidates) keepWithin(limit int32) {
	whole, kept := inVectors(len(c.ids), 8), 0
	if whole > 0 {
		kept = keepWithinAVX2(&c.ids[0], &c.squares[0], whole, limit)
	}
	c.keepWithinPortable(whole, kept, limit)
}

// placeInside is the quick form of place, in float32. It declines a point that
// is not well inside the ball, which includes any that overflows.
func (f *frame) placeInside(point []float32, out []int16) bool {
	const inner = 0.99 * radius
	return kernels != portable && f.rotated == len(point) &&
		rotateAVX2(&point[0], &f.centre[0], len(point), &f.axes[0], &out[:f.room()][0]) <= inner*inner
}

func (t table) measure(query []float32, ids []int32, out []float64) {
	whole := inVectors(len(ids), 4)
	if whole > 0 {
		measureAVX2(&t.values[0], t.width, &query[:t.width][0], &ids[0], whole, &out[:whole][0])
	}
	t.measurePortable(query, ids[whole:], out[whole:])
}

// The kernels of kernels_amd64.s. No length may be zero, and pairs must be even.

//go:noescape
func siftBoxesAVX2(rows *row, stride int, query *int16, pairs int, list *int32, length int, limit int32, members *members, ids, squares *int32) int

//go:noescape
func siftBoxesAVX512(rows *row, stride int, query *int16, pairs int, list *int32, length int, limit int32, members *members, ids, squares *int32) int

//go:noescape
func siftPointsAVX2(rows *row, stride int, query *int16, pairs int, list *int32, length int, limit int32, members *members, ids, squares *int32) int

//go:noescape
func siftPointsAVX512(rows *row, stride int, query *int16, pairs int, list *int32, length int, limit int32, members *members, ids, squares *int32) int

//go:noescape
func siftLeavesAVX2(rows *row, stride int, query *int16, pairs int, list *int32, length int, limit int32) int

//go:noescape
func siftLeavesAVX512(rows *row, stride int, query *int16, pairs int, list *int32, length int, limit int32) int

//go:noescape
func countBeyondAVX2(squares *int32, length int, limit int32) int

//go:noescape
func keepWithinAVX2(ids, squares *int32, length int, limit int32) int

//go:noescape
func rotateAVX2(point, centre *float32, width int, axes *float32, out *int16) float32

//go:noescape
func measureAVX2(points *float32, width int, query *float32, ids *int32, length int, out *float64)
