package bounds_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/brink-rl/brink/pkg/policy/bounds"
	"github.com/brink-rl/brink/pkg/policy/internal/testkit"
	"github.com/brink-rl/brink/pkg/policy/more"
)

func Example() {
	// One state: carry on for a reward of 1, or end the episode.
	m := bounds.MDP{
		Next:     [][][]bounds.Outcome{{{{State: 0, Probability: 1}}, nil}},
		Reward:   [][]float64{{1, 0}},
		Start:    []float64{1},
		Discount: 0.5,
	}
	old, _ := bounds.Evaluate(m, bounds.Policy{{0.5, 0.5}})
	step, _ := old.SafeStep(old.Greedy(), bounds.USPI)
	next, _ := bounds.Evaluate(m, step.Policy)
	fmt.Printf("share %.3f guarantees %.3f and gains %.3f\n", step.Alpha, step.Gain, next.Return-old.Return)
	// Output: share 0.667 guarantees 0.296 and gains 0.762
}

// randomMDP has rewards in [0, 1] and three outcomes for each action, which
// keep the given share of the probability.
func randomMDP(rng *rand.Rand, states, actions int, discount, keep float64) bounds.MDP {
	m := bounds.MDP{Start: testkit.Distributions(rng, 1, states)[0], Discount: discount, Reward: testkit.Distributions(rng, states, actions)}
	for range states {
		next := make([][]bounds.Outcome, actions)
		for a, shares := range testkit.Distributions(rng, actions, 3) {
			kept := keep + (1-keep)*rng.Float64()
			for _, share := range shares {
				next[a] = append(next[a], bounds.Outcome{State: rng.IntN(states), Probability: kept * share})
			}
		}
		m.Next = append(m.Next, next)
	}
	return m
}

func evaluate(t testing.TB, m bounds.MDP, p bounds.Policy) *bounds.Evaluation {
	e, err := bounds.Evaluate(m, p)
	testkit.OK(t, err)
	return e
}

func mix(alpha float64, p, q bounds.Policy) (mixed bounds.Policy) {
	for s := range p {
		row := floats.ScaleTo(make([]float64, len(p[s])), alpha, p[s])
		mixed = append(mixed, floats.AddScaledTo(row, row, 1-alpha, q[s]))
	}
	return mixed
}

// eachMDP tries small and larger MDPs, with and without episodes that end.
func eachMDP(try func(rng *rand.Rand, m bounds.MDP, q bounds.Policy)) {
	rng := testkit.Rand(1)
	for trial := range 200 {
		states := []int{1, 2, 5, 12, 70}[trial%5]
		m := randomMDP(rng, states, 3, []float64{0, 0.3, 0.9, 0.99}[trial%4], []float64{1, 1, 0.5}[trial%3])
		try(rng, m, testkit.Distributions(rng, states, 3))
	}
}

// dense returns the state-to-state matrix P and the inverse of I - discount*P.
func dense(t *testing.T, m bounds.MDP, p bounds.Policy) (chain, visits *mat.Dense) {
	n := len(p)
	chain, visits = mat.NewDense(n, n, nil), new(mat.Dense)
	for s := range n {
		for a, outcomes := range m.Next[s] {
			for _, o := range outcomes {
				chain.Set(s, o.State, chain.At(s, o.State)+p[s][a]*o.Probability)
			}
		}
	}
	visits.Scale(-m.Discount, chain)
	visits.Add(visits, mat.NewDiagDense(n, slices.Repeat([]float64{1}, n)))
	testkit.OK(t, visits.Inverse(visits))
	return chain, visits
}

func TestIdentities(t *testing.T) {
	eachMDP(func(rng *rand.Rand, m bounds.MDP, q bounds.Policy) {
		n := len(q)
		p := testkit.Distributions(rng, n, 3)
		old, next := evaluate(t, m, q), evaluate(t, m, p)
		chainQ, visitsQ := dense(t, m, q)
		chainP, visitsP := dense(t, m, p)
		for s := range n {
			testkit.Equal(t, "Bellman equation", 1e-9, floats.Dot(q[s], old.Q[s]), old.Value[s])
			testkit.Equal(t, "occupancy", 1e-9, old.Occupancy[s], floats.Dot(m.Start, mat.Col(nil, s, visitsQ)))
		}

		var shift, product mat.Dense
		shift.Sub(chainP, chainQ)
		product.Product(visitsQ, &shift, visitsP)
		for s := range n {
			testkit.Equal(t, "occupancy shift", 1e-9, next.Occupancy[s]-old.Occupancy[s], m.Discount*floats.Dot(m.Start, mat.Col(nil, s, &product)))
		}

		d, err := old.Difference(p)
		testkit.OK(t, err)
		testkit.Near(t, "values", 1e-9, d.Value, floats.SubTo(make([]float64, n), next.Value, old.Value)...)
		testkit.Equal(t, "return", 1e-9, d.Surrogate+d.Remainder, next.Return-old.Return)
	})
}

func TestEveryBoundHoldsAndTheyAreOrdered(t *testing.T) {
	eachMDP(func(rng *rand.Rand, m bounds.MDP, q bounds.Policy) {
		old, alpha := evaluate(t, m, q), math.Pow(rng.Float64(), 3)
		for _, target := range []bounds.Policy{old.Greedy(), testkit.Distributions(rng, len(q), 3)} {
			p := mix(alpha, target, q)
			c, err := old.Compare(p)
			testkit.OK(t, err)
			next := evaluate(t, m, p)
			gain := next.Return - old.Return
			for name, bound := range map[string]float64{"CPI": c.CPI, "USPI": c.USPI, "TRPO": c.TRPO, "CPO": c.CPO, "CPOKL": c.CPOKL, "Dynamics": c.Dynamics} {
				testkit.AtMost(t, name+" on occupancy", floats.Distance(next.Occupancy, old.Occupancy, 1), bound)
				testkit.AtMost(t, name+" on the remainder", math.Abs(gain-c.Surrogate), bound*c.Span/2)
				testkit.AtMost(t, name+"'s guarantee", c.Guarantee(bound), gain)
			}
			testkit.AtMost(t, "Dynamics", c.Dynamics, c.CPO)
			testkit.AtMost(t, "CPO", c.CPO, min(c.USPI, c.CPOKL))
			testkit.AtMost(t, "USPI", c.USPI, min(c.TRPO, c.CPI))
			testkit.AtMost(t, "CPI", c.CPI, 2*m.Discount/(1-m.Discount)/(1-m.Discount)*alpha)
		}
	})
}

func TestSafeStepGainsWhatItPromises(t *testing.T) {
	eachMDP(func(rng *rand.Rand, m bounds.MDP, q bounds.Policy) {
		old := evaluate(t, m, q)
		promise := func(target bounds.Policy, rule bounds.Rule) float64 {
			step, err := old.SafeStep(target, rule)
			testkit.OK(t, err)
			testkit.AtMost(t, "promise", step.Gain, evaluate(t, m, step.Policy).Return-old.Return)
			testkit.AtMost(t, "promised loss", -step.Gain, 0)
			return step.Gain
		}
		c, err := old.Compare(old.Greedy())
		testkit.OK(t, err)
		rest := 1 - m.Discount
		testkit.AtMost(t, "CPI's least gain", rest*rest*rest*c.Surrogate*c.Surrogate/8, promise(old.Greedy(), bounds.CPI))
		testkit.AtMost(t, "CPI's promise", promise(old.Greedy(), bounds.CPI), promise(old.Greedy(), bounds.USPI))
		promise(testkit.Distributions(rng, len(q), 3), bounds.USPI)
	})
}

func TestDiscreteMOREWithNoFloorLowersNoValue(t *testing.T) {
	eachMDP(func(rng *rand.Rand, m bounds.MDP, q bounds.Policy) {
		old := evaluate(t, m, q)
		solution, err := more.Discrete(q, old.Q, old.Occupancy, 0.01+rng.Float64(), 0)
		testkit.OK(t, err)
		for s, value := range evaluate(t, m, solution.Policy).Value {
			testkit.AtMost(t, "the old value", old.Value[s], value)
		}
	})
}

func TestFiniteHorizon(t *testing.T) {
	certified := 0
	eachMDP(func(rng *rand.Rand, m bounds.MDP, _ bounds.Policy) {
		var p, q []bounds.Policy
		for range 1 + rng.IntN(6) {
			old := testkit.Distributions(rng, len(m.Start), 3)
			p, q = append(p, mix(0.1, testkit.Distributions(rng, len(old), 3), old)), append(q, old)
		}
		// The twin runs forwards, where FiniteHorizon's values run backwards.
		total := func(policies []bounds.Policy) (sum float64) {
			states := mat.NewVecDense(len(m.Start), slices.Clone(m.Start))
			for _, policy := range policies {
				for s := range policy {
					sum += states.AtVec(s) * floats.Dot(policy[s], m.Reward[s])
				}
				chain, _ := dense(t, m, policy)
				states.MulVec(chain.T(), states)
			}
			return sum
		}
		bound, err := bounds.FiniteHorizon(m, p, q)
		testkit.OK(t, err)
		testkit.Equal(t, "return", 1e-9, bound.Return, total(q))
		testkit.AtMost(t, "guarantee", bound.Guarantee, total(p)-bound.Return)
		if bound.Guarantee > 0 {
			certified++
		}
	})
	if certified < 10 {
		t.Errorf("only %d gains were certified", certified)
	}
}

func TestRejectsBadInput(t *testing.T) {
	for name, spoil := range map[string]func(*bounds.MDP, bounds.Policy){
		"discount": func(m *bounds.MDP, _ bounds.Policy) { m.Discount = 1 },
		"start":    func(m *bounds.MDP, _ bounds.Policy) { m.Start[0]++ },
		"reward":   func(m *bounds.MDP, _ bounds.Policy) { m.Reward[1][1] = math.NaN() },
		"state":    func(m *bounds.MDP, _ bounds.Policy) { m.Next[0][0][0].State = 4 },
		"outcomes": func(m *bounds.MDP, _ bounds.Policy) { m.Next[0][0][0].Probability++ },
		"policy":   func(_ *bounds.MDP, p bounds.Policy) { p[2] = []float64{2, -1} },
	} {
		m, p := randomMDP(testkit.Rand(1), 4, 2, 0.9, 1), testkit.Distributions(testkit.Rand(2), 4, 2)
		spoil(&m, p)
		if _, err := bounds.Evaluate(m, p); err == nil {
			t.Errorf("a bad %s was accepted", name)
		}
	}
}

func BenchmarkSafeStep(b *testing.B) {
	rng := testkit.Rand(1)
	m, q := randomMDP(rng, 3000, 25, 0.99, 1), testkit.Distributions(rng, 3000, 25)
	for b.Loop() {
		old := evaluate(b, m, q)
		_, err := old.SafeStep(old.Greedy(), bounds.USPI)
		testkit.OK(b, err)
	}
}
