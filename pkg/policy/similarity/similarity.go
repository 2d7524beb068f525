// Package similarity learns a distance between states from temporal coherency:
// states a few steps apart in an episode should be near, and random pairs far.
// Features that change slowly gain weight, and noise loses it.
//
// A feature that is constant within episodes, or a clock, separates the two
// kinds of pair without saying anything about control. Leave those out.
package similarity

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"

	"gonum.org/v1/gonum/floats"

	"github.com/brink-rl/brink/pkg/policy/gaussian"
	"github.com/brink-rl/brink/pkg/policy/internal/check"
)

const (
	reach = 5    // states up to this many steps apart are near
	pairs = 4000 // of each kind
	ridge = 1e-6 // keeps the weights finite when the two kinds of pair are separable
)

// A Model says P(near) = sigmoid(Bias - Distance).
type Model struct {
	Weights []float64 `json:"weights"` // at least 0, for each feature in its own units
	Bias    float64   `json:"bias"`
}

// Distance returns the weighted squared distance between two states.
func (m Model) Distance(s, t []float64) float64 {
	sum := 0.0
	for i, weight := range m.Weights {
		sum += weight * (s[i] - t[i]) * (s[i] - t[i])
	}
	return sum
}

// Near returns the probability that two states are a few steps apart, given
// that near and random pairs are equally common.
func (m Model) Near(s, t []float64) float64 { return sigmoid(m.Bias - m.Distance(s, t)) }

func sigmoid(x float64) float64 { return 1 / (1 + math.Exp(-x)) }

// Fit learns a model from episodes, each a sequence of states. A constant
// feature gets weight zero, and so may all features if none is coherent.
func Fit(episodes [][][]float64, rng *rand.Rand) (Model, error) {
	var states [][]float64
	var futures [][][]float64 // a state, then those that are near it
	for i, episode := range episodes {
		states = append(states, episode...)
		if len(episode) == 0 {
			continue
		}
		if err := check.Table(fmt.Sprintf("episode %d", i), episode, len(episode), len(states[0])); err != nil {
			return Model{}, err
		}
		for t := range len(episode) - 1 {
			futures = append(futures, episode[t:min(len(episode), t+reach+1)])
		}
	}
	if len(futures) == 0 {
		return Model{}, errors.New("learning a similarity needs an episode of at least two states")
	}

	// Column 0 is the bias; column 1+j is minus the squared difference in feature j.
	columns := make([][]float64, 1+len(states[0]))
	var labels []float64
	add := func(s, t []float64, label float64) {
		labels, columns[0] = append(labels, label), append(columns[0], 1)
		for j := range s {
			columns[1+j] = append(columns[1+j], -(s[j]-t[j])*(s[j]-t[j]))
		}
	}
	for range pairs {
		future := futures[rng.IntN(len(futures))]
		add(future[0], future[1+rng.IntN(len(future)-1)], 1)
		add(states[rng.IntN(len(states))], states[rng.IntN(len(states))], 0)
	}

	scales := make([]float64, len(columns))
	for j, column := range columns {
		size := floats.Norm(column, 1) / float64(len(column))
		if size > 0 {
			scales[j] = 1 / size
		}
		if !gaussian.Finite(size, scales[j]) {
			return Model{}, fmt.Errorf("the squares of feature %d are out of range: rescale it", j-1)
		}
		floats.Scale(scales[j], column)
	}
	coefficients := regress(columns, labels)
	floats.Mul(coefficients, scales)
	return Model{Weights: coefficients[1:], Bias: coefficients[0]}, nil
}

// regress fits a logistic regression whose coefficients after the first may not
// be negative, by Newton steps on one coefficient at a time.
func regress(columns [][]float64, labels []float64) []float64 {
	coefficients := make([]float64, len(columns))
	logits := make([]float64, len(labels))
	penalty := ridge * float64(len(labels))
	for range 200 {
		largest := 0.0
		for j, column := range columns {
			slope, curvature := penalty*coefficients[j], penalty
			for i, x := range column {
				p := sigmoid(logits[i])
				slope += (p - labels[i]) * x
				curvature += p * (1 - p) * x * x
			}
			// Far from the optimum the curvature vanishes, and a full step would overshoot.
			size := 1 + math.Abs(coefficients[j])
			step := max(-size/2, min(size/2, -slope/curvature))
			if j > 0 {
				step = max(step, -coefficients[j])
			}
			coefficients[j] += step
			floats.AddScaled(logits, step, column)
			largest = max(largest, math.Abs(step)/size)
		}
		if largest < 1e-5 {
			break
		}
	}
	return coefficients
}
