// Package repair finds, from a log alone, a small change to an agent's policy
// that makes it fail less, and checks that change on episodes it has not seen.
//
// An agent that draws its actions at random runs an experiment at every step.
// The part of an action that the state does not explain is its surprise, and
// where one kind of surprise tends to be followed by less risk, the policy is
// tilted towards it. docs/repair.md gives the method.
package repair

import (
	"cmp"
	"context"

	"github.com/brink-rl/brink/internal/actions/experience"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/episode"
)

// Run repairs the agent of a log. A refusal is a Report without an overlay. It
// returns an experience.Unsuited for a log that no repair can be sought in.
func Run(ctx context.Context, log *experience.Log, options api.RepairOptions) (*api.Repair, error) {
	options, err := options.WithDefaults()
	if err != nil {
		return nil, err
	}
	p, err := newProblem(log, options)
	if err != nil {
		return nil, err
	}
	report := p.newReport()
	if reason := p.deterministic(); reason != "" {
		return refuse(report, api.RefusedDeterministic, reason), nil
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
	if err := p.describe(report, final); err != nil {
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
	surprises episode.Rows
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
	surprises := p.surprises(rowsOf(trials))
	chosen := p.choose(trials, surprises, p.advantages(trials, risk))
	if !p.logged() {
		p.center(surprises, chosen.cover, rowsOf(trials))
	}
	policy, err := p.tilt(trials, chosen)
	return &fit{policy, surprises, risk, chosen.evidence}, cmp.Or(err, ctx.Err())
}
