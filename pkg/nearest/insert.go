package nearest

import "slices"

// insert adds a point, unless the tree cannot resolve it.
func (t *tree) insert(id int32, point []float32) bool {
	if !t.admit(point) {
		return false
	}
	if t.coarse != nil {
		t.coarse.add(id, t.placed)
	}
	if halves := t.insertBelow(t.root, t.height, id); halves != nil {
		t.root = t.fillBranch(t.branches.add(), halves).block
		t.height++
	}
	return true
}

// insertBelow puts t.placed under the nearest box of a branch. If the branch
// overflows, it returns the two that replace it.
func (t *tree) insertBelow(branch int32, height int, id int32) []subtree {
	t.nearby.clear()
	t.branches.siftBoxes(t.placed, []int32{branch}, everything, &t.nearby)
	lane := slices.Index(t.nearby.squares, slices.Min(t.nearby.squares))
	child := t.nearby.ids[lane]

	var halves []subtree
	if height == 1 {
		halves = t.insertInLeaf(child, id)
	} else {
		halves = t.insertBelow(child, height-1, id)
	}
	if halves == nil {
		t.branches.widenBox(branch, lane, t.placed)
		return nil
	}
	t.branches.setBox(branch, lane, halves[0].block, &halves[0].bounds)
	if used := len(t.branches.members[branch].present()); used < lanes {
		t.branches.setBox(branch, used, halves[1].block, &halves[1].bounds)
		return nil
	}
	return t.splitBranch(branch, halves[1])
}

func (t *tree) insertInLeaf(leaf, id int32) []subtree {
	present := t.leaves.members[leaf].present()
	if len(present) < lanes {
		t.leaves.setPoint(leaf, len(present), id, t.placed)
		return nil
	}
	t.pending.clear()
	t.pending.add(id, t.placed)
	for lane, member := range present {
		t.leaves.point(leaf, lane, t.pending.add(member, nil))
	}
	low, high := t.pending.halve()
	return []subtree{t.fillLeaf(leaf, &t.pending, low), t.fillLeaf(t.leaves.add(), &t.pending, high)}
}

// splitBranch halves a full branch and one more child, by the middles of their boxes.
func (t *tree) splitBranch(branch int32, extra subtree) []subtree {
	children := []subtree{extra}
	for lane, member := range t.branches.members[branch] {
		children = append(children, subtree{member, t.branches.box(branch, lane)})
	}
	t.pending.clear()
	for _, child := range children {
		middle := t.pending.add(child.block, nil)
		for c := range t.leading {
			middle[c] = (child.bounds.low[c] + child.bounds.high[c]) / 2
		}
	}
	fill := func(block int32, entries []entry) subtree {
		var share []subtree
		for _, e := range entries {
			share = append(share, children[e.position()])
		}
		return t.fillBranch(block, share)
	}
	low, high := t.pending.halve()
	return []subtree{fill(branch, low), fill(t.branches.add(), high)}
}
