package nearest

import (
	"math"
	"slices"
)

const (
	lanes  = 16
	vacant = -1 // the member of an unused lane
)

// A row holds two components of 16 lanes, lane by lane, in one cache line.
type row = [2 * lanes]int16

// members are the ids in a block's lanes, the vacant ones last.
type members [lanes]int32

func (m *members) present() []int32 {
	if n := slices.Index(m[:], vacant); n >= 0 {
		return m[:n]
	}
	return m[:]
}

// blocks hold either points or boxes, 16 to a block, laid out for vector passes.
//
// A block of points has a row for each pair of components. A block of boxes has
// two, the lows and then the highs.
type blocks struct {
	stride  int // rows in a block
	rows    []row
	members []members
}

// add appends an empty block.
func (b *blocks) add() int32 {
	b.rows = append(b.rows, make([]row, b.stride)...)
	b.members = append(b.members, members{})
	block := int32(len(b.members) - 1)
	b.vacate(block)
	return block
}

func (b *blocks) vacate(block int32) {
	for lane := range lanes {
		b.members[block][lane] = vacant
	}
}

func (b *blocks) at(block int32) []row { return b.rows[int(block)*b.stride:][:b.stride] }

// setPoint fills a lane. The first point is copied to all the lanes, so that a
// vacant one never makes its block look nearer than it is.
func (b *blocks) setPoint(block int32, lane int, id int32, components []int16) {
	b.members[block][lane] = id
	rows := b.at(block)
	for i := range rows {
		r, pair := &rows[i], [2]int16(components[2*i:])
		*(*[2]int16)(r[2*lane:]) = pair
		if lane == 0 {
			for other := 1; other < lanes; other++ {
				*(*[2]int16)(r[2*other:]) = pair
			}
		}
	}
}

func (b *blocks) point(block int32, lane int, components []int16) {
	rows := b.at(block)
	for i := range rows {
		components[2*i], components[2*i+1] = rows[i][2*lane], rows[i][2*lane+1]
	}
}

func (b *blocks) setBox(block int32, lane int, child int32, bounds *box) {
	b.members[block][lane] = child
	rows := b.at(block)
	for c := range b.stride {
		rows[c&^1][2*lane+c&1], rows[c|1][2*lane+c&1] = bounds.low[c], bounds.high[c]
	}
}

func (b *blocks) widenBox(block int32, lane int, components []int16) {
	rows := b.at(block)
	for c, v := range components[:b.stride] {
		low, high := &rows[c&^1][2*lane+c&1], &rows[c|1][2*lane+c&1]
		*low, *high = min(*low, v), max(*high, v)
	}
}

func (b *blocks) box(block int32, lane int) (bounds box) {
	rows := b.at(block)
	for c := range b.stride {
		bounds.low[c], bounds.high[c] = rows[c&^1][2*lane+c&1], rows[c|1][2*lane+c&1]
	}
	return bounds
}

// A box bounds the leading components of some points.
type box struct{ low, high [maxLeading]int16 }

func emptyBox() (b box) {
	for c := range maxLeading {
		b.low[c], b.high[c] = math.MaxInt16, math.MinInt16
	}
	return b
}

func (b *box) include(leading []int16) {
	for c, v := range leading {
		b.low[c], b.high[c] = min(b.low[c], v), max(b.high[c], v)
	}
}

func (b *box) merge(other *box) {
	b.include(other.low[:])
	b.include(other.high[:])
}
