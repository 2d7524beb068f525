package compare

import (
	"maps"
	"math"
	"slices"
	"sort"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/integrate/quad"
	"gonum.org/v1/gonum/stat/combin"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/brink-rl/brink/pkg/api"
)

const (
	// alpha bounds the chance that two equal agents ever get a verdict.
	alpha = 0.05
	// widest is the logarithm of api.WidestRatio.
	widest = 3 * math.Ln10
	// leastAssumed is the hazard ratio to plan for where the observed one is closer to 1.
	leastAssumed = 1.25
)

// prior weighs the logarithms of the hazard ratio that are set against 0.
var prior = distuv.Normal{Sigma: 1.25}

// A test asks at each step with a failure whose failure it was, given who was still at risk.
//
// Its evidence is the likelihood of those answers, averaged over the prior, against their likelihood
// for equal agents. That is a sequential log-rank test: for equal agents it ever reaches 1/alpha with a chance of about alpha at most.
type test struct {
	steps []failureStep
	// mode is the likeliest logarithm of the ratio under the prior, and logMean the logarithm of the averaged likelihood.
	mode, logMean float64
}

// A failureStep has, for each number of its failures that the candidate could have had, the
// logarithm of the ways to choose them. Those numbers count from the least that is possible.
type failureStep struct {
	logWays  []float64
	observed int
}

func newTest(baseline, candidate *lifeTable) *test {
	t, all := &test{}, maps.Clone(baseline.failures)
	for step, count := range candidate.failures {
		all[step] += count
	}
	for _, step := range slices.Sorted(maps.Keys(all)) {
		failed, old, next := all[step], baseline.atRisk(step), candidate.atRisk(step)
		least := max(failed-old, 0)
		s := failureStep{observed: candidate.failures[step] - least}
		for k := least; k <= min(failed, next); k++ {
			s.logWays = append(s.logWays, combin.LogGeneralizedBinomial(float64(next), float64(k))+combin.LogGeneralizedBinomial(float64(old), float64(failed-k)))
		}
		if len(s.logWays) > 1 {
			t.steps = append(t.steps, s)
		}
	}
	t.integrate()
	return t
}

// logLikelihood is concave in the logarithm of the ratio.
func (t *test) logLikelihood(logRatio float64) (sum float64) {
	var terms []float64
	for _, s := range t.steps {
		terms = terms[:0]
		for k, logWays := range s.logWays {
			terms = append(terms, logWays+float64(k)*logRatio)
		}
		sum += terms[s.observed] - floats.LogSumExp(terms)
	}
	return sum
}

func (t *test) integrate() {
	const reach, negligible, points = 8 * widest, 20, 24
	posterior := func(x float64) float64 { return t.logLikelihood(x) + prior.LogProb(x) }
	t.mode = peakOf(posterior)
	top := posterior(t.mode)
	matters := func(x float64) bool { return posterior(x) > top-negligible }
	relative := func(x float64) float64 { return math.Exp(posterior(x) - top) }
	t.logMean = top + math.Log(quad.Fixed(relative, edge(t.mode, -reach, matters), edge(t.mode, reach, matters), points, nil, 0))
}

// edge returns the point between two at which a condition that holds at the first ends, or else the second.
func edge(from, to float64, holds func(float64) bool) float64 {
	const parts = 1 << 18
	at := func(i int) float64 { return from + (to-from)*float64(i)/parts }
	return at(sort.Search(parts, func(i int) bool { return !holds(at(i)) }))
}

func peakOf(concave func(float64) float64) float64 {
	const small = 1e-4
	return edge(-widest, widest, func(x float64) bool { return concave(x+small) > concave(x-small) })
}

// allows reports whether a logarithm of the ratio lies in the interval.
func (t *test) allows(logRatio float64) bool {
	return t.logMean-t.logLikelihood(logRatio) < math.Log(1/alpha)
}

func (t *test) verdict() api.Safety {
	switch {
	case t.allows(0):
		return api.Undecided
	case t.mode < 0:
		return api.Safer
	}
	return api.Worse
}

func (t *test) ratio() *api.Interval {
	if len(t.steps) == 0 {
		return nil
	}
	ratio := &api.Interval{Value: math.Exp(t.mode), Low: 1.0 / api.WidestRatio, High: api.WidestRatio}
	if !t.allows(-widest) {
		ratio.Low = math.Exp(edge(t.mode, -widest, t.allows))
	}
	if !t.allows(widest) {
		ratio.High = math.Exp(edge(t.mode, widest, t.allows))
	}
	return ratio
}

// needed grows both logs until the expected evidence is enough. It takes the likelihood to be normal.
func (t *test) needed(baseline, candidate api.Outcomes) *api.Needed {
	const most, small = 1 << 30, 0.05
	logRatio := math.Copysign(max(math.Abs(t.mode), math.Log(leastAssumed)), t.mode)
	old, next := float64(baseline.Episodes), float64(candidate.Episodes)
	balance := func(more float64) float64 { return (old + more) * (next + more) / (old + next + 2*more) }
	// Before any failure, the information is taken to be that of half a one.
	curvature := (2*t.logLikelihood(t.mode) - t.logLikelihood(t.mode-small) - t.logLikelihood(t.mode+small)) / (small * small)
	perEpisode := max(curvature/balance(0), 0.5/(old+next))
	more := sort.Search(most, func(more int) bool {
		information := perEpisode * balance(float64(more))
		gain := information * prior.Variance()
		return logRatio*logRatio*information*gain/(1+gain)-math.Log1p(gain) >= 2*math.Log(1/alpha)
	})
	return &api.Needed{Episodes: max(more, 1), AssumedRatio: math.Exp(logRatio)}
}
