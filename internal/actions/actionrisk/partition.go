package actionrisk

import (
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/brink-rl/brink/internal/actions/experience"
	"github.com/brink-rl/brink/internal/engine/stategraph"
	"github.com/brink-rl/brink/internal/kernel/ridge"
	"github.com/brink-rl/brink/pkg/dataset"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/nearest"
)

// A partition gives each scaled state a node: a cell of a cover, or a band of one.
//
// Failure often hangs on a thin margin in one direction, such as the last inch
// of a track. Cells that were fine enough for that in every direction would hold
// no data, so a cell with failures is cut into bands across its direction of risk.
type partition struct {
	index *nearest.Index
	reach float64 // the squared distance from a cell's center within which a state is familiar
	exact bool    // every node is one state
	cells []cell
	nodes int32
}

type cell struct {
	first     int32 // node
	direction []float64
	cuts      []float64 // along the direction, ascending; one fewer than the cell has nodes
}

// newPartition also returns each row's node. outcomes says what followed each row within the horizon.
func newPartition(ctx context.Context, log *experience.Log, outcomes []dataset.Outcome, stepsPerNode int) (partition, []int32) {
	cover := log.Exact()
	if cover == nil {
		cover = coverFor(ctx, log, outcomes, stepsPerNode)
	}
	p := partition{index: cover.Index, exact: cover.Exact, cells: make([]cell, cover.Len())}
	members, failures := make([][]int, cover.Len()), make([]map[int]bool, cover.Len())
	for i, e := range log.Episodes {
		for row := e.First; row < e.Last && !p.exact; row++ {
			id := cover.Node[row]
			if outcomes[row] != dataset.Unseen {
				members[id] = append(members[id], row)
			}
			if outcomes[row] == dataset.Failed {
				if failures[id] == nil {
					failures[id] = map[int]bool{}
				}
				failures[id][i] = true
			}
		}
	}
	// With fewer failed episodes than this, a direction would only tell those episodes from the others.
	leastFailures := max(5, log.Scaled.Width/2)
	for id := range p.cells {
		c := &p.cells[id]
		if len(failures[id]) >= leastFailures && ctx.Err() == nil {
			c.cut(log.Scaled, members[id], outcomes, stepsPerNode)
		}
		c.first, p.nodes = p.nodes, p.nodes+1+int32(len(c.cuts))
		p.reach = max(p.reach, cover.Reach(int32(id)))
	}
	nodeOf := make([]int32, len(cover.Node))
	for row, id := range cover.Node {
		nodeOf[row] = p.cells[id].node(log.Scaled.Row(row))
	}
	return p, nodeOf
}

// coverFor places the cells by a sample that is half of doomed steps. Those are rare, and are where the answers matter.
func coverFor(ctx context.Context, log *experience.Log, outcomes []dataset.Outcome, stepsPerNode int) *experience.Cover {
	const mostCells, rounds = 2048, 6
	all := log.StepRows()
	few := slices.DeleteFunc(slices.Clone(all), func(row int) bool { return outcomes[row] != dataset.Failed })
	var rows []int
	for _, from := range [][]int{few, all} {
		for _, i := range experience.Sample(len(from), min(max(len(few), 100), stategraph.SampleSize), 0) {
			rows = append(rows, from[i])
		}
	}
	like := episode.Rows{Width: log.Scaled.Width, Values: experience.Gather(log.Scaled, rows)}
	return experience.CoverLike(ctx, like, log.Scaled, min(max(len(few)/(2*stepsPerNode), 4), mostCells), rounds)
}

// cut makes bands of at least size steps, from the riskiest end until twice as many steps are in them as were doomed.
func (c *cell) cut(scaled episode.Rows, rows []int, outcomes []dataset.Outcome, size int) {
	count := 0
	for _, row := range rows {
		if outcomes[row] == dataset.Failed {
			count++
		}
	}
	c.direction = directionOf(scaled, rows, outcomes, float64(count)/float64(len(rows)))
	along := make([]float64, len(rows))
	for i, row := range rows {
		along[i] = c.along(scaled.Row(row))
	}
	slices.Sort(along)
	size = max(size, count/4)
	for above := size; above <= min(2*count, len(rows)-size); above += size {
		c.cuts = append(c.cuts, along[len(rows)-above])
	}
	slices.Reverse(c.cuts)
	c.cuts = slices.Compact(c.cuts)
}

// directionOf regresses doom on the state. For a state too wide for that it takes the difference of the means.
func directionOf(scaled episode.Rows, rows []int, outcomes []dataset.Outcome, rate float64) []float64 {
	const widest, penalty = 64, 1
	width := scaled.Width
	mean, moments := make([]float64, width), make([]float64, width)
	for _, row := range rows {
		excess := -rate
		if outcomes[row] == dataset.Failed {
			excess++
		}
		for i, z := range scaled.Row(row) {
			mean[i] += float64(z) / float64(len(rows))
			moments[i] += excess * float64(z)
		}
	}
	if width > widest {
		return moments
	}
	gram, offset := mat.NewSymDense(width, nil), mat.NewVecDense(width, nil)
	for _, row := range rows {
		for i, z := range scaled.Row(row) {
			offset.SetVec(i, float64(z)-mean[i])
		}
		gram.SymRankOne(gram, 1, offset)
	}
	ridge.New(gram, penalty, penalty).Solve(moments)
	return moments
}

func (c *cell) along(z []float32) float64 {
	sum := 0.0
	for i, weight := range c.direction {
		sum += weight * float64(z[i])
	}
	return sum
}

func (c *cell) node(z []float32) int32 {
	band, _ := slices.BinarySearch(c.cuts, math.Nextafter(c.along(z), math.Inf(1)))
	return c.first + int32(band)
}

// locate returns a scaled state's node, and whether the state is familiar.
func (p *partition) locate(z []float32) (int32, bool) {
	found, _ := p.index.Nearest(z)
	return p.cells[found.ID].node(z), found.Squared <= p.reach
}
