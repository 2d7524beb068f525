package experts

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/brink-rl/brink/pkg/policy/gaussian"
	"github.com/brink-rl/brink/pkg/policy/papi"
	"github.com/brink-rl/brink/pkg/policy/project"
	"github.com/brink-rl/brink/pkg/policy/rollout"
)

// MinRules is the fewest rules that can be trained: prototypes are judged by
// each state's three nearest.
const MinRules = 3

// Options say how a mixture is trained.
type Options struct {
	papi.Options
	// Proposals is how many moves of prototypes each round of the search tries.
	Proposals int
	// Prune replaces the lightest rules by the best steps of the batch, after each search.
	Prune bool
}

// Defaults returns options that suit batches of a few thousand steps.
func Defaults() Options {
	return Options{
		Options:   papi.Options{KL: 0.015, Epochs: 20, Minibatch: 64, Rate: 0.01, CovRate: 0.001},
		Proposals: 2000,
	}
}

// A Policy is a mixture with Gaussian noise around its mean.
type Policy struct {
	Mixture
	Cov gaussian.Covariance
}

// A Schedule is what training remembers between updates. The zero value starts it.
type Schedule struct {
	Updates int `json:"updates"`
	// Moves is how many prototypes the next search moves at once; zero means all.
	Moves float64 `json:"moves"`
}

// Start returns the first mixture of count rules, from a batch collected with a
// mean action of zero, which is this mixture's too. The first state is the only
// rule with any weight; the others are steps from the batch that may gain some.
func Start(batch rollout.Batch, metric []float64, count int, rng *rand.Rand) (Mixture, error) {
	if count < MinRules || count > len(batch.Actions) {
		return Mixture{}, fmt.Errorf("cannot train %d rules on %d steps: there must be at least %d, and a step for each", count, len(batch.Actions), MinRules)
	}
	if err := batch.Check(len(metric), len(batch.Actions[0])); err != nil {
		return Mixture{}, err
	}
	steps := batch.Rows(rng.Perm(len(batch.States))[:count])
	m := Mixture{Metric: slices.Clone(metric), Prototypes: steps.States, Weights: make([]float64, count), Actions: steps.Actions}
	m.Prototypes[0], m.Weights[0], m.Actions[0] = batch.States[0], 1, make([]float64, len(batch.Actions[0]))
	return m, m.Check()
}

// Update returns the policy that follows q, which collected the batch. It moves
// floor and schedule on.
//
// Even updates improve the weights, actions and noise. Odd ones first look for
// prototypes that cover the states better; if they find any, the actions and
// noise get what is left of the KL limit, which always refers to q.
func (q Policy) Update(batch rollout.Batch, floor *papi.Floor, schedule *Schedule, options Options, rng *rand.Rand) (Policy, papi.Report, error) {
	if err := errors.Join(q.Check(), options.Check(), batch.Check(len(q.Metric), q.Cov.Dim())); err != nil {
		return q, papi.Report{}, err
	}
	if len(q.Prototypes) < MinRules || len(q.Actions[0]) != q.Cov.Dim() {
		return q, papi.Report{}, fmt.Errorf("training needs at least %d rules, with actions of the noise's %d dimensions", MinRules, q.Cov.Dim())
	}
	objective := papi.Objective{
		Batch:  batch,
		Old:    project.Gaussian{Means: q.means(batch.States), Cov: q.Cov},
		Limits: project.Limits{KL: options.KL, Entropy: floor.Next(q.Cov.Entropy())},
	}
	anchor, changed := q.Mixture, false
	if schedule.Updates%2 == 1 {
		anchor, changed = searchPrototypes(anchor, objective, schedule, options.Proposals, rng)
		if options.Prune {
			var pruned bool
			anchor, pruned = prune(anchor, objective)
			changed = changed || pruned
		}
	}
	schedule.Updates++
	mixture, cov, err := newAscent(anchor, q.Cov, changed).run(objective, options.Options, rng)
	if err != nil {
		return q, papi.Report{}, err
	}
	return Policy{mixture, cov}, objective.Report(project.Gaussian{Means: mixture.means(batch.States), Cov: cov}), nil
}
