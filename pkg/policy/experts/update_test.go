package experts

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"

	"github.com/brink-rl/brink/pkg/policy/gaussian"
	"github.com/brink-rl/brink/pkg/policy/internal/testkit"
	"github.com/brink-rl/brink/pkg/policy/papi"
	"github.com/brink-rl/brink/pkg/policy/project"
	"github.com/brink-rl/brink/pkg/policy/rollout"
)

func randomProblem(rng *rand.Rand, steps int) (Mixture, papi.Objective) {
	m := Mixture{Metric: []float64{0.7, 0.3}, Prototypes: testkit.Normals(rng, 5, 2), Actions: testkit.Normals(rng, 5, 2)}
	for range m.Prototypes {
		m.Weights = append(m.Weights, math.Exp(rng.NormFloat64()))
	}
	cov, _ := gaussian.Diagonal([]float64{0.5, 0.8})
	batch := rollout.Batch{States: testkit.Normals(rng, steps, 2), Actions: testkit.Normals(rng, steps, 2), Advantages: testkit.Normals(rng, 1, steps)[0]}
	old := project.Gaussian{Means: m.means(batch.States), Cov: cov}
	return m, papi.Objective{Batch: batch, Old: old, Limits: project.Limits{KL: 0.015, Entropy: cov.Entropy() - 0.01}}
}

func TestWeightProjectionKeepsTheLimit(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	powers := map[float64]int{}
	for range 1000 {
		m, o := randomProblem(rng, 10)
		weights, spread := slices.Clone(m.Weights), 3*rng.Float64()
		for k := range weights {
			weights[k] *= math.Exp(spread * rng.NormFloat64())
		}
		step := projectWeights(m.similarities(o.States), weights, m.Weights, m.actionColumns(), o.Old, o.Limits.KL)
		powers[step.bound.power]++
		m.Weights = weights
		feasible := o.Old.MeanKL(m.means(o.States)) <= o.Limits.KL
		m.Weights = step.weights
		if kl := o.Old.MeanKL(m.means(o.States)); !(kl <= o.Limits.KL+1e-9 && step.eta > 0 && step.eta <= 1) || feasible != (step.eta == 1) {
			t.Fatalf("eta %v gives KL %v; the proposal was feasible: %v", step.eta, kl, feasible)
		}
	}
	if min(powers[0], powers[1], powers[2]) < 20 {
		t.Errorf("no bound, the linear and the square were used %v times", powers)
	}
}

func TestGradientThroughBothProjections(t *testing.T) {
	rng := rand.New(rand.NewPCG(2, 2))
	powers := map[float64]bool{}
	for trial := range 120 {
		m, o := randomProblem(rng, 6)
		phi, a := m.similarities(o.States), newAscent(m, o.Old.Cov, trial%4 == 0)
		distance := math.Pow(10, -2+2.5*rng.Float64())
		testkit.Jitter(rng, a.signed, 2*distance)
		testkit.Jitter(rng, a.actions.RawMatrix().Data, distance)
		a.factor.Parameters[0] += 0.1 * rng.NormFloat64()
		g, err := a.gradient(o, phi, 0.01)
		if err != nil {
			t.Fatal(err)
		}
		value := func() float64 {
			g, _ := a.gradient(o, phi, 0.01)
			return g.value
		}
		testkit.CheckGradient(t, "weights", g.signed, a.signed, value)
		testkit.CheckGradient(t, "actions", g.actions, a.actions.RawMatrix().Data, value)
		testkit.CheckGradient(t, "first deviation", g.factor, a.factor.Parameters[:1], value)
		testkit.CheckGradient(t, "second deviation", g.factor[3:], a.factor.Parameters[3:], value)
		p, _ := a.propose(o, phi)
		powers[p.step.bound.power] = true
	}
	if len(powers) != 3 {
		t.Errorf("only the bounds of powers %v were tried", powers)
	}
}

func TestAnUnusedRuleHasTheSlopeFromAbove(t *testing.T) {
	m, o := randomProblem(rand.New(rand.NewPCG(3, 3)), 20)
	m.Weights[2] = 0
	o.Old.Means = m.means(o.States)
	phi, a := m.similarities(o.States), newAscent(m, o.Old.Cov, false)
	atZero, _ := a.gradient(o, phi, 0)
	a.signed[2] = 1e-7
	above, _ := a.gradient(o, phi, 0)
	if want := (above.value - atZero.value) / 1e-7; math.Abs(want) < 1e-3 || math.Abs(atZero.signed[2]-want) > 1e-6 {
		t.Errorf("the slope at zero is %v, want %v", atZero.signed[2], want)
	}
}

func naiveCoverage(m Mixture, states [][]float64) (mean float64) {
	for i := range states {
		phi := m.similarities(states[i : i+1]).RawRowView(0)
		slices.Sort(phi)
		mean += (floats.Max(phi) - floats.Sum(phi[len(phi)-3:])/3) / float64(len(states))
	}
	return mean
}

func TestJudgeMatchesRecomputingTheMixture(t *testing.T) {
	rng := rand.New(rand.NewPCG(4, 4))
	feasible := 0
	for range 300 {
		m, o := randomProblem(rng, 30)
		o.Limits.KL = 0.1
		size := 1 + rng.IntN(3)
		v := move{rules: rng.Perm(5)[:size], states: o.States[:size]}
		moved, want := v.apply(m), math.Inf(-1)
		if o.Old.MeanKL(moved.means(o.States)) < o.Limits.KL {
			feasible++
			want = naiveCoverage(moved, o.States) - naiveCoverage(m, o.States)
		}
		if got := newJudge(m, o).gain(v); got != want && !(math.Abs(got-want) < 1e-12) {
			t.Fatalf("the gain is %v, want %v", got, want)
		}
	}
	if feasible < 30 || feasible > 270 {
		t.Errorf("%d of 300 moves were feasible", feasible)
	}
}

func TestSearchAdaptsHowManyPrototypesMove(t *testing.T) {
	rng := rand.New(rand.NewPCG(5, 5))
	m, o := randomProblem(rng, 600)
	m.Prototypes = slices.Repeat(m.Prototypes[:1], 5) // no state is like just one
	o.Old.Means = m.means(o.States)
	for _, c := range []struct{ limit, before, after float64 }{{1e-12, 0, 1}, {100, 0, 5}, {100, 2, 3.6}} {
		o.Limits.KL = c.limit
		schedule := Schedule{Moves: c.before}
		moved, changed := searchPrototypes(m, o, &schedule, 50, rng)
		better := naiveCoverage(moved, o.States) > naiveCoverage(m, o.States)
		if changed != (c.limit > 1) || better != changed || schedule.Moves != c.after {
			t.Errorf("%+v: changed %v, better %v, and %v will move next", c, changed, better, schedule.Moves)
		}
	}
}

func TestRankingDrawsInProportionToInverseRank(t *testing.T) {
	r := newRanking([]float64{0.5, 0.1, 0.9}, rand.New(rand.NewPCG(6, 6)))
	counts := make([]float64, 3)
	for range 22_000 {
		counts[r.draw(1)[0]]++
	}
	if !floats.EqualApprox(counts, []float64{6000, 12_000, 4000}, 0.05) {
		t.Errorf("the counts are %v", counts)
	}
	if all := slices.Sorted(slices.Values(r.draw(3))); !slices.Equal(all, []int{0, 1, 2}) {
		t.Errorf("drew %v", all)
	}
}

func TestPruneRefillsTheLightestRuleWithTheBestStep(t *testing.T) {
	m, o := randomProblem(rand.New(rand.NewPCG(7, 7)), 200)
	m.Weights = []float64{3, 3, 0.01, 3, 3}
	o.Old.Means = m.means(o.States)
	pruned, changed := prune(m, o)
	best := floats.MaxIdx(o.Advantages)
	if !changed || !slices.Equal(pruned.Prototypes[2], o.States[best]) || !slices.Equal(pruned.Actions[2], o.Actions[best]) || m.Weights[2] != 0.01 {
		t.Fatalf("%+v became %+v", m, pruned)
	}
	if share := o.Old.MeanKL(pruned.means(o.States)) / o.Limits.KL; share >= 0.66 || share < 0.65 {
		t.Errorf("the weights %v use %v of the limit", pruned.Weights, share)
	}
}
