package repair

import (
	"context"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/brink-rl/brink/pkg/api"
)

// heldOut has for each episode what it says of a repair that was made without
// it: the sum over its steps of the action's lift times the step's advantage. By
// the performance-difference lemma, its mean is the change to first order.
//
// These advantages are what really followed, less a baseline. A critic's view of
// what followed would be less noisy, but it would confirm its own errors: the
// repair steers towards wherever the critic happens to be too hopeful. Only past
// the end of a truncated episode, which nobody saw, does the critic stand in.
type heldOut struct {
	risk     tally // the change in the discounted chance of a failure
	failures tally // in the chance of a failure
	returns  tally // in the return; empty without rewards

	lifts []float64 // by row
}

// A tally holds the episodes' sums.
type tally struct {
	sums []float64
	// squares sums the squared advantages.
	squares float64
}

func (p *problem) crossValidate(ctx context.Context) (*heldOut, error) {
	held := &heldOut{lifts: make([]float64, p.States.Len())}
	outcomes, toGo := p.futures()
	discounted, baseline := make([]float64, p.States.Len()), make([]float64, p.States.Len())
	for fold := range folds {
		f, err := p.fit(ctx, fold)
		if err != nil {
			return nil, err
		}
		trials := slices.DeleteFunc(slices.Clone(p.trials), func(t trial) bool { return t.fold != fold })
		lift, design := p.lifts(f), p.regressor.prepare(ctx, rowsOf(p.outside(fold)), criticRidge)
		for _, row := range rowsOf(trials) {
			held.lifts[row] = lift(row)
		}
		score := func(into *tally, future []float64) {
			design.predict(baseline, future)
			low, high := floats.Min(future), floats.Max(future)
			for _, t := range trials {
				sum := 0.0
				for row := t.first; row < t.last; row++ {
					advantage := future[row] - min(max(baseline[row], low), high)
					sum += held.lifts[row] * advantage
					into.squares += advantage * advantage
				}
				into.sums = append(into.sums, sum)
			}
		}
		p.lookAhead(discounted, p.trials, f.risk, 1)
		score(&held.risk, discounted)
		score(&held.failures, outcomes)
		if toGo != nil {
			score(&held.returns, toGo)
		}
	}
	return held, nil
}

// systematic returns the sum of squares of the part of the lifts that is not chance.
//
// Chance has no memory. An error in what the agent was expected to do has: it
// lasts while the state changes little, and so shows as a correlation between
// nearby steps. A step that stays in the very same state is left out, since
// there the error is only that of counting.
func (p *problem) systematic(lifts []float64) float64 {
	most := 0.0
	for _, lag := range []int{1, 2, 4} {
		var sum, squares float64
		for _, t := range p.trials {
			for row := t.first + lag; row < t.last; row++ {
				if p.exact == nil || p.exact.Node[row] != p.exact.Node[row-lag] {
					product := lifts[row] * lifts[row-lag]
					sum, squares = sum+product, squares+product*product
				}
			}
		}
		most = max(most, math.Abs(sum)-3*math.Sqrt(squares))
	}
	return most
}

// futures returns what followed each step: whether its episode failed before it ended, and the rewards to come.
func (p *problem) futures() (outcomes, toGo []float64) {
	rows := p.States.Len()
	outcomes = make([]float64, rows)
	if p.Rewards != nil {
		toGo = make([]float64, rows)
	}
	for _, t := range p.trials {
		for row := t.last - 1; row >= t.first; row-- {
			outcomes[row] = t.outcome()
			if toGo != nil {
				toGo[row] = float64(p.Rewards[row]) + toGo[row+1]
			}
		}
	}
	return outcomes, toGo
}

// confounded is the correlation that is allowed for between the systematic part
// of the lifts and the advantages. It is an assumption: no log can measure it.
const confounded = 0.15

// confounding returns how much of a tally's mean could be no effect of the actions.
func (t tally) confounding(systematic float64) float64 {
	return confounded * math.Sqrt(systematic*t.squares) / float64(len(t.sums))
}

// interval returns the mean of the sums with its 95% interval, widened for confounding.
//
// Each episode also helped to make the repairs that the other folds judge. That
// can double the variance, which it does where there is nothing to gain.
func (t tally) interval(systematic float64) api.Interval {
	n := float64(len(t.sums))
	mean, deviation := stat.MeanStdDev(t.sums, nil)
	margin := distuv.StudentsT{Sigma: 1, Nu: n - 1}.Quantile(0.975)*deviation*math.Sqrt(2/n) + t.confounding(systematic)
	return api.Interval{Value: mean, Low: mean - margin, High: mean + margin}
}

func (p *problem) judge(r *api.Repair, held *heldOut) {
	if p.mixesPolicies(held.lifts) {
		refuse(r, api.RefusedMixedPolicies, "the episodes seem to come from several policies, whose habits would pass for a gain. Repair one agent's episodes, or log the action probabilities")
		r.Sources, r.Model = []api.RepairSource{}, nil
		return
	}
	systematic := p.systematic(held.lifts)
	gain, change := mapInterval(held.risk.interval(systematic), func(x float64) float64 { return -x }), held.failures.interval(systematic)
	r.Confounding = held.risk.confounding(systematic)
	r.Gain = &gain
	r.FailureRate.After = new(moved(r.FailureRate.Before, change, 0, 1))
	if r.Return != nil {
		returns := p.returns()
		r.Return.After = new(moved(r.Return.Before, held.returns.interval(systematic), floats.Min(returns), floats.Max(returns)))
	}

	switch {
	case r.Changed == 0:
		refuse(r, api.RefusedTooLittleData, fmt.Sprintf("too little data: no action that was taken %d times at a node has an advantage within these limits. Log more episodes", p.options.MinCount))
	case !(gain.Low > 0):
		refuse(r, api.RefusedWithinNoise, fmt.Sprintf("the gain cannot be told from noise: on held-out episodes it is %.3g, with an interval from %.3g to %.3g. %s",
			gain.Value, gain.Low, gain.High, p.advice(r)))
	case change.Low > 0:
		refuse(r, api.RefusedOnlyPostpones, "the repair postpones failures, but on held-out episodes there are more of them")
	}
}

func (p *problem) advice(r *api.Repair) string {
	const unexplained = "Much of that margin is there because the agent's choices could not be told apart from its noise: "
	switch {
	case r.Confounding < (r.Gain.High-r.Gain.Value)/4:
		return "Log more episodes, or an agent that explores more"
	case p.logged():
		return unexplained + "check that what is logged is what it drew from, afresh at each step"
	}
	return unexplained + "log its action probabilities"
}

// moved applies a first-order change in log odds between two limits. That is
// the same when the change is small, and stays within the limits when it is not.
func moved(before float64, change api.Interval, low, high float64) api.Interval {
	return mapInterval(change, func(x float64) float64 {
		below, above := before-low, high-before
		if below <= 0 || above <= 0 {
			return before
		}
		return low + (high-low)/(1+above/below*math.Exp(-x*(high-low)/(below*above)))
	})
}
