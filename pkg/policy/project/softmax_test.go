package project_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/brink-rl/brink/pkg/policy/project"
)

func ExampleSoftmax() {
	old := mat.NewDense(1, 3, []float64{0.5, 0.5, 0})
	greedy := mat.NewDense(1, 3, []float64{0.9, 0, 0.1})
	step, _ := project.Softmax(greedy, old, project.Limits{KL: 0.1, Entropy: 0.3})
	fmt.Printf("%.3f\n", step.Probabilities.RawRowView(0))
	// Output: [0.666 0.334 0.000]
}

func softmax(logits *mat.Dense) *mat.Dense {
	var p mat.Dense
	p.Apply(func(i, _ int, logit float64) float64 { return math.Exp(logit - floats.LogSumExp(logits.RawRowView(i))) }, logits)
	return &p
}

func TestSoftmaxLimitsAndGradients(t *testing.T) {
	rng := rand.New(rand.NewPCG(4, 4))
	branches := map[[2]bool]bool{}
	for trial := range 1000 {
		states, actions := 1+rng.IntN(4), 3+rng.IntN(3)
		oldLogits := noise(rng, states, actions, 1)
		logits := sum(oldLogits, noise(rng, states, actions, math.Pow(10, -1.5+2*rng.Float64())))
		masked := trial%3 == 0
		if masked {
			oldLogits.Set(0, 0, math.Inf(-1))
		}
		old, proposal := softmax(oldLogits), softmax(logits)
		limits := project.Limits{KL: 0.01 + 0.1*rng.Float64(), Entropy: project.MeanEntropy(old) - 0.1*rng.Float64()}
		solve := func(p *mat.Dense) *project.SoftmaxStep {
			step, err := project.Softmax(p, old, limits)
			if err != nil {
				t.Fatal(err)
			}
			return step
		}

		step := solve(proposal)
		p := step.Probabilities
		branches[[2]bool{step.EntropyEta < 1, step.KLEta < 1}] = true
		if !(project.MeanKL(p, old) <= limits.KL+1e-9 && project.MeanEntropy(p) >= limits.Entropy-1e-9) {
			t.Fatalf("trial %d: KL %v and entropy %v break %+v", trial, project.MeanKL(p, old), project.MeanEntropy(p), limits)
		}
		if !(min(step.EntropyEta, step.KLEta) >= 0 && max(step.EntropyEta, step.KLEta) <= 1) || math.Abs(mat.Sum(p)-float64(states)) > 1e-9 {
			t.Fatalf("trial %d: etas %v and %v give %v", trial, step.EntropyEta, step.KLEta, p)
		}
		feasible := project.MeanKL(proposal, old) <= limits.KL && project.MeanEntropy(proposal) >= limits.Entropy
		if feasible && !mat.EqualApprox(p, proposal, 1e-14) {
			t.Fatalf("trial %d: a feasible proposal changed", trial)
		}

		var direction mat.Dense // relative, so that no probability turns negative
		direction.MulElem(proposal, noise(rng, states, actions, 0.2))
		incoming := noise(rng, states, actions, 1)
		derivative := dot(step.Backward(incoming), &direction)
		if numeric, ok := matches(derivative, func(h float64) float64 {
			return dot(solve(along(proposal, h, &direction)).Probabilities, incoming)
		}); !ok {
			t.Errorf("trial %d: derivative %v, by differences %v", trial, derivative, numeric)
		}
	}
	if len(branches) != 4 {
		t.Errorf("the trials took these branches only: %v", branches)
	}
}

func TestSoftmaxRefusals(t *testing.T) {
	old := mat.NewDense(1, 2, []float64{1, 0})
	for _, bad := range [][]float64{{0, 1}, {0.7, 0.7}, {1.5, -0.5}, {math.NaN(), 1}, {0.2, 0.3, 0.5}} {
		if _, err := project.Softmax(mat.NewDense(1, len(bad), bad), old, project.Limits{KL: 0.1, Entropy: noFloor}); err == nil {
			t.Errorf("%v was accepted", bad)
		}
	}
}
