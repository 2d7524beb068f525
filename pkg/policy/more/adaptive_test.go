package more_test

import (
	"math/rand/v2"
	"testing"

	"github.com/brink-rl/brink/pkg/policy/gaussian"
	"github.com/brink-rl/brink/pkg/policy/more"
)

// With so large an entropy step, a steady floor lets the search collapse in Rosenbrock's valley.
func TestAnAdaptiveFloorWaitsForTheMeanToArrive(t *testing.T) {
	const dimensions, step = 6, 0.6
	valley := func(x []float64) (sum float64) {
		for i, next := range x[1:] {
			sum += 100*(next-x[i]*x[i])*(next-x[i]*x[i]) + (1-x[i])*(1-x[i])
		}
		return sum
	}
	for _, adaptive := range []bool{false, true} {
		start, err := gaussian.Isotropic(make([]float64, dimensions), 1)
		if err != nil {
			t.Fatal(err)
		}
		o, rng := more.New(start), rand.New(rand.NewPCG(1, 1))
		o.Adaptive, o.Limits.EntropyStep, o.Population = adaptive, step, dimensions
		for update := 0; update < 400 && valley(o.Search.Mean) > 1e-8; update++ {
			samples, before := o.Ask(rng), o.Search.Cov.LogDet()
			returns := make([]float64, len(samples))
			for i, x := range samples {
				returns[i] = -valley(x)
			}
			if err := o.Tell(samples, returns); err != nil {
				t.Fatal(err)
			}
			if lost := (before - o.Search.Cov.LogDet()) / 2; lost > step+1e-6 {
				t.Fatalf("an update lost %v nats", lost)
			}
		}
		if arrived := valley(o.Search.Mean) <= 1e-8; arrived != adaptive {
			t.Errorf("with Adaptive %v the mean is %v", adaptive, o.Search.Mean)
		}
	}
}
