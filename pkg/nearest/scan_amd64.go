package nearest

import "math/bits"

// prepareScan reports whether a run is better served by a scan than by the
// root's tree, and if so gives the tree its coarse copy. With a wide radius in
// many independent features, boxes rule out too little to repay their cost.
func (c cover) prepareScan(run table) bool {
	const (
		probes                      = 8
		fewestQueries, fewestLeaves = 512, 256
		worthScanning               = 0.15 // of the leaves in reach
	)
	t := c.index.root.tree
	limit := t.limit(c.reach.Squared, 0)
	if _, fine := t.grain.limit(limit); !fine || kernels == portable || run.len() < fewestQueries || len(t.leaves.members) < fewestLeaves {
		return false
	}
	reached := 0
	c.placed = sized(c.placed, t.room())
	for probe := range probes {
		t.place(run.at(int32(probe*run.len()/probes)), c.placed)
		c.listLeaves(t, limit)
		reached += len(c.blocks.ids)
	}
	if float64(reached) < worthScanning*probes*float64(len(t.leaves.members)) {
		return false
	}
	if t.coarse == nil {
		t.coarse = newCoarse(t)
	}
	return true
}

// scan takes all the queries past each slab: first on the head, and then those that remain on all its components.
func (j *join) scan(c *coarse, list []int32) {
	limit, _ := c.limit(j.limits[list[0]])
	all, head := c.components/2, min(j.head.length, c.components)/2
	record := all + 2
	j.coarse = sized(j.coarse, len(j.best)*record)
	for _, i := range list {
		c.query(j.coarse[int(i)*record:][:record], j.components(i), head)
	}
	meet := func(slab, pairs, own int, queries []int32) {
		n := len(queries)
		copy(queries[n:n+3], []int32{queries[0], queries[0], queries[0]}) // the kernel takes four at a time
		meetSlabAVX2(&c.rows[slab*all], pairs, &j.coarse[0], record, own, limit/2+int32(pairs)+1, &queries[0], n, &j.misses[0][0], &j.misses[1][0])
	}

	everyone := j.lists[1][:copy(j.lists[1], list)]
	for slab := range len(c.rows) / all {
		meet(slab, head, all, everyone)
		queries := j.lists[0][:j.pick(1, len(everyone), 31, j.lists[0])]
		if j.head.count(len(everyone), len(queries)); len(queries) == 0 {
			continue
		}
		meet(slab, all, all+1, queries)
		ids, hits := c.ids[slab*slabSize:], j.misses[0]
		for k, i := range queries {
			for hit := uint32(hits[k]); hit != 0 && bits.TrailingZeros32(hit) < len(ids); hit &= hit - 1 {
				j.finds.add(ids[bits.TrailingZeros32(hit)], 0)
				j.seekers = append(j.seekers, i)
			}
		}
		if len(j.seekers) > mostFinds {
			j.measure()
		}
	}
}

// query writes a query as meetSlab reads it. Each entry holds 16 bits twice: first
// the pairs, shifted to be unsigned, and then the query's own part of the sum
// over the head and over all. That part makes up for what halving loses in each pair.
func (g grain) query(record []uint32, components []int16, head int) {
	const twice = 0x10001
	all, square := g.components/2, 0
	for pair := range all {
		u, v := int(g.coarsen(components[2*pair])), int(g.coarsen(components[2*pair+1]))
		square += u*u + v*v
		record[pair] = uint32(u+coarseRange|(v+coarseRange)<<8) * twice
		own := uint32(uint16(square/2+pair+2)) * twice
		if record[all+1] = own; pair+1 == head {
			record[all] = own
		}
	}
}

// meetSlabAVX2 writes for each listed query a bit for every point that is within the limit. What
// it compares is half their squared distance plus at most pairs+1, modulo 65,536. own
// is the entry of a query's record to use. misses is negative where there is no hit. It reads and writes in fours.
//
//go:noescape
func meetSlabAVX2(rows *[2 * slabSize]int8, pairs int, queries *uint32, record, own int, limit int32, list *int32, length int, hits, misses *int32)
