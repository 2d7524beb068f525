package experts_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"

	"github.com/brink-rl/brink/pkg/policy/experts"
	"github.com/brink-rl/brink/pkg/policy/gaussian"
	"github.com/brink-rl/brink/pkg/policy/internal/testkit"
	"github.com/brink-rl/brink/pkg/policy/papi"
)

func thermostat() experts.Mixture {
	return experts.Mixture{
		Metric:     []float64{0.1},
		Prototypes: [][]float64{{25}, {15}, {20}},
		Weights:    []float64{3, 9, 0},
		Actions:    [][]float64{{-1}, {2}, {7}},
	}
}

func Example() {
	m := thermostat()
	for _, rule := range m.Rules([][]float64{{15}, {25}}) {
		fmt.Printf("%2.0f%% %s\n", 100*rule.Share, rule.Text([]string{"celsius"}, []string{"heat"}))
	}
	fmt.Printf("at 15: %.2f; far away: %.2f\n", m.Mean([]float64{15}), m.Mean([]float64{500}))
	// Output:
	// 45% IF the state is like (celsius=15) DO heat=2
	// 37% IF the state is like (celsius=25) DO heat=-1
	// 17% OTHERWISE DO heat=0
	// at 15: [1.80]; far away: [0.00]
}

func TestCheck(t *testing.T) {
	for name, damage := range map[string]func(*experts.Mixture){
		"no rules":          func(m *experts.Mixture) { *m = experts.Mixture{} },
		"a negative weight": func(m *experts.Mixture) { m.Weights[1] = -1 },
		"a long prototype":  func(m *experts.Mixture) { m.Prototypes[1] = []float64{1, 2} },
		"a NaN action":      func(m *experts.Mixture) { m.Actions[2][0] = math.NaN() },
	} {
		m := thermostat()
		if damage(&m); m.Check() == nil {
			t.Errorf("a mixture with %s was accepted", name)
		}
	}
}

func at(p experts.Policy, state []float64) gaussian.Normal {
	return gaussian.Normal{Mean: p.Mean(state), Cov: p.Cov}
}

func TestTraining(t *testing.T) {
	for _, prune := range []bool{false, true} {
		t.Run(fmt.Sprint("prune=", prune), func(t *testing.T) {
			const steps, rules, updates = 400, 8, 40
			rng := rand.New(rand.NewPCG(1, 2))
			cov, _ := gaussian.Diagonal([]float64{1, 1})
			q := experts.Policy{Cov: cov}
			floor, schedule, options := papi.Floor{Level: cov.Entropy(), Step: 0.02}, experts.Schedule{}, experts.Defaults()
			options.KL, options.Epochs, options.CovRate, options.Proposals, options.Prune = 0.03, 8, 0.01, 100, prune
			var observed [][]float64
			var rewards []float64
			searches := 0
			for update := range updates {
				batch, reward := testkit.Bandit(rng, steps, func(s []float64) ([]float64, float64) {
					a := []float64{rng.NormFloat64(), rng.NormFloat64()}
					if update > 0 {
						at(q, s).Sample(a, rng)
					}
					return a, -math.Hypot(a[0]-2*math.Tanh(s[0]), a[1]+1)
				})
				if update == 0 {
					q.Mixture, _ = experts.Start(batch, []float64{0.5, 0.5}, rules, rng)
					if !slices.Equal(q.Prototypes[0], batch.States[0]) || floats.Norm(q.Mean(batch.States[1]), 1) != 0 {
						t.Fatalf("the first mixture is %+v", q.Mixture)
					}
				}
				p, report, err := q.Update(batch, &floor, &schedule, options, rng)
				if err != nil {
					t.Fatal(err)
				}
				kl := 0.0
				for _, state := range batch.States {
					kl += at(p, state).KL(at(q, state)) / steps
				}
				testkit.CheckLimits(t, report.Limits, [2]float64{kl, p.Cov.Entropy()}, [2]float64{report.KL, report.Entropy})
				observed = append(observed, batch.States...)
				checkInterpretable(t, p, observed)
				if !slices.EqualFunc(p.Prototypes, q.Prototypes, slices.Equal) {
					searches++
					if update%2 == 0 || !prune && !slices.Equal(p.Weights, q.Weights) {
						t.Fatalf("update %d moved prototypes out of turn, or weights with them", update)
					}
				}
				q, rewards = p, append(rewards, reward)
			}
			if used := len(q.Rules(observed)) - 1; rewards[updates-1] < 0.6*rewards[0] || searches < 3 || used < rules-1 {
				t.Errorf("the reward went from %v to %v, with %d moves of prototypes and %d rules in use", rewards[0], rewards[updates-1], searches, used)
			}
		})
	}
}

func checkInterpretable(t *testing.T, p experts.Policy, observed [][]float64) {
	t.Helper()
	shares := make([]float64, len(p.Prototypes))
	for _, prototype := range p.Prototypes {
		if !slices.ContainsFunc(observed, func(state []float64) bool { return slices.Equal(state, prototype) }) {
			t.Fatalf("the prototype %v was never observed", prototype)
		}
		if rest := p.Memberships(shares, prototype); math.Abs(rest+floats.Sum(shares)-1) > 1e-12 || floats.Min(shares) < 0 {
			t.Fatalf("the shares are %v and %v", shares, rest)
		}
	}
	if action := p.Mean([]float64{100, -100}); floats.Norm(action, 1) > 1e-12 {
		t.Fatalf("a distant state gives %v", action)
	}
	if p.Cov.Factor().At(1, 0) != 0 {
		t.Fatal("the noise is no longer diagonal")
	}
}
