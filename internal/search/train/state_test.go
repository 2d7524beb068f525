package train

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/brink-rl/brink/internal/search/environment"
	"github.com/brink-rl/brink/pkg/policy/rollout"
	"github.com/brink-rl/brink/pkg/policy/trained"
)

// drift collects episodes of a point in three dimensions that one force pulls towards the origin.
func drift(policy *trained.Policy, count, steps int, rng *rand.Rand) []rollout.Episode {
	episodes := make([]rollout.Episode, count)
	for i := range episodes {
		e, state := &episodes[i], []float64{rng.NormFloat64(), rng.NormFloat64(), rng.NormFloat64()}
		e.States = [][]float64{state}
		for t := range steps {
			choice, action := policy.Draw(state, t, rng)
			state = []float64{0.99*state[0] + 0.1*action[0], math.Sin(state[0] + state[2]), 0.9*state[2] + 0.4*rng.NormFloat64()}
			e.States, e.Actions, e.Rewards = append(e.States, state), append(e.Actions, choice), append(e.Rewards, -math.Abs(state[0]))
		}
	}
	return episodes
}

func start(tb testing.TB, method string, action trained.Action, rng *rand.Rand) *state {
	tb.Helper()
	env := &environment.Copies{Environment: trained.Environment{Observation: trained.Observation{Size: 3}, Action: action}, MaxSteps: 200}
	settings := Defaults()
	settings.Method = method
	settings, err := settings.resolve(env)
	if err != nil {
		tb.Fatal(err)
	}
	s, err := newState(settings, env.Environment, rng)
	if err != nil {
		tb.Fatal(err)
	}
	return s
}

var force = trained.Action{Type: trained.Box, Low: []*float64{nil}, High: []*float64{nil}}

// With one observation and no reward there is nothing to scale by, and nothing to learn.
func TestAnEnvironmentWithNoSignalLeavesThePolicyValid(t *testing.T) {
	for _, method := range []string{MOTO, PAPI, Experts} {
		for _, action := range []trained.Action{force, {Type: trained.Discrete, N: 1}, {Type: trained.Discrete, N: 2}} {
			rng := rand.New(rand.NewPCG(1, 1))
			s := start(t, method, action, rng)
			for ; s.Iterations < 2; s.Iterations++ {
				episodes := drift(&s.Policy, 50, 1, rng)
				for _, e := range episodes {
					clear(e.Rewards)
					e.States[0], e.States[1] = []float64{7, 0, 0}, []float64{7, 0, 0}
				}
				if report, err := s.improve(episodes, rng); err != nil || !(report.KL <= report.Limits.KL+1e-9) {
					t.Fatalf("%s on %+v: %+v, %v", method, action, report, err)
				}
			}
			if err := s.check(); err != nil {
				t.Errorf("%s on %+v: %v", method, action, err)
			}
		}
	}
}

// BenchmarkIteration times acting and updating on 3,200 steps, with the defaults.
func BenchmarkIteration(b *testing.B) {
	for _, method := range []string{PAPI, Experts} {
		b.Run(method, func(b *testing.B) {
			rng := rand.New(rand.NewPCG(1, 1))
			for s := start(b, method, force, rng); b.Loop(); s.Iterations++ {
				if _, err := s.improve(drift(&s.Policy, 16, 200, rng), rng); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
