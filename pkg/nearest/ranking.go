package nearest

import (
	"cmp"
	"slices"
)

// A ranking is a list of neighbours and the scratch that sorting it needs.
type ranking struct {
	list, spare     []Neighbour
	buckets, starts []int32
}

// sort orders the list by distance and then by id. Comparisons mispredict too
// often for a query's budget, so it deals the list into buckets by distance,
// which leaves little for an insertion sort to do.
func (r *ranking) sort() {
	if !r.deal() {
		slices.SortFunc(r.list, func(a, b Neighbour) int {
			return cmp.Or(cmp.Compare(a.Squared, b.Squared), cmp.Compare(a.ID, b.ID))
		})
		return
	}
	list := r.list
	for i := 1; i < len(list); i++ {
		for j := i; j > 0 && list[j].before(list[j-1]); j-- {
			list[j], list[j-1] = list[j-1], list[j]
		}
	}
}

// deal sorts the list roughly, unless too many distances are nearly equal.
func (r *ranking) deal() bool {
	const bucketsEach, fullBucket = 4, 32
	low, high := r.list[0].Squared, r.list[0].Squared
	for _, n := range r.list {
		if n.Squared < low {
			low = n.Squared
		}
		if n.Squared > high {
			high = n.Squared
		}
	}
	if low == high {
		return false
	}
	last := bucketsEach * len(r.list)
	scale := float64(last) / (high - low)
	buckets, starts := sized(r.buckets, len(r.list)), sized(r.starts, last+1)
	r.buckets, r.starts = buckets, starts
	clear(starts)
	for i, n := range r.list {
		bucket := int32((n.Squared - low) * scale)
		buckets[i] = bucket
		if starts[bucket]++; starts[bucket] > fullBucket {
			return false
		}
	}
	var total int32
	for i, count := range starts {
		starts[i] = total
		total += count
	}
	dealt := sized(r.spare, len(r.list))
	for i, bucket := range buckets {
		dealt[starts[bucket]] = r.list[i]
		starts[bucket]++
	}
	r.list, r.spare = dealt, r.list
	return true
}
