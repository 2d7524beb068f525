package papi

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/brink-rl/brink/pkg/policy/gaussian"
	"github.com/brink-rl/brink/pkg/policy/internal/testkit"
	"github.com/brink-rl/brink/pkg/policy/network"
	"github.com/brink-rl/brink/pkg/policy/project"
	"github.com/brink-rl/brink/pkg/policy/rollout"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func randomGaussian(rng *rand.Rand) (Gaussian, Objective) {
	q := Gaussian{network.New(3, []int{4}, 2, rng), must(gaussian.FromFactor(mat.NewDense(2, 2, []float64{1, 0, 0.4, 0.7})))}
	testkit.Jitter(rng, q.Mean.Parameters, 0.3)
	batch := rollout.Batch{States: testkit.Normals(rng, 6, 3), Actions: testkit.Normals(rng, 6, 2), Advantages: testkit.Normals(rng, 1, 6)[0]}
	return q, Objective{batch, project.Gaussian{Means: q.Mean.ApplyAll(batch.States), Cov: q.Cov}, project.Limits{KL: 0.05, Entropy: q.Cov.Entropy() - 0.02}}
}

// The objective is recomputed here from densities, and differentiated through
// the network, the anchor and the projection.
func TestGaussianGradient(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	for trial := range 40 {
		q, o := randomGaussian(rng)
		mean, factor, distance := q.Mean.Clone(), NewFactor(q.Cov, false), math.Pow(10, -2+0.05*float64(trial))
		testkit.Jitter(rng, mean.Parameters, 0.01)
		testkit.Jitter(rng, mean.Head(), distance)
		testkit.Jitter(rng, factor.Parameters, distance/2)
		pass := mean.NewPass()
		propose := func() (project.Gaussian, *mat.Dense) {
			return project.Gaussian{Means: pass.Forward(o.States), Cov: must(factor.Covariance())}, pass.WithHead(q.Mean.Head())
		}
		naive := func() (sum float64) {
			proposal, anchor := propose()
			step := must(project.KL(proposal, o.Old, anchor, o.Limits))
			for i, action := range o.Actions {
				p, old := gaussian.Normal{Mean: step.Means.RawRowView(i), Cov: step.Cov}, gaussian.Normal{Mean: q.Mean.Apply(o.States[i]), Cov: q.Cov}
				sum += o.Advantages[i] * math.Exp(p.LogProb(action)-old.LogProb(action))
			}
			return sum / float64(len(o.Actions))
		}

		proposal, anchor := propose()
		value, g, err := o.Gradient(proposal, anchor)
		if err != nil || math.Abs(value-naive()) > 1e-9 {
			t.Fatalf("the objective is %v, %v; want %v", value, err, naive())
		}
		dMean := slices.Clone(pass.Backward(g.Means, network.Extra{Head: q.Mean.Head(), Incoming: g.Anchor}))
		testkit.CheckGradient(t, "network", dMean, mean.Parameters, naive)
		testkit.CheckGradient(t, "covariance", factor.Backward(proposal.Cov, g.Cov), factor.Parameters, naive)
	}
}

func TestSoftmaxGradient(t *testing.T) {
	rng := rand.New(rand.NewPCG(2, 2))
	for trial := range 40 {
		logits := mat.NewDense(4, 3, testkit.Normals(rng, 1, 12)[0])
		old := softmax(1, logits)
		testkit.Jitter(rng, logits.RawMatrix().Data, 0.05*float64(trial))
		batch := rollout.Batch{Actions: [][]float64{{0}, {2}, {1}, {2}}, Advantages: testkit.Normals(rng, 1, 4)[0]}
		limits := project.Limits{KL: 0.05, Entropy: project.MeanEntropy(old) - 0.02}
		_, ascent, _, err := softmaxGradient(batch, logits, old, limits)
		if err != nil {
			t.Fatal(err)
		}
		testkit.CheckGradient(t, "logits", ascent.RawMatrix().Data, logits.RawMatrix().Data, func() float64 {
			value, _, _, _ := softmaxGradient(batch, logits, old, limits)
			return value
		})
	}
}

func TestBacktracksToFeaturesWithAFeasibleAnchor(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 3))
	q, o := randomGaussian(rng)
	near, far := Gaussian{q.Mean.Clone(), q.Cov}, Gaussian{q.Mean.Clone(), q.Cov}
	testkit.Jitter(rng, near.Mean.Parameters, 0.01)
	testkit.Jitter(rng, far.Mean.Parameters, 3)
	for name, c := range map[string]struct {
		stored []Gaussian
		want   Gaussian
	}{"earlier features": {[]Gaussian{near, far}, near}, "the old features": {[]Gaussian{far}, q}} {
		p := must(q.backtrack(c.stored, o))
		kl := o.Report(project.Gaussian{Means: p.Mean.ApplyAll(o.States), Cov: p.Cov}).KL
		if p.Mean.Parameters[0] != c.want.Mean.Parameters[0] || kl > o.Limits.KL+1e-9 {
			t.Errorf("did not go back to %s; the KL is %v", name, kl)
		}
	}
}
