package moto_test

import (
	"math"
	"math/rand/v2"

	"gonum.org/v1/gonum/mat"

	"github.com/brink-rl/brink/pkg/policy/moto"
	"github.com/brink-rl/brink/pkg/policy/rollout"
)

// The linear-quadratic task: a double integrator that starts near (1, 0), and
// pays s's + 0.1a^2 at each step.
const (
	horizon       = 20
	actionCost    = 0.1
	noiseVariance = 1e-4
	startVariance = 0.1
)

var (
	drift   = mat.NewDense(2, 2, []float64{1, 0.1, 0, 1})
	control = mat.NewDense(2, 1, []float64{0, 0.1})
)

func rollOut(policy moto.Policy, rng *rand.Rand) (r rollout.Episode) {
	start, noise := math.Sqrt(startVariance), math.Sqrt(noiseVariance)
	s := []float64{1 + start*rng.NormFloat64(), start * rng.NormFloat64()}
	for t := range horizon {
		a := policy.Sample(t, s, rng)
		r.States, r.Actions, r.Rewards = append(r.States, s), append(r.Actions, a), append(r.Rewards, reward(t, s, a))
		s = []float64{s[0] + 0.1*s[1] + noise*rng.NormFloat64(), s[1] + 0.1*a[0] + noise*rng.NormFloat64()}
	}
	r.States = append(r.States, s)
	return r
}

func reward(_ int, s, a []float64) float64 { return -s[0]*s[0] - s[1]*s[1] - actionCost*a[0]*a[0] }

func collect(policy moto.Policy, n int, rng *rand.Rand) []rollout.Episode {
	rollouts := make([]rollout.Episode, n)
	for i := range rollouts {
		rollouts[i] = rollOut(policy, rng)
	}
	return rollouts
}

// exactReturn propagates the second moment of (s, 1), with no sampling.
func exactReturn(policy moto.Policy) (total float64) {
	moment := mat.NewDense(3, 3, []float64{1 + startVariance, 0, 1, 0, startVariance, 0, 1, 0, 1})
	for _, c := range policy.Steps {
		k, variance := mat.NewVecDense(3, []float64{c.Gain[0][0], c.Gain[0][1], c.Offset[0]}), c.Cov.Matrix().At(0, 0)
		total -= moment.At(0, 0) + moment.At(1, 1) + actionCost*(mat.Inner(k, moment, k)+variance)
		loop := mat.NewDense(3, 3, []float64{1, 0.1, 0, 0.1 * k.AtVec(0), 1 + 0.1*k.AtVec(1), 0.1 * k.AtVec(2), 0, 0, 1})
		var next mat.Dense
		next.Product(loop, moment, loop.T())
		moment.Add(&next, mat.NewDiagDense(3, []float64{noiseVariance, noiseVariance + 0.01*variance, 0}))
	}
	return total
}

// riccati returns the optimal return.
func riccati() float64 {
	cost, constant := mat.NewDense(2, 2, nil), 0.0
	for range horizon {
		constant += noiseVariance * mat.Trace(cost)
		var curvature, cross, saved, next mat.Dense
		curvature.Product(control.T(), cost, control)
		cross.Product(control.T(), cost, drift)
		saved.Mul(cross.T(), &cross)
		saved.Scale(-1/(actionCost+curvature.At(0, 0)), &saved)
		next.Product(drift.T(), cost, drift)
		cost.Add(&next, &saved)
		cost.Add(cost, mat.NewDiagDense(2, []float64{1, 1}))
	}
	return -(cost.At(0, 0) + startVariance*mat.Trace(cost) + constant)
}
