package moto_test

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"

	"github.com/brink-rl/brink/pkg/policy/gaussian"
	"github.com/brink-rl/brink/pkg/policy/internal/testkit"
	"github.com/brink-rl/brink/pkg/policy/internal/white"
	"github.com/brink-rl/brink/pkg/policy/more"
	"github.com/brink-rl/brink/pkg/policy/moto"
	"github.com/brink-rl/brink/pkg/policy/rollout"
)

func Example() {
	policy, _ := moto.New(horizon, 2, 1, 1)
	fmt.Printf("at first %.2f, at best %.3f\n", exactReturn(policy), riccati())
	rng := testkit.Rand(1)
	for range 60 {
		policy, _, _ = moto.Update(policy, collect(policy, 100, rng), moto.Defaults())
	}
	fmt.Printf("trained %.0f\n", exactReturn(policy))
	// Output:
	// at first -31.50, at best -14.915
	// trained -15
}

// train runs 60 updates, and checks the limits at every step of each.
func train(t *testing.T, seed, rollouts int, options moto.Options) float64 {
	rng := testkit.Rand(seed)
	policy, err := moto.New(horizon, 2, 1, 1)
	testkit.OK(t, err)
	for range 60 {
		batch := collect(policy, rollouts, rng)
		next, report, err := moto.Update(policy, batch, options)
		testkit.OK(t, err)
		for step, c := range next.Steps {
			old, kl := policy.Steps[step], 0.0
			for _, r := range batch {
				kl += c.At(r.States[step]).KL(old.At(r.States[step])) / float64(rollouts)
			}
			testkit.AtMost(t, "KL", kl, options.KL)
			testkit.AtMost(t, "entropy lost", old.Cov.Entropy()-c.Cov.Entropy(), options.EntropyStep)
			testkit.Near(t, "report", 1e-12, []float64{report.KL[step], report.Entropy[step]}, kl, c.Cov.Entropy())
		}
		policy = next
	}
	return exactReturn(policy)
}

// stationary is the policy a = x[0]*s[0] + x[1]*s[1] + x[2], all but free of noise.
func stationary(x []float64) moto.Policy {
	cov, _ := gaussian.Diagonal([]float64{1e-9})
	return moto.Policy{Steps: slices.Repeat([]moto.Controller{{Gain: [][]float64{x[:2]}, Offset: x[2:], Cov: cov}}, horizon)}
}

// trainMORE spends as many rollouts as train, one for each sample. It searches
// the three numbers of a stationary controller: a quadratic in all sixty would
// need most of the rollouts for a single fit.
func trainMORE(t *testing.T, seed int) float64 {
	o, rng := more.New(white.Standard(3)), testkit.Rand(seed)
	o.Population = 100
	for range 60 {
		samples := o.Ask(rng)
		testkit.OK(t, o.Tell(samples, testkit.Score(samples, func(x []float64) float64 {
			return floats.Sum(rollOut(stationary(x), rng).Rewards)
		})))
	}
	return exactReturn(stationary(o.Search.Mean))
}

func TestLinearQuadratic(t *testing.T) {
	optimum := riccati()
	for seed := range 5 {
		byMOTO, byMORE := train(t, seed, 100, moto.Defaults()), trainMORE(t, seed)
		t.Logf("seed %d, 6000 rollouts each: MOTO %.3f (%.1f%% from the optimum, %.3f), MORE %.3f (%.1f%%)",
			seed, byMOTO, 100*(byMOTO/optimum-1), optimum, byMORE, 100*(byMORE/optimum-1))
		testkit.AtMost(t, "MOTO's share above the optimal cost", byMOTO/optimum-1, 0.02)
		testkit.AtMost(t, "MOTO's return", byMOTO, optimum)
	}
}

func TestPoolingLearnsFromTooFewRolloutsForOneStep(t *testing.T) {
	options := moto.Defaults()
	options.Pool = true
	got := train(t, 1, 12, options)
	t.Logf("720 pooled rollouts: %.3f", got)
	testkit.AtMost(t, "share above the optimal cost", got/riccati()-1, 0.05)
}

func TestPoolingRecomputesRewards(t *testing.T) {
	policy, _ := moto.New(horizon, 2, 1, 1)
	options := moto.Defaults()
	options.Pool = true
	options.Reward = func(t int, _, a []float64) float64 { return a[0] * float64(1-2*(t%2)) }
	policy, _, err := moto.Update(policy, collect(policy, 20, testkit.Rand(1)), options)
	testkit.OK(t, err)
	for step, c := range policy.Steps {
		testkit.Equal(t, "offset", 1e-2, c.Offset[0], math.Sqrt(2*options.KL)*float64(1-2*(step%2)))
	}
}

func TestAConstantStateReproducesMORE(t *testing.T) {
	policy, _ := moto.New(1, 2, 3, 0.7)
	state, rng := []float64{0.1, 0}, testkit.Rand(1)
	for range 3 {
		old := policy.Steps[0].At(state)
		actions := white.Draw(old, 60, rng)
		returns := testkit.Score(actions, func(a []float64) float64 { return math.Sin(a[0]*a[1]) - math.Abs(a[2]-1) })
		var rollouts []rollout.Episode
		for i := range actions {
			rollouts = append(rollouts, rollout.Episode{States: [][]float64{state, state}, Actions: actions[i : i+1], Rewards: returns[i : i+1]})
		}
		want, err := more.Update(old, actions, returns, moto.Defaults().Limits)
		testkit.OK(t, err)
		policy, _, err = moto.Update(policy, rollouts, moto.Defaults())
		testkit.OK(t, err)
		testkit.AtMost(t, "KL from MORE's step", policy.Steps[0].At(state).KL(want), 0)
		testkit.Near(t, "gain", 0, policy.Steps[0].Gain[0], 0, 0)
	}
}

func TestAStepThatFewRolloutsReachIsKept(t *testing.T) {
	old, _ := moto.New(horizon, 2, 1, 1)
	rollouts := collect(old, 50, testkit.Rand(1))
	for i, r := range rollouts[3:] {
		rollouts[3+i] = rollout.Episode{States: r.States[:9], Actions: r.Actions[:8], Rewards: r.Rewards[:8]}
	}
	_, report, err := moto.Update(old, rollouts, moto.Defaults())
	testkit.OK(t, err)
	testkit.Near(t, "steps updated, KL of the first and of the rest", 1e-9, []float64{float64(report.Updated), report.KL[0], floats.Sum(report.KL[8:])}, 8, 0.1, 0)
}

func TestRejectsBadRollouts(t *testing.T) {
	policy, _ := moto.New(horizon, 2, 1, 1)
	for name, spoil := range map[string]func([]rollout.Episode) []rollout.Episode{
		"none":        func([]rollout.Episode) []rollout.Episode { return nil },
		"too few":     func(r []rollout.Episode) []rollout.Episode { return r[:5] },
		"NaN reward":  func(r []rollout.Episode) []rollout.Episode { r[3].Rewards[2] = math.NaN(); return r },
		"short state": func(r []rollout.Episode) []rollout.Episode { r[3].States[2] = []float64{1}; return r },
		"no actions":  func(r []rollout.Episode) []rollout.Episode { r[3].Actions = nil; return r },
	} {
		if _, _, err := moto.Update(policy, spoil(collect(policy, 30, testkit.Rand(1))), moto.Defaults()); err == nil {
			t.Errorf("%s: accepted", name)
		}
	}
}
