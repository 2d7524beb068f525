package localfit

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

func TestTheKernelsEqualTheirPortableTwins(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	normals := func(n int, deviation float64) []float64 {
		values := make([]float64, n)
		for i := range values {
			values[i] = deviation * random.NormFloat64()
		}
		return values
	}
	for range 100 {
		height, count := block*(1+random.IntN(6)), group*(1+random.IntN(7))
		columns, u, v, factors := normals(height*count, 1), normals(height, 1), normals(height, 1), normals(count-random.IntN(group), 1)
		for name, twins := range map[string]struct {
			start          []float64
			fast, portable func([]float64)
			margin         float64
		}{
			"dots":    {normals(count, 1), func(x []float64) { dots(x, columns, u, v) }, func(x []float64) { dotsPortable(x, columns, u, v) }, 1e-12},
			"combine": {normals(height, 1), func(x []float64) { combine(x, columns, factors) }, func(x []float64) { combinePortable(x, columns, factors) }, 1e-12},
			"exps":    {normals(height, maxExponent), exps, expsPortable, 0},
		} {
			got, want := slices.Clone(twins.start), slices.Clone(twins.start)
			twins.fast(got)
			twins.portable(want)
			if diff := cmp.Diff(want, got, cmpopts.EquateApprox(1e-12, twins.margin)); diff != "" {
				t.Fatal(name, diff)
			}
		}
	}
}
