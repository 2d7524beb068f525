package moto

import (
	"cmp"
	"fmt"
	"math"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"github.com/brink-rl/brink/pkg/policy/gaussian"
	"github.com/brink-rl/brink/pkg/policy/rollout"
)

// A pool gives each step the transitions of all steps, weighted by how much
// likelier they are at that step than at a step chosen at random.
type pool struct {
	old         Policy
	reward      func(t int, state, action []float64) float64
	states      []gaussian.Normal // for each step that a rollout reaches
	transitions []transition
}

type transition struct {
	state, action []float64
	next          []float64 // nil if the episode ended here, and not only for the horizon
	reward        float64
	logMixture    float64 // the log density of (state, action) among all steps, up to a constant
}

func newPool(old Policy, rollouts []rollout.Episode, reward func(int, []float64, []float64) float64) (*pool, error) {
	p := &pool{old: old, reward: reward}
	var all [][]float64
	for _, r := range rollouts {
		for t, reward := range r.Rewards {
			next := r.States[t+1]
			if t+1 == len(r.Rewards) && (r.Terminated || t+1 < len(old.Steps)) {
				next = nil
			}
			p.transitions = append(p.transitions, transition{state: r.States[t], action: r.Actions[t], next: next, reward: reward})
		}
		all = append(all, r.States...)
	}

	_, overall := moments(all)
	var logCounts []float64
	for t := range old.Steps {
		visited := statesAt(rollouts, t)
		if len(visited) == 0 {
			break
		}
		density, err := stateDensity(visited, overall)
		if err != nil {
			return nil, fmt.Errorf("the states of step %d: %w", t, err)
		}
		p.states = append(p.states, density)
		logCounts = append(logCounts, math.Log(float64(len(visited))))
	}
	terms := make([]float64, len(p.states))
	for i, tr := range p.transitions {
		for t := range terms {
			terms[t] = logCounts[t] + p.logDensity(t, tr)
		}
		p.transitions[i].logMixture = floats.LogSumExp(terms)
	}
	return p, nil
}

// stateDensity fits a Gaussian, widened by a trace of the overall variance so
// that a step whose states coincide has a density too.
func stateDensity(states [][]float64, overall *mat.SymDense) (gaussian.Normal, error) {
	mean, s := moments(states)
	for j := range mean {
		s.SetSym(j, j, s.At(j, j)+cmp.Or(1e-6*overall.At(j, j), 1))
	}
	cov, err := gaussian.NewCovariance(s)
	return gaussian.Normal{Mean: mean, Cov: cov}, err
}

func moments(states [][]float64) (mean []float64, cov *mat.SymDense) {
	data := stack(states)
	mean = make([]float64, len(states[0]))
	for j := range mean {
		mean[j] = stat.Mean(mat.Col(nil, j, data), nil)
	}
	cov = mat.NewSymDense(len(mean), nil)
	if len(states) > 1 {
		stat.CovarianceMatrix(cov, data, nil)
	}
	return mean, cov
}

func (p *pool) logDensity(t int, tr transition) float64 {
	return p.states[t].LogProb(tr.state) + p.old.Steps[t].At(tr.state).LogProb(tr.action)
}

func (p *pool) batch(t int, next *qFunction) (b batch) {
	if t >= len(p.states) {
		return b
	}
	for _, tr := range p.transitions {
		weight := math.Exp(p.logDensity(t, tr) - tr.logMixture)
		if weight < 1e-12 {
			continue
		}
		target := tr.reward
		if p.reward != nil {
			target = p.reward(t, tr.state, tr.action)
		}
		if next != nil && tr.next != nil {
			target += next.value(tr.next)
		}
		b.add(tr.state, tr.action, target)
		b.weights = append(b.weights, weight)
	}
	return b
}
