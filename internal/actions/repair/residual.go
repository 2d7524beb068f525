package repair

import (
	"context"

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
// rows.
func (p *problem) residuals(ctx context.Context, known []int) episode.Rows {
	size, rows := p.Space.Size, rowsOf(p.trials)
	residuals := episode.Rows{Width: size, Values: make([]float32, p.States.Len()*size)}
	action, mean := make([]float64, size), make([]float64, size)
	for _, row := range rows {
		p.Encode(action, row)
		if p.logged() {
			p.probabilities(mean, row)
		}
		for i, value := range action {
			residuals.Values[row*size+i] = float32(value - mean[i])
		}
	}
	if p.logged() {
		return residuals
	}

	const penalty = 0.1
	regression := p.regressor.prepare(ctx, known, penalty)
	column, fitted := make([]float64, p.States.Len()), make([]float64, p.States.Len())
	for i := 0; i < size && ctx.Err() == nil; i++ {
		for _, row := range rows {
			column[row] = float64(residuals.Values[row*size+i])
		}
		regression.predict(fitted, column)
		floats.Sub(column, fitted)
		for _, row := range rows {
			residuals.Values[row*size+i] = float32(column[row])
		}
	}
	return residuals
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
