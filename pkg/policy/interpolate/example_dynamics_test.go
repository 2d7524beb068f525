package interpolate_test

import (
	"fmt"
	"math"
	"math/rand/v2"

	"gonum.org/v1/gonum/floats"

	"github.com/brink-rl/brink/pkg/policy/interpolate"
)

// slide is the true dynamics: a puck on a round table of radius 1 is pushed,
// and stopped by the rim. The input is its position, then the push.
func slide(in []float64) []float64 {
	next := []float64{0.95*in[0] + 0.5*in[2], 0.95*in[1] + 0.5*in[3]}
	floats.Scale(1/max(1, floats.Norm(next, 2)), next)
	return next
}

func randomInput(rng *rand.Rand, push float64) []float64 {
	y, x := math.Sincos(2 * math.Pi * rng.Float64())
	radius := math.Sqrt(rng.Float64())
	return []float64{radius * x, radius * y, push * rng.NormFloat64(), push * rng.NormFloat64()}
}

// A model is a linear layer, followed by a projection.
type model struct {
	weights [2][4]float64
	last    *interpolate.Projection
}

func (m *model) forward(in []float64) interpolate.Result {
	out, err := m.last.Project([]float64{floats.Dot(m.weights[0][:], in), floats.Dot(m.weights[1][:], in)})
	if err != nil {
		panic(err)
	}
	return out
}

// fit descends the squared error of noisy observations, through the last layer.
func (m *model) fit(rng *rand.Rand) {
	for range 20_000 {
		in := randomInput(rng, 1)
		out, observed := m.forward(in), slide(in)
		residual := make([]float64, 2)
		for i := range residual {
			residual[i] = out.Point[i] - observed[i] + 0.02*rng.NormFloat64()
		}
		for i, gradient := range out.Backward(nil, residual) {
			floats.AddScaled(m.weights[i][:], -0.002*gradient, in)
		}
	}
}

// A dynamics model whose last layer is the projection cannot predict a puck
// off the table, even for pushes three times as hard as those it was fitted on.
func Example_dynamicsModel() {
	center := []float64{0, 0}
	table := interpolate.Ball{Center: center, Radius: 1}
	for _, layer := range []struct {
		name       string
		constraint interpolate.Constraint
	}{{"projected", table}, {"unconstrained", interpolate.Max{}}} {
		last, _ := interpolate.New(layer.constraint, center)
		m, rng := model{last: last}, rand.New(rand.NewPCG(1, 2))
		m.fit(rng)

		const trials = 10_000
		off, meanError := 0, 0.0
		for range trials {
			in := randomInput(rng, 3)
			predicted := m.forward(in).Point
			meanError += floats.Distance(predicted, slide(in), 2) / trials
			if table.Value(predicted) > 0 {
				off++
			}
		}
		fmt.Printf("%s: mean error %.3f, %d of %d off the table\n", layer.name, meanError, off, trials)
	}
	// Output:
	// projected: mean error 0.001, 0 of 10000 off the table
	// unconstrained: mean error 0.698, 7268 of 10000 off the table
}
