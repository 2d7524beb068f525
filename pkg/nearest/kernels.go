package nearest

// This file holds the portable form of each kernel. The methods without the
// suffix choose between it and a vector form, and obey the same contracts.

type instructionSet int

const portable instructionSet = 0

// kernels is the set in use.
var kernels = bestKernels()

// siftBoxesPortable appends to out the members of the listed blocks whose boxes
// are within a squared distance of the query, in order.
func (b *blocks) siftBoxesPortable(query []int16, list []int32, limit int32, out *candidates) {
	for _, block := range list {
		var sums [lanes]int32
		rows := b.at(block)
		for c := 0; c < len(rows); c += 2 {
			low, high, u, v := &rows[c], &rows[c+1], int32(query[c]), int32(query[c+1])
			for lane := range lanes {
				du := min(max(u, int32(low[2*lane])), int32(high[2*lane])) - u
				dv := min(max(v, int32(low[2*lane+1])), int32(high[2*lane+1])) - v
				sums[lane] += du*du + dv*dv
			}
		}
		out.addWithin(&b.members[block], &sums, limit)
	}
}

// siftPointsPortable is siftBoxesPortable for blocks of points.
func (b *blocks) siftPointsPortable(query []int16, list []int32, limit int32, out *candidates) {
	for _, block := range list {
		var sums [lanes]int32
		if sumSquares(b.at(block), query, limit, &sums) {
			out.addWithin(&b.members[block], &sums, limit)
		}
	}
}

// sumSquares adds up each lane's squared distance. It gives up, and returns
// false, once all are beyond the limit.
func sumSquares(rows []row, query []int16, limit int32, sums *[lanes]int32) bool {
	for i := 0; i < len(rows); i += 2 {
		first, second := &rows[i], &rows[i+1]
		t, u, v, w := int32(query[2*i]), int32(query[2*i+1]), int32(query[2*i+2]), int32(query[2*i+3])
		least := int32(everything)
		for lane := range lanes {
			dt, du := int32(first[2*lane])-t, int32(first[2*lane+1])-u
			dv, dw := int32(second[2*lane])-v, int32(second[2*lane+1])-w
			sums[lane] += dt*dt + du*du + dv*dv + dw*dw
			least = min(least, sums[lane])
		}
		if least > limit {
			return false
		}
	}
	return true
}

func (c *candidates) addWithin(ids *members, squares *[lanes]int32, limit int32) {
	for lane, id := range ids {
		if squares[lane] <= limit && id != vacant {
			c.add(id, squares[lane])
		}
	}
}

func countWithinPortable(squares []int32, limit int32) (n int) {
	for _, square := range squares {
		if square <= limit {
			n++
		}
	}
	return n
}

// keepWithinPortable drops the candidates from position first on that are beyond
// the limit, and moves the others up to position kept.
func (c *candidates) keepWithinPortable(first, kept int, limit int32) {
	for i := first; i < len(c.ids); i++ {
		c.ids[kept], c.squares[kept] = c.ids[i], c.squares[i]
		if c.squares[i] <= limit {
			kept++
		}
	}
	c.resize(kept)
}

// measurePortable writes the true squared distance of each listed point.
func (t table) measurePortable(query []float32, ids []int32, out []float64) {
	for i, id := range ids {
		out[i] = squared(query, t.at(id))
	}
}

// squared defines distance. The conversion stops the compiler from fusing the
// multiplication with the addition, which would round differently on arm64.
func squared(a, b []float32) (sum float64) {
	b = b[:len(a)]
	for i, v := range a {
		d := float64(v) - float64(b[i])
		sum += float64(d * d)
	}
	return sum
}
