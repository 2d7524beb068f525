package repair

import (
	"context"

	"github.com/brink-rl/brink/pkg/episode"
)

// lambda weighs what went on to happen against what the critic expected, as in
// generalised advantage estimation. Where states repeat exactly, the critic
// loses nothing by lumping them, and the next one is all that need be looked at.
func (p *problem) lambda() float64 {
	if p.exact != nil {
		return 0
	}
	return 0.9
}

// criticRidge is the penalty on the slopes of the critic and of other baselines.
const criticRidge = 10

// critic returns each state's discounted chance of a failure under the logged policy, by fitted TD(lambda).
func (p *problem) critic(ctx context.Context, trials []trial) ([]float64, error) {
	const rounds = 12
	design := p.regressor.prepare(ctx, rowsOf(trials), criticRidge)
	risk, target := make([]float64, p.States.Len()), make([]float64, p.States.Len())
	for round := range rounds {
		// Whole outcomes come first, since later rounds carry them back only a few steps each.
		if round == 0 {
			p.lookAhead(target, trials, risk, 1)
		} else {
			p.lookAhead(target, trials, risk, p.lambda())
		}
		design.predict(risk, target)
		for row, value := range risk {
			risk[row] = min(max(value, 0), 1)
		}
		if err := ctx.Err(); err != nil {
			return nil, err
		}
	}
	return risk, nil
}

// lookAhead writes each step's lambda-return to dst. Nobody saw what followed a
// truncated trial, so the risk of its last state stands in for that.
func (p *problem) lookAhead(dst []float64, trials []trial, risk []float64, lambda float64) {
	for _, t := range trials {
		next := t.outcome()
		if t.end == episode.Truncated {
			next = p.discount * risk[t.last]
		}
		for row := t.last - 1; row >= t.first; row-- {
			dst[row] = next
			next = p.discount * (lambda*next + (1-lambda)*risk[row])
		}
	}
}

// advantages returns by how much each step lowered the risk.
func (p *problem) advantages(trials []trial, risk []float64) []float64 {
	advantages := make([]float64, len(risk))
	p.lookAhead(advantages, trials, risk, p.lambda())
	for row, after := range advantages {
		advantages[row] = risk[row] - after
	}
	return advantages
}
