// Package repair finds, from a log alone, a small change to an agent's policy
// that makes it fail less.
//
// An agent that draws discrete actions at random runs an experiment at every step.
// The part of an action that the state does not explain is its residual, and
// where one kind of residual tends to be followed by less risk, the policy is
// tilted towards it. Outcomes say too little of continuous actions, so those
// follow a guard's slope, and no gain is predicted. README.md gives the method.
package repair

import (
	"cmp"
	"context"

	"github.com/brink-rl/brink/internal/actions/experience"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/guard"
)

// MakeGuard makes a guard from the log that is to be repaired. Only continuous actions need one.
type MakeGuard func() (*guard.Guard, error)

// Run repairs the agent of a log. A refusal is a Report without an overlay. It
// returns an experience.Unsuited for a log that no repair can be sought in.
func Run(ctx context.Context, log *experience.Log, options api.RepairOptions, makeGuard MakeGuard) (*api.Repair, error) {
	options, err := options.WithDefaults()
	if err != nil {
		return nil, err
	}
	p, err := newProblem(log, options)
	if err != nil {
		return nil, err
	}
	report := p.newReport()
	if !log.Space.Discrete {
		return p.followSlope(ctx, report, makeGuard)
	}
	p.exact = log.Exact()
	p.regressor = newRegressor(ctx, log, p.exact)
	if reason := p.deterministic(ctx); reason != "" {
		return refuse(report, api.RefusedDeterministic, reason), ctx.Err()
	}
	if err := p.makeCovers(ctx); err != nil {
		return nil, err
	}
	held, err := p.crossValidate(ctx)
	if err != nil {
		return nil, err
	}
	final, err := p.fit(ctx, noFold)
	if err != nil {
		return nil, err
	}
	if err := p.describe(ctx, report, final); err != nil {
		return nil, err
	}
	p.judge(report, held)
	if report.Refusal == "" || options.Force && report.Changed > 0 {
		report.Overlay = p.overlay(final)
	}
	return report, nil
}

// A fit is a repair that was made from the episodes outside one fold.
type fit struct {
	policy
	residuals episode.Rows
	// risk is each state's discounted chance of a failure under the logged policy.
	risk []float64
	// evidence is what the episodes say of each node of the policy's cover.
	evidence *evidence
}

func (p *problem) fit(ctx context.Context, without int) (*fit, error) {
	trials := p.outside(without)
	risk, err := p.critic(ctx, trials)
	if err != nil {
		return nil, err
	}
	residuals := p.residuals(ctx, rowsOf(trials))
	chosen := p.choose(ctx, trials, residuals, p.advantages(trials, risk))
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if !p.logged() {
		p.center(residuals, chosen.cover, rowsOf(trials))
	}
	policy, err := p.tilt(ctx, trials, chosen)
	return &fit{policy, residuals, risk, chosen.evidence}, cmp.Or(err, ctx.Err())
}
