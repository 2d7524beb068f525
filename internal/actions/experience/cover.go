package experience

import (
	"context"
	"slices"

	"github.com/brink-rl/brink/internal/engine/stategraph"
	"github.com/brink-rl/brink/internal/kernel/parallel"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/nearest"
)

// MaxNodes is the most nodes that a Cover has.
const MaxNodes = 20_000

// A Cover gives each of some points to the nearest of a few nodes.
type Cover struct {
	Index *nearest.Index
	Node  []int32 // by point
	// Exact says that every point equals its node.
	Exact bool

	squared []float64 // by point, its squared distance from its node
	reach   []float64 // by node, the squared distance within which nearly all its points lie
}

// Len returns the number of nodes.
func (c *Cover) Len() int { return c.Index.Len() }

// Reach returns the squared distance from a node within which a point is familiar: 99% of its own are.
func (c *Cover) Reach(node int32) float64 { return c.reach[node] }

// Familiar reports whether one of the covered points is within the reach of its node.
func (c *Cover) Familiar(point int) bool { return c.squared[point] <= c.reach[c.Node[point]] }

// ExactCover returns the cover with a node for each distinct point, or nil if there are more than most.
func ExactCover(points episode.Rows, most int) *Cover {
	c := &Cover{Index: nearest.New(points.Width), Node: make([]int32, points.Len()), Exact: true}
	if most < 1 || c.Index.Cover(points.Values, 0, min(most, MaxNodes), c.Node) < points.Len() {
		return nil
	}
	c.squared, c.reach = make([]float64, points.Len()), make([]float64, c.Len())
	return c
}

// Exact returns the cover with a node for each distinct state, or nil where states seldom repeat.
func (l *Log) Exact() *Cover {
	return ExactCover(l.Scaled, int(stategraph.NodeShare*float64(l.Scaled.Len())))
}

// NewCover returns a cover of about the given number of nodes. It starts as the
// state graph does, with one radius for all nodes, which resolves rare states as
// finely as common ones. Each round then moves every node to the mean of its
// points, which shares the points out more evenly.
//
// If the context ends it returns early, with a cover that is valid and means nothing.
func NewCover(ctx context.Context, points episode.Rows, nodes, rounds int) *Cover {
	return CoverLike(ctx, points, points, nodes, rounds)
}

// CoverLike is NewCover with the nodes placed for other points, which say where detail is wanted.
func CoverLike(ctx context.Context, like, points episode.Rows, nodes, rounds int) *Cover {
	c := place(ctx, findNodes(ctx, like, nodes, rounds), points)
	c.measure()
	return c
}

// Coarser is NewCover for the points of an exact cover, each distinct one counting once.
func (c *Cover) Coarser(ctx context.Context, nodes, rounds int) *Cover {
	distinct := episode.Rows{Width: len(c.Index.Point(0))}
	for node := range int32(c.Len()) {
		distinct.Values = append(distinct.Values, c.Index.Point(node)...)
	}
	placed := place(ctx, findNodes(ctx, distinct, nodes, rounds), distinct)
	coarse := &Cover{Index: placed.Index}
	for _, node := range c.Node {
		coarse.Node, coarse.squared = append(coarse.Node, placed.Node[node]), append(coarse.squared, placed.squared[node])
	}
	coarse.measure()
	return coarse
}

func findNodes(ctx context.Context, points episode.Rows, nodes, rounds int) *nearest.Index {
	nodes = min(max(nodes, 1), MaxNodes)
	size := min(max(40*nodes, 2000), 2*stategraph.SampleSize)
	sample := episode.Rows{Width: points.Width, Values: Gather(points, Sample(points.Len(), size, 0))}

	index, ids := nearest.New(points.Width), make([]int32, sample.Len())
	index.Cover(sample.Values, stategraph.EpsilonFor(sample.Values, points.Width, nodes), min(2*nodes, MaxNodes), ids)
	for range rounds {
		index = place(ctx, index, sample).means(sample)
	}
	return index
}

func place(ctx context.Context, index *nearest.Index, points episode.Rows) *Cover {
	c := &Cover{Index: index, Node: make([]int32, points.Len()), squared: make([]float64, points.Len())}
	parallel.For(points.Len(), 2048, func(i int) {
		if ctx.Err() == nil {
			found, _ := index.Nearest(points.Row(i))
			c.Node[i], c.squared[i] = found.ID, found.Squared
		}
	})
	return c
}

// means returns an index of the mean of each node's points.
func (c *Cover) means(points episode.Rows) *nearest.Index {
	width := points.Width
	sums, counts := make([]float64, c.Len()*width), make([]float64, c.Len())
	for i, node := range c.Node {
		counts[node]++
		for j, value := range points.Row(i) {
			sums[int(node)*width+j] += float64(value)
		}
	}
	var means []float32
	for i, sum := range sums {
		if count := counts[i/width]; count > 0 {
			means = append(means, float32(sum/count))
		}
	}
	index := nearest.New(width)
	index.Add(means)
	return index
}

func (c *Cover) measure() {
	const share = 0.99
	distances := make([][]float64, c.Len())
	for i, node := range c.Node {
		distances[node] = append(distances[node], c.squared[i])
	}
	c.reach = make([]float64, c.Len())
	for node, own := range distances {
		if len(own) > 0 {
			slices.Sort(own)
			c.reach[node] = own[int(share*float64(len(own)))]
		}
	}
}
