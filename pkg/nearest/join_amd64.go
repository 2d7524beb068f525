package nearest

import (
	"math/bits"
	"slices"
	"sync"
)

// minJoin is the fewest points that repay a join.
const minJoin = 256

// A join looks many points of a round up at once. It takes their list down the
// tree, and gives each child those that can reach its box. So a block is read
// once for all its queries, where one search after another would wait on memory.
type join struct {
	*round
	tree  *tree
	table table

	// By a query's place in the round. limits fall as points are found. own is the
	// squared length of the query's head, and headLimits what meetHead compares with.
	limits, own, headLimits []int32
	head                    head

	lists, misses [][]int32 // by height
	// The points that may be nearest, each beside the query that found it.
	finds     candidates
	seekers   []int32
	distances []float64
}

var joins = sync.Pool{New: func() any { return new(join) }}

// lookUpTogether finds the answers in the root's tree for the listed points of a round,
// which have been placed inside its ball. It declines where searches one by one are faster.
func (c cover) lookUpTogether(r *round, list []int32) bool {
	t := c.index.root.tree
	limit := t.limit(c.reach.Squared, 0)
	if kernels == portable || len(list) < minJoin || limit == everything {
		return false
	}
	j := joins.Get().(*join)
	defer joins.Put(j)
	j.round, j.tree, j.table = r, t, c.index.points
	defer func() { j.round, j.tree, j.table = nil, nil, table{} }()

	n := len(r.best)
	j.limits, j.own, j.headLimits = sized(j.limits, n), sized(j.own, n), sized(j.headLimits, n)
	j.head.length = min(max(j.head.length, t.leading), t.components())
	for _, i := range list {
		own := int32(0)
		for _, v := range r.components(int(i))[:j.head.length] {
			own += int32(v) * int32(v)
		}
		r.best[i], j.own[i] = c.reach, own
		j.setLimit(i, limit)
	}
	j.lists, j.misses = sized(j.lists, t.height+1), sized(j.misses, t.height+1)
	for height := range j.lists {
		j.lists[height], j.misses[height] = sized(j.lists[height], len(list)+8), sized(j.misses[height], len(list)+8)
	}
	j.branch(t.root, t.height, copy(j.lists[t.height], list))
	j.measure()
	j.head.adapt(0, 0, t.components())
	return true
}

func (j *join) setLimit(i, limit int32) { j.limits[i], j.headLimits[i] = limit, (limit-j.own[i])>>1 }

// branch takes the first n queries of the list at its height.
func (j *join) branch(block int32, height, n int) {
	boxes, list, misses := &j.tree.branches, j.lists[height], j.misses[height]
	missed := meetBoxesAVX2(&boxes.at(block)[0], boxes.stride/2, &j.placed[0], j.tree.room(), &j.limits[0], &list[0], n, &misses[0])
	*(*[8]int32)(misses[n:]) = [8]int32{-1, -1, -1, -1, -1, -1, -1, -1}
	for reached := ^uint16(missed); reached != 0; reached &= reached - 1 {
		lane := bits.TrailingZeros16(reached)
		child := boxes.members[block][lane]
		if child == vacant {
			return
		}
		picked := pickAVX2(&list[0], &misses[0], n, int32(31-lane), &j.lists[height-1][0])
		if height > 1 {
			j.branch(child, height-1, picked)
		} else {
			j.leaf(child, picked)
		}
	}
}

func (j *join) leaf(block int32, tried int) {
	leaves, list, room := &j.tree.leaves, &j.lists[0][0], j.tree.room()
	rows := &leaves.at(block)[0]
	kept := meetHeadAVX2(rows, j.head.length/2, &j.placed[0], room, &j.headLimits[0], list, tried)
	if j.head.tried, j.head.kept = j.head.tried+tried, j.head.kept+kept; kept == 0 {
		return
	}

	first := len(j.seekers)
	ids, squares := j.finds.spare(lanes * kept)
	j.seekers = slices.Grow(j.seekers, lanes*kept)
	end := first + meetPointsAVX2(rows, leaves.stride, &j.placed[0], room, &j.limits[0], list, kept,
		&leaves.members[block], &j.seekers[:first+1][first], ids, squares)
	j.finds.resize(end)
	j.seekers = j.seekers[:end]
	for k, i := range j.seekers[first:] {
		j.setLimit(i, min(j.limits[i], j.tree.rivals(j.finds.squares[first+k], 0)))
	}
	const mostFinds = 1 << 15
	if end > mostFinds {
		j.measure()
	}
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
		// The kernel takes four at a time, so the last find fills up.
		ids, seekers := j.finds.ids[:n], j.seekers[:n]
		for len(ids)%4 != 0 {
			ids, seekers = append(ids, ids[n-1]), append(seekers, seekers[n-1])
		}
		j.distances = sized(j.distances, len(ids))
		measurePairsAVX2(&j.table.values[0], j.table.width, &j.run.values[0], &seekers[0], &ids[0], len(ids), &j.distances[0])
		for k, i := range seekers {
			if found := (Neighbour{ids[k], j.distances[k]}); found.before(j.best[i]) {
				j.best[i] = found
			}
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

// pickAVX2 copies the queries whose misses, shifted left, are not negative. It reads and writes in eights.
//
//go:noescape
func pickAVX2(list, misses *int32, length int, shift int32, out *int32) int

// meetHeadAVX2 keeps in the list the queries for which some lane's floor(|p|²/2) - p·q is within the limit.
//
//go:noescape
func meetHeadAVX2(rows *row, pairs int, queries *int16, room int, limits, list *int32, length int) int

// meetPointsAVX2 writes the query, the member and the squared distance of every lane within a limit.
//
//go:noescape
func meetPointsAVX2(rows *row, pairs int, queries *int16, room int, limits, list *int32, length int, members *members, seekers, ids, squares *int32) int

// measurePairsAVX2 is measureAVX2 with a row of the queries for each point.
//
//go:noescape
func measurePairsAVX2(points *float32, width int, queries *float32, seekers, ids *int32, length int, out *float64)
