package repair

import (
	"context"
	"math"
	"math/rand/v2"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/brink-rl/brink/internal/actions/experience"
	"github.com/brink-rl/brink/internal/kernel/ridge"
	"github.com/brink-rl/brink/pkg/episode"
)

// A regressor fits functions of the state that are linear within each node of a cover.
// Node means alone would leave out what differs within a node, and that is
// just what would pass for an effect of the action.
type regressor struct {
	cover *experience.Cover
	// inputs has for each state a 1, and then its offset from its node.
	inputs episode.Rows
}

func newRegressor(ctx context.Context, log *experience.Log, exact *experience.Cover) *regressor {
	const mostSlopes, mostNodes, stepsPerWeight, rounds = 48, 1024, 50, 4
	width := log.Scaled.Width
	r, slopes := &regressor{cover: exact}, 0
	if exact == nil {
		slopes = min(width, mostSlopes)
		r.cover = experience.NewCover(ctx, log.Scaled, min(mostNodes, log.Extent.Steps/(stepsPerWeight*(slopes+1))), rounds)
	}
	// The cost is quadratic in the slopes, so a wide state gets them along random directions.
	var directions [][]float64
	for random := rand.New(rand.NewPCG(1, 1)); slopes < width && len(directions) < slopes; {
		direction := make([]float64, width)
		for i := range direction {
			direction[i] = random.NormFloat64() / math.Sqrt(float64(width))
		}
		directions = append(directions, direction)
	}

	r.inputs = episode.Rows{Width: 1 + slopes, Values: make([]float32, log.Scaled.Len()*(1+slopes))}
	offset := make([]float64, width)
	for row, node := range r.cover.Node {
		if ctx.Err() != nil {
			break
		}
		input, center := r.inputs.Row(row), r.cover.Index.Point(node)
		for i, z := range log.Scaled.Row(row) {
			offset[i] = float64(z) - float64(center[i])
		}
		input[0] = 1
		for i := range slopes {
			if directions == nil {
				input[1+i] = float32(offset[i])
			} else {
				input[1+i] = float32(floats.Dot(offset, directions[i]))
			}
		}
	}
	return r
}

// A design is a regressor that has been prepared for the rows it learns from.
type design struct {
	*regressor
	rows    []int
	systems []*ridge.System // by node
}

// prepare puts a penalty on each squared slope. A node's level is drawn to the mean of all rows by a tenth of that.
func (r *regressor) prepare(ctx context.Context, rows []int, penalty float64) design {
	width := r.inputs.Width
	grams := make([]float64, r.cover.Len()*width*width)
	for _, row := range rows {
		if ctx.Err() != nil {
			break
		}
		gram, input := grams[int(r.cover.Node[row])*width*width:], r.inputs.Row(row)
		for i, x := range input {
			addScaled(gram[i*width+i:], float64(x), input[i:])
		}
	}
	d := design{r, rows, make([]*ridge.System, r.cover.Len())}
	for node := range d.systems {
		gram := mat.NewSymDense(width, grams[node*width*width:][:width*width])
		d.systems[node] = ridge.New(gram, penalty/10, penalty)
	}
	return d
}

// predict fits the target at the design's rows, and overwrites dst with the fit at every row. dst may be target.
func (d design) predict(dst, target []float64) {
	width, mean := d.inputs.Width, 0.0
	for _, row := range d.rows {
		mean += target[row] / float64(len(d.rows))
	}
	weights := make([]float64, d.cover.Len()*width)
	for _, row := range d.rows {
		addScaled(weights[int(d.cover.Node[row])*width:], target[row]-mean, d.inputs.Row(row))
	}
	for node, system := range d.systems {
		system.Solve(weights[node*width:][:width])
	}
	for row, node := range d.cover.Node {
		dst[row] = mean + dot(weights[int(node)*width:], d.inputs.Row(row))
	}
}

// addScaled adds factor times values to the start of sums.
func addScaled(sums []float64, factor float64, values []float32) {
	sums = sums[:len(values)]
	for i, value := range values {
		sums[i] += factor * float64(value)
	}
}

// dot multiplies values by the start of weights.
func dot(weights []float64, values []float32) float64 {
	weights = weights[:len(values)]
	sum := 0.0
	for i, value := range values {
		sum += weights[i] * float64(value)
	}
	return sum
}
