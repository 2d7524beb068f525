package nearest

// searchTree rules out as many of a tree's points as their components allow,
// and considers the rest. It goes a level at a time, so that each step is one
// pass over a list with no branch that depends on the data.
func (s *search) searchTree(t *tree) {
	s.placed = sized(s.placed, t.room())
	s.gap = t.place(s.query, s.placed)
	limit := t.limit(s.bar.Squared, s.gap)
	if limit == everything {
		limit = s.probe(t)
	}
	s.listLeaves(t, limit)
	s.points.clear()
	s.siftLeaves(t, s.blocks.ids, limit)
	s.tighten(t, limit)
	s.consider(s.points.ids)
}

// listLeaves leaves in s.blocks the leaves whose boxes are within the limit.
func (s *search) listLeaves(t *tree, limit int32) {
	s.startAt(t.root)
	for range t.height {
		s.descend(t, limit)
	}
}

func (s *search) startAt(root int32) {
	s.blocks.clear()
	s.blocks.add(root, 0)
}

// descend replaces the branches in s.blocks by their children within the limit.
func (s *search) descend(t *tree, limit int32) {
	s.next.clear()
	t.branches.siftBoxes(s.placed, s.blocks.ids, limit, &s.next)
	s.blocks, s.next = s.next, s.blocks
}

// siftLeaves adds to s.points those of the leaves' points that are within the limit.
func (s *search) siftLeaves(t *tree, leaves []int32, limit int32) {
	leaves = t.leaves.siftLeaves(s.placed[:min(t.leading+extraHead, t.components())], leaves, limit)
	t.leaves.siftPoints(s.placed, leaves, limit, &s.points)
}

// tighten drops the points that k others certainly beat, and returns the new limit.
func (s *search) tighten(t *tree, limit int32) int32 {
	if len(s.points.ids) > s.k {
		limit = min(limit, t.rivals(s.points.enough(s.k, limit), s.gap))
		s.points.keepWithin(limit)
	}
	return limit
}

var extraHead, probeShare, probeUp = 0, 4, 4

// probe returns a first limit, from the points of a few leaves near the query.
func (s *search) probe(t *tree) int32 {
	s.startAt(t.root)
	for level := t.height - 1; level >= 0; level-- {
		s.descend(t, everything)
		beam := 2 + s.k/probeShare
		for range level {
			beam = 2 + beam/probeUp
		}
		s.blocks.keepWithin(s.blocks.enough(beam, everything))
	}
	s.points.clear()
	t.leaves.siftPoints(s.placed, s.blocks.ids, everything, &s.points)
	return t.rivals(s.points.enough(s.k, everything), s.gap)
}
