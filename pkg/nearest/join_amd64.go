package nearest

import (
	"math/bits"
	"slices"
	"sync"

	"github.com/brink-rl/brink/internal/kernel/matrix"
)

const (
	minJoin    = 64      // the fewest points that repay a join
	mostFinds  = 1 << 15 // that wait to be measured
	prefetched = 12      // rows of the next leaf
)

// A join looks many points of a round up at once. It takes their list down the
// tree, and gives each child those that can reach its box. So a block is read
// once for all its queries, where one search after another would wait on memory.
type join struct {
	*round
	target

	// By a query's place in the round. limits fall as points are found. own is the
	// squared length of the query's head, and headLimits what meetHead compares with.
	limits, own, headLimits []int32
	head                    head

	lists, misses [][]int32 // by height
	coarse        []uint32  // the queries of a scan

	// The points that may be nearest, each beside the query that found it.
	finds     candidates
	seekers   []int32
	distances []float64
}

// A target is the points that a join searches.
type target struct {
	leaves *blocks
	points table
	offset int32 // from a member to its id
}

var joins = sync.Pool{New: func() any { return new(join) }}

// joinTree offers the listed points, which lie inside the ball, the nearest in the root's
// tree. It declines where searches one by one are faster, as does joinFounders.
func (r *round) joinTree(x *Index, list []int32) bool {
	if kernels == portable || len(list) < minJoin || r.limit(list[0]) == everything {
		return false
	}
	t := x.root.tree
	j := r.startJoin(target{&t.leaves, x.points, 0}, list, t.height)
	defer j.finish()
	if r.scans {
		j.scan(t.coarse, list)
	} else {
		j.branch(&t.branches, t.root, t.height, copy(j.lists[t.height], list))
	}
	return true
}

// joinFounders offers the listed points, which are in order, the nearest founder before each.
func (r *round) joinFounders(list []int32) bool {
	if kernels == portable || len(list) < minJoin {
		return false
	}
	j := r.startJoin(target{&r.added, r.values, r.firstID}, list, 0)
	defer j.finish()
	for block := range r.added.members {
		later, _ := slices.BinarySearch(list, r.founders[block*lanes])
		if later == len(list) {
			break
		}
		for k := j.leaf(int32(block), copy(j.lists[0], list[later:])); k < len(j.seekers); k++ {
			if r.founders[j.finds.ids[k]] > j.seekers[k] {
				j.finds.squares[k] = everything + 1
			}
		}
	}
	return true
}

func (r *round) startJoin(t target, list []int32, height int) *join {
	j, n := joins.Get().(*join), len(r.best)
	j.round, j.target = r, t
	j.limits, j.own, j.headLimits = sized(j.limits, n), sized(j.own, n), sized(j.headLimits, n)
	j.head.length = min(max(j.head.length, r.frame.leading), r.frame.components())
	bar, limit := -1.0, int32(0) // most queries have the bar of the one before
	for _, i := range list {
		if r.best[i].Squared != bar {
			bar, limit = r.best[i].Squared, r.limit(i)
		}
		own := int32(0)
		for _, v := range r.components(i)[:j.head.length] {
			own += int32(v) * int32(v)
		}
		j.own[i] = own
		j.setLimit(i, limit)
	}
	j.lists, j.misses = sized(j.lists, height+1), sized(j.misses, height+1)
	for h := range j.lists {
		j.lists[h], j.misses[h] = sized(j.lists[h], len(list)+lanes), sized(j.misses[h], len(list)+lanes)
	}
	return j
}

func (j *join) finish() {
	j.measure()
	j.head.adapt(j.frame.components())
	j.round, j.target = nil, target{}
	joins.Put(j)
}

func (j *join) setLimit(i, limit int32) { j.limits[i], j.headLimits[i] = limit, (limit-j.own[i])>>1 }

// branch takes the first n queries of the list at its height.
func (j *join) branch(boxes *blocks, block int32, height, n int) {
	meetBoxes := forKernels(meetBoxesAVX2, meetBoxesAVX512)
	missed := meetBoxes(&boxes.at(block)[0], boxes.stride/2, &j.placed[0], j.frame.room(), &j.limits[0], &j.lists[height][0], n, &j.misses[height][0])
	children := boxes.members[block].present()
	for reached := ^uint(missed) & (1<<len(children) - 1); reached != 0; {
		lane := bits.TrailingZeros(reached)
		reached &= reached - 1
		picked := j.pick(height, n, lane, j.lists[height-1])
		if height > 1 {
			j.branch(boxes, children[lane], height-1, picked)
			continue
		}
		if reached != 0 {
			matrix.Prefetch(j.leaves.at(children[bits.TrailingZeros(reached)])[:min(j.leaves.stride, prefetched)])
		}
		for k := j.leaf(children[lane], picked); k < len(j.seekers); k++ {
			i := j.seekers[k]
			j.setLimit(i, min(j.limits[i], j.frame.rivals(j.finds.squares[k], 0)))
		}
	}
}

// pick copies those of the first n queries at a height whose misses lack a bit.
func (j *join) pick(height, n, bit int, out []int32) int {
	return forKernels(pickAVX2, pickAVX512)(&j.lists[height][0], &j.misses[height][0], n, int32(31-bit), &out[0])
}

// leaf takes the first queries of the lowest list, and returns where its finds start.
func (j *join) leaf(block int32, tried int) (first int) {
	if len(j.seekers) > mostFinds {
		j.measure()
	}
	rows, list, room := &j.leaves.at(block)[0], j.lists[0], j.frame.room()
	meetHead, meetPoints := forKernels(meetHeadAVX2, meetHeadAVX512), forKernels(meetPointsAVX2, meetPointsAVX512)
	kept := meetHead(rows, j.head.length/2, &j.placed[0], room, &j.headLimits[0], &list[0], tried)
	j.head.count(tried, kept)

	if first = len(j.seekers); kept > 0 {
		ids, squares := j.finds.spare(lanes * kept)
		seekers := slices.Grow(j.seekers, lanes*kept)[:first+1]
		end := first + meetPoints(rows, j.leaves.stride, &j.placed[0], room, &j.limits[0], &list[0], kept,
			&j.leaves.members[block], &seekers[first], ids, squares)
		j.finds.resize(end)
		j.seekers = seekers[:end]
	}
	return first
}

// measure settles the finds that no later one has ruled out.
func (j *join) measure() {
	n := 0
	for k, i := range j.seekers {
		j.seekers[n], j.finds.ids[n] = i, j.finds.ids[k]
		if j.finds.squares[k] <= j.limits[i] {
			n++
		}
	}
	if n > 0 {
		ids, seekers := j.finds.ids[:n], j.seekers[:n]
		for len(ids)%4 != 0 { // the kernel takes four at a time
			ids, seekers = append(ids, ids[0]), append(seekers, seekers[0])
		}
		j.distances = sized(j.distances, len(ids))
		measurePairsAVX2(&j.points.values[0], j.points.width, &j.run.values[0], &seekers[0], &ids[0], len(ids), &j.distances[0])
		for k, i := range seekers {
			j.offer(i, Neighbour{j.offset + ids[k], j.distances[k]})
		}
	}
	j.finds.clear()
	j.seekers = j.seekers[:0]
}

// The kernels of a join. Each takes the rows of one block, and a list of queries that
// start every room components. No length may be zero, and pairs must be even.

// meetBoxesAVX2 writes for each query a bit for every lane beyond its limit, and returns the bits that all have.
//
//go:noescape
func meetBoxesAVX2(rows *row, pairs int, queries *int16, room int, limits, list *int32, length int, misses *int32) int

//go:noescape
func meetBoxesAVX512(rows *row, pairs int, queries *int16, room int, limits, list *int32, length int, misses *int32) int

// pickAVX2 copies the queries whose misses, shifted left, are not negative. It reads and writes whole vectors.
//
//go:noescape
func pickAVX2(list, misses *int32, length int, shift int32, out *int32) int

//go:noescape
func pickAVX512(list, misses *int32, length int, shift int32, out *int32) int

// meetHeadAVX2 drops a query from the list if every lane's floor(|p|²/2) - p·q is beyond its limit, and returns how many are left.
//
//go:noescape
func meetHeadAVX2(rows *row, pairs int, queries *int16, room int, limits, list *int32, length int) int

//go:noescape
func meetHeadAVX512(rows *row, pairs int, queries *int16, room int, limits, list *int32, length int) int

// meetPointsAVX2 writes the query, the member and the squared distance of every lane within a limit.
//
//go:noescape
func meetPointsAVX2(rows *row, pairs int, queries *int16, room int, limits, list *int32, length int, members *members, seekers, ids, squares *int32) int

//go:noescape
func meetPointsAVX512(rows *row, pairs int, queries *int16, room int, limits, list *int32, length int, members *members, seekers, ids, squares *int32) int

// measurePairsAVX2 is measureAVX2 with a row of the queries for each point.
//
//go:noescape
func measurePairsAVX2(points *float32, width int, queries *float32, seekers, ids *int32, length int, out *float64)
