package neural

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/brink-rl/brink/internal/kernel/matrix"
)

func randomMatrix[F matrix.Float](rng *rand.Rand, rows, cols int) matrix.Matrix[F] {
	m := matrix.New[F](rows, cols)
	for i := range rows {
		for j := range cols {
			m.Row(i)[j] = F(rng.NormFloat64())
		}
	}
	return m
}

// checkSlopes compares a gradient with central differences of the objective.
func checkSlopes[F matrix.Float](t *testing.T, values, gradient []F, objective func() float64, step F, tolerance float64) {
	t.Helper()
	for i, value := range values {
		values[i] = value + step
		above := objective()
		values[i] = value - step
		below := objective()
		values[i] = value
		if want := (above - below) / float64(2*step); math.Abs(float64(gradient[i])-want) > tolerance {
			t.Fatalf("slope %d is %v, want %v", i, gradient[i], want)
		}
	}
}

func checkNetwork[F matrix.Float](t *testing.T, n *Network[F], forward func(*Pass[F]) matrix.Matrix[F], step F, tolerance float64) (*Pass[F], func() float64) {
	rng := rand.New(rand.NewPCG(1, 1))
	for _, layer := range n.Layers {
		layer.Randomise(rng)
	}
	pass, quick, gradient := n.NewPass(), n.NewForwardPass(), n.Zeros()
	outputs := forward(pass)
	if !slices.Equal(outputs.Values, forward(quick).Values) {
		t.Error("the two kinds of pass differ")
	}
	weights := randomMatrix[F](rng, outputs.Rows, outputs.Cols)
	objective := func() (total float64) {
		for i, output := range forward(quick).Values {
			total += float64(output * weights.Values[i])
		}
		return total
	}
	n.Prepare()
	pass.Backward(weights, nil)
	pass.ParameterGradient(gradient)
	checkSlopes(t, n.Parameters, gradient.Parameters, objective, step, tolerance)
	return pass, objective
}

func checkDense[F matrix.Float](t *testing.T, activation Activation[F], step F, tolerance float64) {
	for _, sizes := range [][]int{{3, 2}, {3, 5, 2}, {4, 18, 7, 3}} {
		input := randomMatrix[F](rand.New(rand.NewPCG(2, 2)), 7, sizes[0])
		pass, objective := checkNetwork(t, New(activation, sizes...), func(p *Pass[F]) matrix.Matrix[F] { return p.Forward(input) }, step, tolerance)
		for i := range input.Rows {
			checkSlopes(t, input.Row(i), pass.InputGradient().Row(i), objective, step, tolerance)
		}
	}
}

func TestGradientsMatchFiniteDifferences(t *testing.T) {
	checkDense(t, Tanh, 1e-5, 1e-8)
	checkDense(t, matrix.SiLU, 1e-2, 5e-4)

	cells := []matrix.Cell{{Row: 0, Share: 0.3}, {Row: 4, Share: 1}, {Row: 1, Share: 0}, {Row: 3, Share: 0.6}}
	checkNetwork(t, New(matrix.SiLU, 6, 20, 5, 2), func(p *Pass[float32]) matrix.Matrix[float32] { return ForwardCells(p, cells, 2) }, 1e-2, 5e-4)
}
