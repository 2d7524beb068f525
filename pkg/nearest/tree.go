package nearest

import "math/bits"

// A tree holds points of one frame in leaves of 16, under levels of boxes that
// branch 16 ways. All leaves are at one depth, as in a B-tree.
type tree struct {
	*frame
	leaves   blocks // members are point ids
	branches blocks // members are branches, or leaves on the lowest level
	root     int32
	height   int // levels of branches, at least 1

	coarse *coarse // nil until a round has needed it

	// crowds counts the points in each small cell of the frame, by a hash.
	crowds []uint8

	// Scratch for insert.
	placed  []int16
	nearby  candidates
	pending batch
}

const (
	cellBits = 5  // a cell is 32 steps wide
	maxCrowd = 64 // points in a cell, past which rounding would hide too much
)

// newTree returns a tree and the points that it refused, or nil if it would refuse over a quarter.
func newTree(points table, ids []int32) (t *tree, refused []int32) {
	f := fitFrame(points, ids)
	if f == nil {
		return nil, nil
	}
	t = &tree{
		frame:    f,
		leaves:   blocks{stride: f.components() / 2},
		branches: blocks{stride: f.leading},
		crowds:   make([]uint8, 1<<bits.Len(uint(len(ids)))),
		placed:   make([]int16, f.room()),
		pending:  batch{width: f.components(), leading: f.leading},
	}
	// Room for the leaves that there will be by the next fit, which are about two thirds full.
	t.leaves.rows = make([]row, 0, len(ids)/7*t.leaves.stride)
	all := t.pending
	all.components = make([]int16, 0, len(ids)*all.width)
	for _, id := range ids {
		if t.admit(points.at(id)) {
			all.add(id, t.placed)
		} else if refused = append(refused, id); len(refused) > len(ids)/4 {
			return nil, nil
		}
	}
	t.load(&all)
	return t, refused
}

// admit places a point in t.placed, and reports whether the tree can resolve
// it: it must lie in the ball, and not in a crowd.
func (t *tree) admit(point []float32) bool {
	if t.place(point, t.placed) > 0 {
		return false
	}
	var hash uint64
	for _, v := range t.placed[:t.leading] {
		cell := (v + 1<<(cellBits-1)) >> cellBits // the centre is in the middle of a cell
		hash = (hash + uint64(cell)) * 0x9e3779b97f4a7c15
	}
	crowd := &t.crowds[hash>>32&uint64(len(t.crowds)-1)]
	if *crowd == maxCrowd {
		return false
	}
	*crowd++
	return true
}

// A subtree is a block and the box around all beneath it.
type subtree struct {
	block  int32
	bounds box
}

// A new tree leaves lanes vacant, which lets cuts fall between clusters.
const leafFill, branchFill = 13, 11

// load builds the tree from the top down, by cutting the points in two again and again.
func (t *tree) load(all *batch) {
	childSize := leafFill
	for t.height = 1; childSize*lanes < len(all.ids); t.height++ {
		childSize *= branchFill
	}
	t.root = t.loadBranch(all, all.entries(), childSize).block
}

func (t *tree) loadBranch(all *batch, entries []entry, childSize int) subtree {
	children := make([]subtree, 0, lanes)
	capacity := lanes
	if childSize > leafFill {
		capacity *= childSize / branchFill
	}
	all.divide(entries, roundUp(len(entries), childSize)/childSize, capacity, func(share []entry) {
		if childSize == leafFill {
			children = append(children, t.fillLeaf(t.leaves.add(), all, share))
		} else {
			children = append(children, t.loadBranch(all, share, childSize/branchFill))
		}
	})
	return t.fillBranch(t.branches.add(), children)
}

func (t *tree) fillLeaf(leaf int32, from *batch, entries []entry) subtree {
	filled := subtree{leaf, emptyBox()}
	t.leaves.vacate(leaf)
	for lane, e := range entries {
		t.leaves.setPoint(leaf, lane, from.ids[e.position()], from.at(e))
		filled.bounds.include(from.at(e)[:t.leading])
	}
	return filled
}

func (t *tree) fillBranch(branch int32, children []subtree) subtree {
	filled := subtree{branch, emptyBox()}
	t.branches.vacate(branch)
	for lane := range children {
		t.branches.setBox(branch, lane, children[lane].block, &children[lane].bounds)
		filled.bounds.merge(&children[lane].bounds)
	}
	return filled
}
