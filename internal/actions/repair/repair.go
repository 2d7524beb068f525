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
	"fmt"

	"github.com/brink-rl/brink/internal/actions/experience"
	"github.com/brink-rl/brink/pkg/episode"
)

// The defaults of Options.
const (
	DefaultKL       = 0.02
	DefaultEntropy  = 0.75
	DefaultMinCount = 10
)

// MaxKL is the largest budget. A log says little of a policy that far from its own.
const MaxKL = 1

// Options say how far a repair may go. A zero field takes its default.
type Options struct {
	// KL is the budget: the mean over steps of KL(repaired || logged), in nats.
	KL float64 `json:"kl,omitempty"`
	// Entropy is the share of the agent's mean entropy that the repaired one keeps.
	Entropy float64 `json:"entropy,omitempty"`
	// MinCount is how often an action must have been taken at a node to have an advantage there.
	MinCount int `json:"min_count,omitempty"`
	// Seed decides which episodes are held out together.
	Seed uint64 `json:"seed,omitempty"`
	// Force returns an overlay even though its gain cannot be told from noise.
	Force bool `json:"force,omitempty"`
}

// WithDefaults returns the options with their defaults, or their first fault.
func (o Options) WithDefaults() (Options, error) {
	o.KL, o.Entropy, o.MinCount = cmp.Or(o.KL, DefaultKL), cmp.Or(o.Entropy, DefaultEntropy), cmp.Or(o.MinCount, DefaultMinCount)
	switch {
	case !(o.KL >= 1e-6 && o.KL <= MaxKL):
		return o, fmt.Errorf("kl must be between 0.000001 and %d, not %v", MaxKL, o.KL)
	case !(o.Entropy > 0 && o.Entropy <= 1):
		return o, fmt.Errorf("entropy must be a share above 0 and at most 1, not %v", o.Entropy)
	case o.MinCount < 1:
		return o, fmt.Errorf("min_count must be at least 1, not %d", o.MinCount)
	}
	return o, nil
}

// Run repairs the agent of a log. A refusal is a Report without an overlay. It
// returns an experience.Unsuited for a log that no repair can be sought in.
func Run(ctx context.Context, log *experience.Log, options Options) (*Report, error) {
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
		return report.refuse(Deterministic, reason), nil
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
