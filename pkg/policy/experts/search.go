package experts

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat/sampleuv"

	"github.com/brink-rl/brink/pkg/policy/papi"
	"github.com/brink-rl/brink/pkg/policy/rollout"
)

// Judging every proposal on every state would be most of training's work. So a
// sample of the states screens them, and the whole batch judges the finalists.
const (
	screeningStates = 256
	finalists       = 32
)

// growth multiplies the number of prototypes moved at once after a success.
const growth = 1.8

// A move puts the prototype of each of rules at the matching one of states.
type move struct {
	rules  []int
	states [][]float64
	gain   float64 // in coverage
}

// searchPrototypes moves little-used prototypes to states that are far from the
// rest, if that improves the coverage within the KL limit. It reports whether it did.
func searchPrototypes(m Mixture, o papi.Objective, schedule *Schedule, proposals int, rng *rand.Rand) (Mixture, bool) {
	count := float64(len(m.Prototypes))
	shares, _ := m.averageShares(o.States)
	nearness := make([]float64, len(o.States))
	for i, state := range o.States {
		for _, prototype := range m.Prototypes {
			nearness[i] -= math.Sqrt(m.distance(state, prototype))
		}
	}
	rules, states := newRanking(shares, rng), newRanking(nearness, rng)
	order := rng.Perm(len(o.States))
	screen, whole := newJudge(m, o.Rows(order[:min(len(order), screeningStates)])), newJudge(m, o.Rows(order))

	for schedule.Moves = min(count, cmp.Or(schedule.Moves, count)); schedule.Moves >= 1; schedule.Moves /= 2 {
		size := min(int(math.Ceil(schedule.Moves)), len(o.States))
		moves := make([]move, proposals)
		for i := range moves {
			moves[i] = move{rules: rules.draw(size), states: rollout.Pick(o.States, states.draw(size))}
		}
		moves = screen.best(moves, finalists)
		if moves = whole.best(moves, 1); len(moves) > 0 {
			schedule.Moves = min(count, growth*schedule.Moves)
			return moves[0].apply(m), true
		}
	}
	schedule.Moves = 1
	return m, false
}

func (v move) apply(m Mixture) Mixture {
	m = m.clone()
	for i, k := range v.rules {
		m.Prototypes[k] = v.states[i]
	}
	return m
}

// ascending returns the indices of values, that of the least first.
func ascending(values []float64) []int {
	order := make([]int, len(values))
	floats.ArgsortStable(slices.Clone(values), order)
	return order
}

// A ranking draws indices with probability proportional to 1/rank, the index of
// the least value ranking first.
type ranking struct {
	weights []float64
	sampler sampleuv.Weighted
}

func newRanking(values []float64, rng *rand.Rand) ranking {
	weights := make([]float64, len(values))
	for rank, i := range ascending(values) {
		weights[i] = 1 / float64(rank+1)
	}
	return ranking{weights, sampleuv.NewWeighted(weights, rng)}
}

// draw returns n different indices, and puts them back for the next draw.
func (r ranking) draw(n int) []int {
	drawn := make([]int, n)
	for i := range drawn {
		drawn[i], _ = r.sampler.Take()
	}
	for _, index := range drawn {
		r.sampler.Reweight(index, r.weights[index])
	}
	return drawn
}

// A judge scores moves of the old policy's prototypes on a set of states.
type judge struct {
	mixture  Mixture
	states   [][]float64
	old      blend
	whitened *mat.Dense // the actions, a row for each rule, in standard deviations of the noise
	means    *mat.Dense // the old means, likewise
	coverage float64    // summed over the states
	budget   float64    // the KL limit, likewise
}

func newJudge(m Mixture, o papi.Objective) *judge {
	j := &judge{mixture: m, states: o.States, budget: o.Limits.KL * float64(len(o.States))}
	j.old = newBlend(m.similarities(o.States), m.Weights, m.actionColumns())
	j.whitened, j.means = mat.DenseCopyOf(j.old.actions.T()), mat.DenseCopyOf(j.old.means)
	for k := range m.Actions {
		o.Old.Cov.Whiten(j.whitened.RawRowView(k))
	}
	for i := range o.States {
		o.Old.Cov.Whiten(j.means.RawRowView(i))
		j.coverage += coverage(j.old.phi.RawRowView(i))
	}
	return j
}

// coverage is a state's greatest similarity less the mean of its three greatest.
// It is high when the state is like one prototype and no other.
func coverage(phi []float64) float64 {
	var first, second, third float64
	for _, value := range phi {
		switch {
		case value <= third:
		case value <= second:
			third = value
		case value <= first:
			second, third = value, second
		default:
			first, second, third = value, first, second
		}
	}
	return first - (first+second+third)/3
}

// best returns at most n of the moves that keep the KL limit and improve the
// coverage, the greatest gain first.
func (j *judge) best(moves []move, n int) []move {
	var good []move
	for _, v := range moves {
		if v.gain = j.gain(v); v.gain > 0 {
			good = append(good, v)
		}
	}
	slices.SortStableFunc(good, func(a, b move) int { return cmp.Compare(b.gain, a.gain) })
	return good[:min(n, len(good))]
}

// gain returns how much a move raises the average coverage, or -Inf if it
// breaks the KL limit, which for most moves shows after a few states.
func (j *judge) gain(v move) float64 {
	phi, shift := make([]float64, len(j.mixture.Weights)), make([]float64, j.means.RawMatrix().Cols)
	var cost, covered float64
	for i, state := range j.states {
		copy(phi, j.old.phi.RawRowView(i))
		clear(shift)
		total, mean := j.old.totals[i], j.means.RawRowView(i)
		for n, k := range v.rules {
			similarity := j.mixture.Similarity(state, v.states[n])
			change := j.mixture.Weights[k] * (similarity - phi[k])
			phi[k], total = similarity, total+change
			for a, action := range j.whitened.RawRowView(k) {
				shift[a] += change * (action - mean[a])
			}
		}
		if cost += 0.5 * floats.Dot(shift, shift) / (total * total); cost >= j.budget {
			return math.Inf(-1)
		}
		covered += coverage(phi)
	}
	return (covered - j.coverage) / float64(len(j.states))
}
