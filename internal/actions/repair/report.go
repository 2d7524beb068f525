package repair

import (
	"fmt"

	"gonum.org/v1/gonum/stat"

	"github.com/brink-rl/brink/pkg/api"
)

// mapInterval maps an interval by a monotone function.
func mapInterval(i api.Interval, f func(float64) float64) api.Interval {
	return api.Interval{Value: f(i.Value), Low: min(f(i.Low), f(i.High)), High: max(f(i.Low), f(i.High))}
}

func refuse(r *api.Repair, refusal api.Refusal, reason string) *api.Repair {
	r.Refusal, r.Reason = refusal, reason
	return r
}

func (p *problem) newReport() *api.Repair {
	episodes := float64(len(p.trials))
	r := &api.Repair{
		Features: p.Features, Actions: p.Space.ActionSpace, Log: p.Extent, Episodes: len(p.trials), Failures: p.failures,
		PolicyLogged: p.logged(), Discount: p.discount, Budget: p.options.KL,
		FailureRate: api.Prediction{Before: float64(p.failures) / episodes}, Notes: p.Extent.Notes(), Sources: []api.RepairSource{},
	}
	if p.Rewards != nil {
		r.Return = &api.Prediction{Before: stat.Mean(p.returns(), nil)}
	}
	if p.Space.Discrete && !p.logged() {
		r.Notes = append(r.Notes, "The log has no action probabilities, so they are estimated. The true KL and entropy are then usually lower than these: log the probabilities to use the whole budget.")
	}
	if p.Space.Discrete && p.failures == len(p.trials) {
		r.Notes = append(r.Notes, "Every logged episode fails, so the log cannot show a lower failure rate. Any gain is in failing later.")
	}
	if open := p.Extent.Episodes - len(p.trials); open > 0 {
		r.Notes = append(r.Notes, fmt.Sprintf("Episodes that have not ended are left out: %d.", open))
	}
	return r
}
