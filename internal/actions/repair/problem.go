package repair

import (
	"context"
	"slices"

	"github.com/brink-rl/brink/internal/actions/experience"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/episode"
)

const (
	folds  = 5
	noFold = -1

	minEpisodes = 20
	minFailures = 5
)

// A trial is an episode that has ended, up to its first failure.
type trial struct {
	first, last int         // rows of the log
	end         episode.End // Truncated where nobody saw what came next
	fold        int
}

// outcome is 1 for a failure and otherwise 0.
func (t trial) outcome() float64 {
	if t.end == episode.Fatal {
		return 1
	}
	return 0
}

// A problem is what all fits to one log share. None of it depends on an outcome but the folds and the discount.
type problem struct {
	*experience.Log
	options  api.RepairOptions
	trials   []trial
	failures int
	// discount makes a later failure cost a little less, so that there is
	// something to learn even from an agent that always fails.
	discount float64

	exact     *experience.Cover // nil unless states repeat
	regressor *regressor
	covers    []*experience.Cover
}

func newProblem(log *experience.Log, options api.RepairOptions) (*problem, error) {
	p := &problem{Log: log, options: options}
	longest := 100
	for _, e := range log.Episodes {
		fate := e.After(e.First)
		if fate.End == episode.Fatal {
			p.failures++
		} else if e.End == episode.Open {
			continue
		}
		p.trials = append(p.trials, trial{first: e.First, last: e.First + fate.Steps, end: fate.End})
		longest = max(longest, fate.Steps)
	}
	switch {
	case !log.Space.Discrete && log.Space.Whole:
		return nil, experience.Unsuited("each action is several whole numbers, or one of too many. Log a discrete action as one number, from 0 to 1023")
	case p.failures == 0:
		return nil, log.CheckFailures()
	case len(p.trials) < minEpisodes || p.failures < minFailures:
		return nil, experience.Unsuitedf("too little data: a repair needs at least %d episodes that have ended, %d of them in failure, and the log has %d and %d. Log more episodes",
			minEpisodes, minFailures, len(p.trials), p.failures)
	}
	p.discount = 1 - 1/float64(longest)
	p.assignFolds()
	return p, nil
}

// assignFolds gives each fold its share of the failures and of the rest.
func (p *problem) assignFolds() {
	dealt := [2]int{p.failures, 0}
	for _, i := range experience.Sample(len(p.trials), len(p.trials), p.options.Seed) {
		count := &dealt[int(p.trials[i].outcome())]
		p.trials[i].fold = *count % folds
		*count++
	}
}

func (p *problem) outside(fold int) []trial {
	return slices.DeleteFunc(slices.Clone(p.trials), func(t trial) bool { return t.fold == fold })
}

// returns gives each trial's sum of rewards.
func (p *problem) returns() []float64 {
	returns := make([]float64, len(p.trials))
	for i, t := range p.trials {
		for _, reward := range p.Rewards[t.first:t.last] {
			returns[i] += float64(reward)
		}
	}
	return returns
}

// rowsOf returns the rows of the trials' steps.
func rowsOf(trials []trial) []int {
	var rows []int
	for _, t := range trials {
		for row := t.first; row < t.last; row++ {
			rows = append(rows, row)
		}
	}
	return rows
}

// makeCovers makes the covers that a fit chooses from, coarsest first.
func (p *problem) makeCovers(ctx context.Context) error {
	const mostNodes, stepsPerNode, rounds = 1024, 100, 8
	most := min(mostNodes, p.Extent.Steps/stepsPerNode)
	if p.exact != nil {
		most = min(most, p.exact.Len()/2)
	}
	for nodes := 1; nodes <= max(most, 1); nodes = max(4, 2*nodes) {
		if p.exact != nil {
			p.covers = append(p.covers, p.exact.Coarser(ctx, nodes, rounds))
		} else {
			p.covers = append(p.covers, experience.NewCover(ctx, p.Scaled, nodes, rounds))
		}
		if err := ctx.Err(); err != nil {
			return err
		}
	}
	if p.exact != nil {
		p.covers = append(p.covers, p.exact)
	}
	return nil
}
