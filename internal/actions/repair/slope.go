package repair

import (
	"context"
	"errors"
	"math"

	"gonum.org/v1/gonum/stat"

	"github.com/brink-rl/brink/internal/actions/dynamics"
	"github.com/brink-rl/brink/internal/actions/experience"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/guard"
	"github.com/brink-rl/brink/pkg/overlay"
)

// maxShift bounds the length of a continuous shift, in standard deviations. The log shows little beyond it.
const maxShift = 1

// followSlope repairs continuous actions: it shifts their mean down a guard's slope, as far as the budget goes.
func (p *problem) followSlope(ctx context.Context, report *api.Repair, makeGuard MakeGuard) (*api.Repair, error) {
	g, err := makeGuard()
	if refusal, ok := errors.AsType[dynamics.Refusal](err); ok {
		return refuse(report, refusal.Cause, refusal.Error()), nil
	} else if err != nil {
		return nil, err
	}
	if g.Info().Discrete {
		return nil, experience.Unsuited("the actions take only a few values, so they have no mean to shift. Log a discrete action as one number, from 0 to 1023, or make a guard")
	}
	squares, err := p.squaredPushes(ctx, g)
	if err != nil {
		return nil, err
	}
	mean := stat.Mean(squares, nil)
	if mean == 0 {
		return refuse(report, api.RefusedTooLittleData, "too little data: no logged state is dangerous enough to act in. Log more failures"), nil
	}
	// A push is at most 1 in the root mean square, and a shift of t deviations has a KL of t^2/2.
	factor := min(math.Sqrt(2*spent*p.options.KL/mean), maxShift/math.Sqrt(float64(p.Space.Size)))
	report.KL, report.Untried = factor*factor*mean/2, true
	for _, square := range squares {
		if square > 0 {
			report.Changed += 1 / float64(len(squares))
		}
	}
	report.Overlay = &overlay.File{
		Format: overlay.Format, Version: overlay.WithGuard, Features: p.Features,
		Kind: overlay.Continuous, Actions: p.Space.Size, KL: p.options.KL, Factor: factor,
	}
	report.Overlay.Guard, err = g.MarshalBinary()
	return report, err
}

// squaredPushes returns the squared length of the guard's push at a sample of the steps.
func (p *problem) squaredPushes(ctx context.Context, g *guard.Guard) ([]float64, error) {
	const sampleSize = 50_000
	all, means := p.StepRows(), p.Actions
	if p.logged() {
		means = p.Expected
	}
	var rows []int
	for _, i := range experience.Sample(len(all), sampleSize, 0) {
		rows = append(rows, all[i])
	}
	sample := func(of episode.Rows) episode.Rows {
		return episode.Rows{Width: of.Width, Values: experience.Gather(of, rows)}
	}
	pushes, err := g.Pushes(ctx, sample(p.States), sample(means))
	squares := make([]float64, len(rows))
	for i, push := range pushes.Values {
		squares[i/pushes.Width] += float64(push * push)
	}
	return squares, err
}
