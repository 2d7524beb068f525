package papi_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/brink-rl/brink/pkg/policy/gaussian"
	"github.com/brink-rl/brink/pkg/policy/internal/logit"
	"github.com/brink-rl/brink/pkg/policy/internal/testkit"
	"github.com/brink-rl/brink/pkg/policy/network"
	"github.com/brink-rl/brink/pkg/policy/papi"
	"github.com/brink-rl/brink/pkg/policy/rollout"
)

// Action 1 did better than action -1, so the mean rises, as far as the limit allows.
func ExampleGaussian_Update() {
	rng := rand.New(rand.NewPCG(1, 1))
	cov, _ := gaussian.Diagonal([]float64{1})
	q := papi.Gaussian{Mean: network.New(1, nil, 1, rng), Cov: cov}
	batch := rollout.Batch{States: [][]float64{{0}, {0}}, Actions: [][]float64{{1}, {-1}}, Advantages: []float64{1, -1}}
	floor := papi.GaussianFloor(cov, 0.01)
	p, report, _ := q.Update(batch, &floor, papi.Options{KL: 0.02, Epochs: 300, Minibatch: 2, Rate: 0.01, CovRate: 0.001}, rng)
	fmt.Printf("mean %.1f, KL %.4f\n", p.Mean.Apply([]float64{0})[0], report.KL)
	// Output: mean 0.2, KL 0.0200
}

func ExampleFloor() {
	floor := papi.Floor{Level: 1, Step: 0.25}
	for _, entropy := range []float64{2, 0.9, 1.2, 0.1} {
		fmt.Println(floor.Next(entropy))
	}
	// Output:
	// -Inf
	// 0.75
	// 0.5
	// 0.1
}

func TestGaussianFloorStartsAtTheSameNarrowingInAnyUnits(t *testing.T) {
	unit, _ := gaussian.Diagonal([]float64{1, 1})
	if level := papi.GaussianFloor(unit, 0).Level; math.Abs(level-unit.Entropy()/2) > 1e-12 {
		t.Errorf("the level is %v, want half of %v", level, unit.Entropy())
	}
	small := unit.Widen(0.01) // its entropy is negative, so half of it would be a rise
	if drop := small.Entropy() - papi.GaussianFloor(small, 0).Level; math.Abs(drop-unit.Entropy()/2) > 1e-12 {
		t.Errorf("the drop is %v", drop)
	}
}

// rates holds a usual learning rate and a reckless one: the limits hold for both.
var rates = []float64{0.003, 0.3}

func TestGaussianRunKeepsItsLimitsAndLearns(t *testing.T) {
	for _, rate := range rates {
		rng := rand.New(rand.NewPCG(1, 2))
		cov, _ := gaussian.Diagonal([]float64{1, 1})
		q := papi.Gaussian{Mean: network.New(2, []int{16}, 2, rng), Cov: cov}
		floor := papi.Floor{Level: cov.Entropy(), Step: 0.03}
		options := papi.Options{KL: 0.03, Epochs: 6, Minibatch: 64, Rate: rate, CovRate: 3 * rate}
		var rewards []float64
		for range 40 {
			at := func(p papi.Gaussian, state []float64) gaussian.Normal {
				return gaussian.Normal{Mean: p.Mean.Apply(state), Cov: p.Cov}
			}
			batch, reward := testkit.Bandit(rng, 400, func(s []float64) ([]float64, float64) {
				a := at(q, s).Sample(nil, rng)
				return a, -math.Hypot(a[0]-math.Abs(s[0]), a[1]+s[1])
			})
			p, report, err := q.Update(batch, &floor, options, rng)
			if err != nil {
				t.Fatal(err)
			}
			kl := 0.0
			for _, state := range batch.States {
				kl += at(p, state).KL(at(q, state)) / 400
			}
			testkit.CheckLimits(t, report.Limits, [2]float64{kl, p.Cov.Entropy()}, [2]float64{report.KL, report.Entropy})
			q, rewards = p, append(rewards, reward)
		}
		if rate == rates[0] && (rewards[39] < rewards[0]/2 || q.Cov.Entropy() > floor.Level+0.03) {
			t.Errorf("the reward went from %v to %v; the entropy is %v over the floor %v", rewards[0], rewards[39], q.Cov.Entropy(), floor.Level)
		}
	}
}

func TestSoftmaxRunKeepsItsLimitsAndLearns(t *testing.T) {
	for _, rate := range rates {
		rng := rand.New(rand.NewPCG(3, 4))
		q := papi.Softmax{Logits: network.New(2, []int{16}, 3, rng)}
		floor := papi.Floor{Level: 1, Step: 0.02}
		options := papi.Options{KL: 0.03, Epochs: 6, Minibatch: 64, Rate: rate, CovRate: rate}
		var reward, slack float64
		for range 40 {
			at := func(p papi.Softmax, state []float64) []float64 {
				logits := p.Logits.Apply(state)
				logit.ToProbabilities(logits)
				return logits
			}
			var batch rollout.Batch
			batch, reward = testkit.Bandit(rng, 400, func(s []float64) ([]float64, float64) {
				a := distuv.NewCategorical(at(q, s), rng).Rand()
				if a == 1+math.Copysign(1, s[0]) {
					return []float64{a}, 1
				}
				return []float64{a}, 0
			})
			p, report, err := q.Update(batch, &floor, options, rng)
			if err != nil {
				t.Fatal(err)
			}
			var kl, entropy float64
			for _, state := range batch.States {
				kl += stat.KullbackLeibler(at(p, state), at(q, state)) / 400
				entropy += stat.Entropy(at(p, state)) / 400
			}
			testkit.CheckLimits(t, report.Limits, [2]float64{kl, entropy}, [2]float64{report.KL, report.Entropy})
			q, slack = p, entropy-report.Limits.Entropy
		}
		if rate == rates[0] && (reward < 0.85 || slack > 0.03) {
			t.Errorf("the reward is %v, and the entropy %v over its floor", reward, slack)
		}
	}
}

func TestRefusals(t *testing.T) {
	rng := rand.New(rand.NewPCG(5, 6))
	q := papi.Softmax{Logits: network.New(1, nil, 2, rng)}
	for _, action := range []float64{2, -1, 0.5, math.NaN()} {
		batch := rollout.Batch{States: [][]float64{{0}}, Actions: [][]float64{{action}}, Advantages: []float64{1}}
		if _, _, err := q.Update(batch, &papi.Floor{}, papi.Defaults(), rng); err == nil {
			t.Errorf("action %v was accepted", action)
		}
	}
	if (papi.Options{}).Check() == nil {
		t.Error("zero options were accepted")
	}
}
