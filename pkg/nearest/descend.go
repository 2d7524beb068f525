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
	s.listPoints(t, limit)
	if len(s.points.ids) > s.k { // drop those that k others certainly beat
		s.points.keepWithin(t.rivals(s.points.enough(s.k, limit), s.gap))
	}
	if s.k > 1 || len(s.points.ids) != 1 || s.points.ids[0] != s.bar.ID { // which has been measured
		s.consider(s.points.ids)
	}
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
	t.branches.siftBoxes(s.placed, s.blocks.ids, limit, s.next)
	s.blocks, s.next = s.next, s.blocks
}

// listPoints leaves in s.points those of the listed leaves' points that are within the limit.
func (s *search) listPoints(t *tree, limit int32) {
	if all, tried := t.components(), len(s.blocks.ids); t.leading < all {
		s.head.length = min(max(s.head.length, t.leading), all-4)
		t.leaves.siftLeaves(s.placed[:s.head.length], s.blocks, limit)
		s.head.count(tried, len(s.blocks.ids))
		s.head.adapt(all)
	}
	s.points.clear()
	t.leaves.siftPoints(s.placed, s.blocks.ids, limit, &s.points)
}

// A head is the components that a leaf is tried on before the rest are read.
// The best length depends on how far a query reaches, so it follows what works.
type head struct {
	length      int
	tried, kept int // leaves, since the length last changed
}

func (h *head) count(tried, kept int) { h.tried, h.kept = h.tried+tried, h.kept+kept }

func (h *head) adapt(components int) {
	if h.tried < 4096 {
		return
	}
	// Four more components cost 4 for every leaf, and spare at least half of the full reads.
	switch readLater := h.kept * components; {
	case readLater > 8*h.tried:
		h.length += 4
	case readLater < h.tried:
		h.length -= 4
	}
	h.tried, h.kept = 0, 0
}

// probe returns a first limit, from the points of a few leaves near the query.
func (s *search) probe(t *tree) int32 {
	s.startAt(t.root)
	for level := t.height - 1; level >= 0; level-- {
		s.descend(t, everything)
		beam := s.k
		for range level + 1 {
			beam = 2 + beam/4
		}
		s.blocks.keepWithin(s.blocks.enough(beam, everything))
	}
	s.points.clear()
	t.leaves.siftPoints(s.placed, s.blocks.ids, everything, &s.points)
	return t.rivals(s.points.enough(s.k, everything), s.gap)
}
