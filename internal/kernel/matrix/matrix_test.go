package matrix

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

// onEachCPU runs a test in plain Go, and with each set of kernels that the CPU has.
func onEachCPU(t *testing.T, test func(t *testing.T, rng *rand.Rand)) {
	type set struct{ vectorised, wide bool }
	best := set{vectorised, wide}
	defer func() { vectorised, wide = best.vectorised, best.wide }()
	for i, s := range slices.Compact([]set{{}, {best.vectorised, false}, best}) {
		vectorised, wide = s.vectorised, s.wide
		t.Run([]string{"portable", "kernels", "wide kernels"}[i], func(t *testing.T) { test(t, rand.New(rand.NewPCG(1, 1))) })
	}
}

func random[F Float](rng *rand.Rand, rows, cols int) Matrix[F] {
	m := New[F](rows, cols)
	for i := range rows {
		for j := range cols {
			m.Row(i)[j] = F(rng.NormFloat64())
		}
	}
	return m
}

func near[F Float](t *testing.T, what string, got F, want, tolerance float64) {
	t.Helper()
	if !(math.Abs(float64(got)-want) <= tolerance) {
		t.Fatalf("%s is %v, want %v", what, got, want)
	}
}

func TestMultiply(t *testing.T) {
	onEachCPU(t, func(t *testing.T, rng *rand.Rand) {
		checkMultiply[float32](t, rng, 1e-4)
		checkMultiply[float64](t, rng, 1e-12)
	})
}

func checkMultiply[F Float](t *testing.T, rng *rand.Rand, tolerance float64) {
	for rows := 1; rows <= 20; rows++ {
		depth, cols := 1+rng.IntN(40), 1+rng.IntN(50)
		a, b, start := random[F](rng, rows, depth), random[F](rng, depth, cols), random[F](rng, 1, cols).Values
		var turned Matrix[F]
		turned.Transpose(a)
		out, again, alone := New[F](rows, cols), New[F](rows, cols), New[F](1, cols)
		Multiply(out, a.View(), b, start)
		Multiply(again, turned.T(), b, start)
		for i := range rows {
			for j, got := range out.Row(i) {
				want := float64(start[j])
				for k, factor := range a.Row(i) {
					want += float64(factor) * float64(b.Row(k)[j])
				}
				near(t, "a product", got, want, tolerance)
			}
			Multiply(alone, a.Slice(i, i+1).View(), b, start)
			if !slices.Equal(alone.Row(0), out.Row(i)) || !slices.Equal(again.Row(i), out.Row(i)) {
				t.Fatalf("row %d of %d differs alone, or from a transposed factor", i, rows)
			}
		}
	}
}

func TestActivations(t *testing.T) {
	onEachCPU(t, func(t *testing.T, rng *rand.Rand) {
		xs := []float32{0, 1e-20, 39.9, -39.9, 100, -100, 1e30, -1e30}
		for len(xs) < 4000 {
			xs = append(xs, float32(8*rng.NormFloat64()))
		}
		exps, plain, values, slopes := slices.Clone(xs), slices.Clone(xs), slices.Clone(xs), make([]float32, len(xs))
		Exp(exps)
		SiLU(plain, nil)
		SiLU(values, slopes)
		for i, x32 := range xs {
			x := float64(x32)
			want := math.Exp(min(max(x, -expLimit), expLimit))
			near(t, "an exponential", exps[i], want, 4e-6*want)
			if sigmoid := 1 / (1 + math.Exp(-x)); math.Abs(x) <= 100 {
				near(t, "a SiLU", values[i], x*sigmoid, 3e-7*(1+math.Abs(x)))
				near(t, "its slope", slopes[i], sigmoid*(1+x*(1-sigmoid)), 3e-7*(1+math.Abs(x)))
			}
		}
		if !slices.Equal(plain, values) {
			t.Error("SiLU differs with and without slopes")
		}
		Times(values, xs)
		near(t, "a product", values[9], float64(plain[9]*xs[9]), 0)
	})
}

func TestAdam(t *testing.T) {
	onEachCPU(t, func(t *testing.T, rng *rand.Rand) {
		m := random[float32](rng, 4, 21)
		parameters, gradient, mean, square := m.Row(0), m.Row(1), m.Row(2), m.Row(3)
		for i := range square {
			square[i] *= square[i]
		}
		before := Over(4, 21, slices.Clone(m.Values))
		Adam(parameters, gradient, mean, square, AdamStep{Rate: -0.1, Keep: 0.9, MeanGain: 0.2, SquareGain: 0.3, Epsilon: 0.01})
		for i, g := range gradient {
			wantMean, wantSquare := float64(0.8*before.Row(2)[i]+0.2*g), float64(0.7*before.Row(3)[i]+0.3*g*g)
			near(t, "a mean", mean[i], wantMean, 1e-6)
			near(t, "a square", square[i], wantSquare, 1e-6)
			near(t, "a parameter", parameters[i], 0.9*float64(before.Row(0)[i])-0.1*wantMean/(math.Sqrt(wantSquare)+0.01), 1e-6)
		}
	})
}

// hat returns knot k's weight in a linear interpolation at x.
func hat(knots []float32, k int, x float32) float64 {
	x = min(max(x, knots[0]), knots[len(knots)-1])
	switch {
	case x < knots[k]:
		return max(0, float64((x-knots[k-1])/(knots[k]-knots[k-1])))
	case x > knots[k]:
		return max(0, float64((knots[k+1]-x)/(knots[k+1]-knots[k])))
	}
	return 1
}

func TestATableEqualsAProductWithHatFunctions(t *testing.T) {
	onEachCPU(t, func(t *testing.T, rng *rand.Rand) {
		for _, cols := range []int{5, 16, 32, 40, 64} {
			var axes []Axis
			var values []float32
			var hats [][]float64 // for each axis, the weight of each row
			rows := 0
			for _, count := range []int{2, 3, 9, 17, 25, MaxKnots, MaxKnots, 4} {
				knots := random[float32](rng, 1, count).Row(0)
				slices.Sort(knots)
				x := []float32{float32(rng.NormFloat64()), knots[rng.IntN(count)], 1e30, -1e30}[max(rng.IntN(6)-2, 0)]
				weights := make([]float64, rows+count)
				for k := range knots {
					weights[rows+k] = hat(knots, k, x)
				}
				axes, values, hats, rows = append(axes, NewAxis(knots, rows)), append(values, x), append(hats, weights), rows+count
			}
			cells, table, vector := make([]Cell, len(axes)), random[float32](rng, rows, cols), random[float32](rng, 1, cols)
			sums, scattered, projected := New[float32](1, cols), New[float32](rows, cols), make([]float32, len(axes))
			Locate(cells, values, axes)
			Interpolate(sums, table, cells, vector.Values)
			Scatter(scattered, vector, cells)
			Project(projected, vector.Values, table, cells)

			wantSums, wantScattered := make([]float64, cols), make([]float64, rows)
			for a, weights := range hats {
				var dot float64
				for k, weight := range weights {
					wantScattered[k] += weight
					for j, value := range table.Row(k) {
						wantSums[j] += weight * float64(value)
						dot += weight * float64(value*vector.Values[j])
					}
				}
				near(t, "a projection", projected[a], dot, 1e-4)
			}
			for j, x := range vector.Row(0) {
				near(t, "a sum", sums.Values[j], wantSums[j]+float64(x), 1e-4)
				for k, weight := range wantScattered {
					near(t, "a scattered value", scattered.Row(k)[j], weight*float64(x), 1e-5)
				}
			}
		}
	})
}

func TestDistances(t *testing.T) {
	onEachCPU(t, func(t *testing.T, rng *rand.Rand) {
		for _, count := range []int{1, 31, 32, 70} {
			width := 1 + rng.IntN(20)
			points, query := random[float32](rng, 1, count*width).Row(0), random[float32](rng, 1, width).Row(0)
			squares, least := NewPoints(points, width).Distances(query, nil)
			for i := range count {
				var want float64
				for j, x := range query {
					want += math.Pow(float64(x-points[i*width+j]), 2)
				}
				near(t, "a distance", squares[i], want, 1e-4)
			}
			near(t, "the least", least, float64(slices.Min(squares)), 0)
		}
	})
}

func BenchmarkMultiply(b *testing.B) {
	rng := rand.New(rand.NewPCG(1, 1))
	out, left, right := New[float32](96, 64), random[float32](rng, 96, 64), random[float32](rng, 64, 64)
	for b.Loop() {
		Multiply(out, left.View(), right, right.Values)
	}
	b.ReportMetric(2*96*64*64*float64(b.N)/float64(b.Elapsed().Nanoseconds()), "GFLOP/s")
}
