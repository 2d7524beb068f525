package nearest

import (
	"math/bits"
	"slices"
)

// A batch holds placed points while they are shared out among blocks.
type batch struct {
	width, leading int
	ids            []int32
	components     []int16
}

// An entry is a position in a batch, under a sort key in its upper half.
type entry int64

func (e entry) position() int { return int(int32(e)) }

func (b *batch) clear() { b.ids, b.components = b.ids[:0], b.components[:0] }

// add appends a point and returns its components, which are zero past those given.
func (b *batch) add(id int32, components []int16) []int16 {
	b.ids = append(b.ids, id)
	b.components = append(b.components, make([]int16, b.width)...)
	added := b.components[len(b.components)-b.width:]
	copy(added, components)
	return added
}

func (b *batch) at(e entry) []int16 { return b.components[e.position()*b.width:][:b.width] }

func (b *batch) entries() []entry {
	entries := make([]entry, len(b.ids))
	for i := range entries {
		entries[i] = entry(i)
	}
	return entries
}

// divide cuts the entries into compact shares of equal size, and visits each.
func (b *batch) divide(entries []entry, shares int, visit func([]entry)) {
	if shares == 1 {
		visit(entries)
		return
	}
	low, high := b.cut(entries, len(entries)*(shares/2)/shares)
	b.divide(low, shares/2, visit)
	b.divide(high, shares-shares/2, visit)
}

// cut separates the n entries that are lowest in the most varied component.
func (b *batch) cut(entries []entry, n int) (low, high []entry) {
	component := b.mostVaried(entries)
	for i, e := range entries {
		entries[i] = entry(b.at(e)[component])<<32 | entry(e.position())
	}
	partition(entries, n)
	return entries[:n], entries[n:]
}

func (b *batch) mostVaried(entries []entry) (component int) {
	const sample = 32
	var sums, squares [maxLeading]int64
	var n, most int64
	for i, step := 0, max(1, len(entries)/sample); i < len(entries); i += step {
		for c, v := range b.at(entries[i])[:b.leading] {
			sums[c] += int64(v)
			squares[c] += int64(v) * int64(v)
		}
		n++
	}
	for c := range b.leading {
		if variation := n*squares[c] - sums[c]*sums[c]; variation > most {
			component, most = c, variation
		}
	}
	return component
}

// partition moves the n lowest of distinct entries to the front. It is
// quickselect, and sorts what is left if its pivots keep turning out badly.
func partition(entries []entry, n int) {
	for tries := 2 * bits.Len(uint(len(entries))); tries > 0 && len(entries) > 4; tries-- {
		x, y, z := entries[len(entries)/4], entries[len(entries)/2], entries[len(entries)*3/4]
		pivot := max(min(x, y), min(max(x, y), z))
		below := 0
		for i, e := range entries {
			entries[i], entries[below] = entries[below], e
			below += int(uint64(e-pivot) >> 63) // e < pivot, without a branch to mispredict
		}
		switch {
		case n == below:
			return
		case n < below:
			entries = entries[:below]
		default:
			entries, n = entries[below:], n-below
		}
	}
	slices.Sort(entries)
}
