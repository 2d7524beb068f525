package repair

import (
	"context"
	"math"

	"gonum.org/v1/gonum/floats"

	"github.com/brink-rl/brink/internal/actions/experience"
	"github.com/brink-rl/brink/pkg/episode"
)

// logged reports whether the log has the agent's own probabilities, or its mean.
func (p *problem) logged() bool { return p.Expected.Width > 0 }

// probabilities overwrites dst with the logged ones of a row, which may have been rounded.
func (p *problem) probabilities(dst []float64, row int) {
	clear(dst)
	addScaled(dst, 1, p.Expected.Row(row))
	floats.Scale(1/floats.Sum(dst), dst)
}

// residuals returns for each step of every trial its action, encoded, less the
// mean action in that state. That mean is logged, or else regressed on the known
// rows. A continuous residual is in units of its deviation.
func (p *problem) residuals(ctx context.Context, known []int) episode.Rows {
	size, rows := p.Space.Size, rowsOf(p.trials)
	residuals := episode.Rows{Width: size, Values: make([]float32, p.States.Len()*size)}
	action, mean := make([]float64, size), make([]float64, size)
	for _, row := range rows {
		p.Encode(action, row)
		if p.logged() && p.Space.Discrete {
			p.probabilities(mean, row)
		}
		for i, value := range action {
			residuals.Values[row*size+i] = float32(value - mean[i])
		}
	}
	if p.logged() && p.Space.Discrete {
		return residuals
	}

	var regression design
	if !p.logged() {
		const penalty = 0.1
		regression = p.regressor.prepare(ctx, known, penalty)
	}
	column, fitted := make([]float64, p.States.Len()), make([]float64, p.States.Len())
	for i := 0; i < size && ctx.Err() == nil; i++ {
		for _, row := range rows {
			column[row] = float64(residuals.Values[row*size+i])
		}
		unit := 1.0
		if p.logged() {
			unit = p.lessMean(column, rows, i)
		} else {
			regression.predict(fitted, column)
			floats.Sub(column, fitted)
			if !p.Space.Discrete {
				unit = p.deviation(column, known, i)
			}
		}
		for _, row := range rows {
			residuals.Values[row*size+i] = float32(column[row] / unit)
		}
	}
	return residuals
}

// lessMean takes the logged mean from one value of each action, and returns the noise's deviation.
//
// An action that was clipped to its bounds has lost noise on one side. Clipping
// the other side as far gives the residual a mean of zero again.
func (p *problem) lessMean(column []float64, rows []int, value int) float64 {
	mean := func(row int) float64 { return float64(p.Expected.Row(row)[value]) }
	room := func(row int) float64 {
		return max(0, min(mean(row)-p.Space.Range.Min[value], p.Space.Range.Max[value]-mean(row)))
	}
	for _, row := range rows {
		column[row] -= mean(row)
	}
	deviation := p.deviation(column, rows, value)
	var unclipped []int
	for _, row := range rows {
		column[row] = min(max(column[row], -room(row)), room(row))
		if room(row) > 2*deviation {
			unclipped = append(unclipped, row)
		}
	}
	if len(unclipped) >= 100 {
		return p.deviation(column, unclipped, value)
	}
	return deviation
}

// deviation returns the root mean square of what is left of one value of the
// action. It is infinite where no more than rounding is left.
func (p *problem) deviation(left []float64, rows []int, value int) float64 {
	sum := 0.0
	for _, row := range rows {
		sum += left[row] * left[row]
	}
	deviation, span := math.Sqrt(sum/float64(len(rows))), p.Space.Range.Max[value]-p.Space.Range.Min[value]
	if span == 0 || deviation < 1e-5*span {
		return math.Inf(1)
	}
	return deviation
}

// center takes from each estimated residual the mean of those in the known rows of its node.
func (p *problem) center(residuals episode.Rows, cover *experience.Cover, known []int) {
	size := residuals.Width
	sums, counts := make([]float64, cover.Len()*size), make([]float64, cover.Len())
	for _, row := range known {
		addScaled(sums[int(cover.Node[row])*size:], 1, residuals.Row(row))
		counts[cover.Node[row]]++
	}
	for row, node := range cover.Node {
		for i := range size {
			residuals.Values[row*size+i] -= float32(sums[int(node)*size+i] / max(counts[node], 1))
		}
	}
}
