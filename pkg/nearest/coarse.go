package nearest

import (
	"math"

	"gonum.org/v1/gonum/floats"
)

const (
	maxCoarse = 64 // components
	slabSize  = 32 // points
	// A coarse component lies from -coarseRange to coarseRange-1.
	coarseRange = 64
)

// A grain turns a frame's first components into 7-bit ones. Sums of their
// products wrap at 16 bits, which can let a far point pass and never drops a near one.
type grain struct {
	components int
	factor     int32 // coarse steps in 65,536 of the frame's
}

// fitGrain takes the variances of a frame's components, the largest first.
func fitGrain(variances []float64) grain {
	// Most values fit the range, and few pairs of points are so far apart as to wrap.
	const deviations, typicalSum = 2.5, 24_000
	variances = variances[:min(len(variances), maxCoarse)]
	scale := min(coarseRange/(deviations*math.Sqrt(variances[0])), math.Sqrt(typicalSum/floats.Sum(variances)), 1)
	return grain{roundUp(len(variances), 4), int32(scale * (1 << 16))}
}

func (g grain) coarsen(component int16) int8 {
	return int8(min(max((int32(component)*g.factor+1<<15)>>16, -coarseRange), coarseRange-1))
}

// limit returns the greatest coarse squared distance of points within a limit in
// the frame. It returns false where rounding would hide too much, or the sums cannot hold it.
func (g grain) limit(limit int32) (int32, bool) {
	const leastSteps = 4 // in the radius, for each that rounding may add
	radius, slack := math.Sqrt(float64(limit))*float64(g.factor)/(1<<16), math.Sqrt(float64(g.components))
	square := (radius+slack)*(radius+slack) + 1
	return int32(min(square, everything)), radius >= leastSteps*slack && square < 1<<16
}

// coarse is a copy of a tree's points for a plain scan, in slabs. A slab has a
// row for each pair of components, in which a point has two bytes.
type coarse struct {
	grain
	rows [][2 * slabSize]int8
	ids  []int32
}

func newCoarse(t *tree) *coarse {
	c, components := &coarse{grain: t.grain}, make([]int16, t.components())
	for leaf := range t.leaves.members {
		for lane, id := range t.leaves.members[leaf].present() {
			t.leaves.point(int32(leaf), lane, components)
			c.add(id, components)
		}
	}
	return c
}

func (c *coarse) add(id int32, components []int16) {
	pairs, n := c.components/2, len(c.ids)%slabSize
	if n == 0 {
		c.rows = append(c.rows, make([][2 * slabSize]int8, pairs)...)
	}
	// The kernel's packing swaps the middle quarters of a row back.
	rows, lane := c.rows[len(c.rows)-pairs:], n&7|n&8<<1|n&16>>1
	for i, v := range components[:c.components] {
		rows[i/2][2*lane+i%2] = c.coarsen(v)
	}
	c.ids = append(c.ids, id)
}
