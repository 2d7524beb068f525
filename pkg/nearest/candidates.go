package nearest

import "slices"

// candidates are blocks or points, each with its squared distance in components.
type candidates struct {
	ids, squares []int32
}

func (c *candidates) clear() { c.resize(0) }

func (c *candidates) resize(n int) { c.ids, c.squares = c.ids[:n], c.squares[:n] }

func (c *candidates) add(id, square int32) {
	c.ids, c.squares = append(c.ids, id), append(c.squares, square)
}

// reserve makes room for n more.
func (c *candidates) reserve(n int) {
	c.ids, c.squares = slices.Grow(c.ids, n), slices.Grow(c.squares, n)
}

// enough returns a limit that at least k candidates, and not many more, lie
// within. If there are too few it returns ceiling, which none may exceed.
func (c *candidates) enough(k int, ceiling int32) int32 {
	if len(c.squares) < k {
		return ceiling
	}
	if k == 1 {
		return slices.Min(c.squares)
	}
	for floor := int32(0); floor < ceiling; {
		middle := floor + (ceiling-floor)/2
		switch n := c.countWithin(middle); {
		case n < k:
			floor = middle + 1
		case n <= k+k/32:
			return middle
		default:
			ceiling = middle
		}
	}
	return ceiling
}
