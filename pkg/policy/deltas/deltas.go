// Package deltas builds a soft-max policy as a stack of frozen models. Each
// update appends one, scaled to fit a KL limit, so nothing learnt earlier is
// disturbed. Under an entropy floor the older terms decay geometrically, and
// can be dropped once a bound shows that they no longer matter.
//
// "StaQ it! Growing neural networks for Policy Mirror Descent" (Shilova, Davey,
// Driss and Akrour) is related work.
package deltas

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"

	"github.com/brink-rl/brink/pkg/policy/gaussian"
	"github.com/brink-rl/brink/pkg/policy/internal/check"
	"github.com/brink-rl/brink/pkg/policy/internal/logit"
	"github.com/brink-rl/brink/pkg/policy/internal/root"
	"github.com/brink-rl/brink/pkg/policy/more"
)

// A Model returns a number for each action. It must not change once it is in a stack.
type Model func(state []float64) []float64

// A Term adds Weight times its model to the logits.
type Term struct {
	Weight float64
	Model  Model
}

// A Stack is a policy whose logits are the sum of its terms, oldest first. With
// no terms it is uniform. Its methods return new stacks.
type Stack struct {
	Actions int
	Terms   []Term
}

// Logits returns the sum of the terms in a state.
func (s Stack) Logits(state []float64) []float64 {
	logits := make([]float64, s.Actions)
	for _, term := range s.Terms {
		floats.AddScaled(logits, term.Weight, term.Model(state))
	}
	return logits
}

// Probabilities returns the policy in a state.
func (s Stack) Probabilities(state []float64) []float64 { return softmax(s.Logits(state)) }

// Push appends delta with the largest weight, up to 1, at which the mean
// KL(new||old) over states is at most kl.
func (s Stack) Push(delta Model, states [][]float64, kl float64) (Stack, error) {
	logits, outputs, err := s.evaluate(delta, states, kl)
	if err != nil {
		return Stack{}, err
	}
	inverse := root.Smallest(0, 700, func(inverse float64) float64 {
		return kl - meanKL(plus(logits, 1/inverse, outputs), logits)
	})
	return Stack{s.Actions, append(slices.Clone(s.Terms), Term{1 / inverse, delta})}, nil
}

// Improve appends a Q-function by the discrete MORE update: the mean KL over
// states is at most kl, and the mean entropy at least floor. Where the floor
// binds, every older term's weight shrinks by the same factor.
func (s Stack) Improve(q Model, states [][]float64, kl, floor float64) (Stack, error) {
	logits, outputs, err := s.evaluate(q, states, kl)
	if err != nil {
		return Stack{}, err
	}
	old := make([][]float64, len(logits))
	for i := range logits {
		// A soft-max rules no action out, though its probability may underflow.
		old[i] = softmax(logits[i])
		for a, p := range old[i] {
			old[i][a] = max(p, 1e-300)
		}
	}
	solution, err := more.Discrete(old, outputs, nil, kl, floor)
	if err != nil {
		return Stack{}, err
	}
	temperature := solution.Eta + solution.Omega
	terms := slices.Clone(s.Terms)
	for i := range terms {
		terms[i].Weight *= solution.Eta / temperature
	}
	return Stack{s.Actions, append(terms, Term{1 / temperature, q})}, nil
}

// Forget drops as many of the oldest terms as it can while the mean KL from
// old, the stack before the latest update, stays at most kl, and the mean
// entropy at least floor. It considers only drops whose KLBound fits in what
// that update left of the limit, so give the update a smaller limit than this
// one. KL has no triangle inequality, so it then measures the result as well.
func (s Stack) Forget(old Stack, states [][]float64, kl, floor float64) (Stack, error) {
	logits, before, err := s.evaluate(old.Logits, states, kl)
	if err != nil {
		return Stack{}, err
	}
	budget := kl - meanKL(logits, before)
	kept, drop := logits, 0
	for n, term := range s.Terms {
		kept = plus(kept, -term.Weight, outputsOf(term.Model, states))
		bound := 0.0
		for _, dropped := range plus(logits, -1, kept) {
			bound += KLBound(dropped) / float64(len(states))
		}
		if bound <= budget && meanKL(kept, before) <= kl && meanEntropy(kept) >= floor {
			drop = n + 1
		}
	}
	return Stack{s.Actions, slices.Clone(s.Terms[drop:])}, nil
}

// KLBound returns the most KL, in either direction, that adding change to a state's logits can cost.
func KLBound(change []float64) float64 { return 2 * math.Pow(VariationBound(change), 2) }

// VariationBound returns the most total variation that adding change to a state's logits can cause.
func VariationBound(change []float64) float64 { return (floats.Max(change) - floats.Min(change)) / 4 }

// GaussianWeight returns the weight at which adding a delta to the mean of a
// Gaussian policy with a fixed covariance costs exactly kl. shifts holds the
// delta's output in each state. A delta that is zero gets weight zero.
func GaussianWeight(shifts [][]float64, cov gaussian.Covariance, kl float64) (float64, error) {
	if err := errors.Join(check.Limits(kl, 0), check.Table("shifts", shifts, max(1, len(shifts)), cov.Dim())); err != nil {
		return 0, err
	}
	cost, origin := 0.0, make([]float64, cov.Dim())
	for _, shift := range shifts {
		cost += cov.MeanKL(shift, origin) / float64(len(shifts))
	}
	if cost == 0 {
		return 0, nil
	}
	return math.Sqrt(kl / cost), nil
}

// evaluate returns the stack's logits and a model's outputs in each state.
func (s Stack) evaluate(model Model, states [][]float64, kl float64) (logits, outputs [][]float64, err error) {
	if s.Actions < 1 || len(states) == 0 {
		return nil, nil, fmt.Errorf("got %d actions and %d states; at least one of each is needed", s.Actions, len(states))
	}
	logits, outputs = outputsOf(s.Logits, states), outputsOf(model, states)
	return logits, outputs, errors.Join(check.Limits(kl, 0),
		check.Table("the stack's logits", logits, len(states), s.Actions),
		check.Table("the model's outputs", outputs, len(states), s.Actions))
}

func outputsOf(model Model, states [][]float64) [][]float64 {
	outputs := make([][]float64, len(states))
	for i, state := range states {
		outputs[i] = slices.Clone(model(state))
	}
	return outputs
}

// plus returns a + weight*b in a new table.
func plus(a [][]float64, weight float64, b [][]float64) [][]float64 {
	sum := make([][]float64, len(a))
	for i := range a {
		sum[i] = floats.AddScaledTo(make([]float64, len(a[i])), a[i], weight, b[i])
	}
	return sum
}

func logSoftmax(logits []float64) []float64 { return logit.ToLogs(slices.Clone(logits)) }

func softmax(logits []float64) []float64 { return logit.ToProbabilities(slices.Clone(logits)) }

func meanEntropy(logits [][]float64) float64 {
	sum := 0.0
	for _, row := range logits {
		sum += stat.Entropy(softmax(row))
	}
	return sum / float64(len(logits))
}

func meanKL(logits, old [][]float64) float64 {
	sum := 0.0
	for i := range logits {
		logOld := logSoftmax(old[i])
		for a, logP := range logSoftmax(logits[i]) {
			sum += math.Exp(logP) * (logP - logOld[a])
		}
	}
	return sum / float64(len(logits))
}
