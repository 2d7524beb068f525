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

// divide cuts the entries into compact shares of at most capacity, and visits each.
func (b *batch) divide(entries []entry, shares, capacity int, visit func([]entry)) {
	if shares == 1 {
		visit(entries)
		return
	}
	total := len(entries)
	n := b.rank(entries)
	lowShares := min(max((n*shares+total/2)/total, 1), shares-1)
	highShares := shares - lowShares
	n = min(max(n, lowShares, total-highShares*capacity), total-highShares, lowShares*capacity)
	partition(entries, n)
	b.divide(entries[:n], lowShares, capacity, visit)
	b.divide(entries[n:], highShares, capacity, visit)
}

// halve cuts the members of an overflowing block in two.
func (b *batch) halve() (low, high []entry) {
	const least = 5
	entries := b.entries()
	n := min(max(b.rank(entries), least), len(entries)-least)
	partition(entries, n)
	return entries[:n], entries[n:]
}

// rank keys the entries by their most varied component, and returns how many
// lie in the lower of two clusters along it.
func (b *batch) rank(entries []entry) (low int) {
	component := b.mostVaried(entries)
	var sum int64
	for i, e := range entries {
		v := b.at(e)[component]
		entries[i] = entry(v)<<32 | entry(e.position())
		sum += int64(v)
	}
	boundary := sum / int64(len(entries))
	for range 2 { // rounds of two-means
		var count, lowSum int64
		for _, e := range entries {
			v := int64(e >> 32)
			isLow := int64(uint64(v-boundary) >> 63) // without a branch to mispredict
			count, lowSum = count+isLow, lowSum+isLow*v
		}
		if count == 0 || count == int64(len(entries)) {
			return len(entries) / 2
		}
		low, boundary = int(count), (lowSum/count+(sum-lowSum)/(int64(len(entries))-count))/2
	}
	return low
}

func (b *batch) mostVaried(entries []entry) (component int) {
	const sample = 64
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
