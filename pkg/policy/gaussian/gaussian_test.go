package gaussian_test

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/distmv"

	"github.com/brink-rl/brink/pkg/policy/gaussian"
)

func Example() {
	q, _ := gaussian.Isotropic([]float64{0}, 1)
	p, _ := gaussian.Isotropic([]float64{1}, 2)
	fmt.Printf("KL %.4f = mean %.4f + covariance %.4f\n", p.KL(q), q.Cov.MeanKL(p.Mean, q.Mean), p.Cov.KL(q.Cov))
	// Output: KL 1.3069 = mean 0.5000 + covariance 0.8069
}

// random returns one distribution as this package and gonum hold it.
func random(t *testing.T, rng *rand.Rand, d int) (gaussian.Normal, *distmv.Normal) {
	t.Helper()
	root := mat.NewDense(d, d+2, nil)
	root.Apply(func(int, int, float64) float64 { return rng.NormFloat64() }, root)
	var s mat.SymDense
	s.SymOuterK(1, root)
	cov, err := gaussian.NewCovariance(&s)
	if err != nil {
		t.Fatal(err)
	}
	mean := mat.Col(nil, 0, root)
	twin, _ := distmv.NewNormal(mean, &s, nil)
	return gaussian.Normal{Mean: mean, Cov: cov}, twin
}

func TestAgreesWithGonum(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for d := 1; d <= 6; d++ {
		p, pTwin := random(t, rng, d)
		q, qTwin := random(t, rng, d)
		x := q.Sample(nil, rng)
		var identity mat.Dense
		identity.Mul(p.Cov.Matrix(), p.Cov.Inverse())
		for name, pair := range map[string][2]float64{
			"entropy": {p.Entropy(), pTwin.Entropy()},
			"KL":      {p.KL(q), distmv.KullbackLeibler{}.DistNormal(pTwin, qTwin)},
			"density": {p.LogProb(x), pTwin.LogProb(x)},
			"inverse": {mat.Sum(&identity), float64(d)},
			"widen":   {p.Cov.Widen(2).Entropy(), pTwin.Entropy() + float64(d)*math.Ln2},
		} {
			if !(math.Abs(pair[0]-pair[1]) <= 1e-9) {
				t.Errorf("%d dimensions: %s is %v, want %v", d, name, pair[0], pair[1])
			}
		}
	}
}

func TestSamplesHaveTheCovariance(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 4))
	p, _ := random(t, rng, 3)
	samples := mat.NewDense(50_000, 3, nil)
	for i := range 50_000 {
		p.Sample(samples.RawRowView(i), rng)
	}
	var got mat.SymDense
	stat.CovarianceMatrix(&got, samples, nil)
	if !mat.EqualApprox(&got, p.Cov.Matrix(), 0.08) {
		t.Errorf("got\n%v\nwant\n%v", mat.Formatted(&got), mat.Formatted(p.Cov.Matrix()))
	}
}

func TestJSON(t *testing.T) {
	p, _ := random(t, rand.New(rand.NewPCG(5, 6)), 4)
	data, _ := json.Marshal(p)
	var read gaussian.Normal
	if err := json.Unmarshal(data, &read); err != nil || !mat.Equal(read.Cov.Factor(), p.Cov.Factor()) {
		t.Errorf("the factor did not come back exactly: %v", err)
	}
	for _, bad := range []string{
		`{"mean":[0]}`,
		`{"mean":[0],"cholesky":[[0]]}`,
		`{"mean":[0,0],"cholesky":[[1]]}`,
		`{"mean":[0,0],"cholesky":[[1],[1]]}`,
	} {
		if json.Unmarshal([]byte(bad), &read) == nil {
			t.Errorf("%s was accepted", bad)
		}
	}
}

func TestRejectsWhatIsNoCovariance(t *testing.T) {
	for _, offDiagonal := range []float64{2, math.NaN(), math.Inf(1)} {
		if _, err := gaussian.NewCovariance(mat.NewSymDense(2, []float64{1, offDiagonal, offDiagonal, 1})); err == nil {
			t.Errorf("off-diagonal %v was accepted", offDiagonal)
		}
	}
}
