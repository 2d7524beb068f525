package rowwise

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

// eachSize gives a test rows of many sizes, with both zeros and values of every magnitude.
func eachSize(test func(random *rand.Rand, rows []float32, width int)) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, width := range []int{1, 3, 4, 5, 8, 11, 24, 47} {
		for count := range 20 {
			rows := make([]float32, count*width)
			for i := range rows {
				rows[i] = float32(math.Ldexp(float64(random.IntN(7)-3), random.IntN(280)-160))
			}
			test(random, rows, width)
		}
	}
}

func sameBits[T float32 | float64](a, b []T) bool {
	return slices.EqualFunc(a, b, func(x, y T) bool { return math.Float64bits(float64(x)) == math.Float64bits(float64(y)) })
}

func TestFirstNotFinite(t *testing.T) {
	eachSize(func(random *rand.Rand, rows []float32, _ int) {
		for want := -1; ; {
			if got := FirstNotFinite(rows); got != want {
				t.Fatalf("got %d, not %d, for %v", got, want, rows)
			}
			if want < 0 {
				want = len(rows)
			}
			if want == 0 {
				return
			}
			want = random.IntN(want)
			rows[want] = float32([]float64{math.NaN(), math.Inf(1), math.Inf(-1)}[random.IntN(3)])
		}
	})
}

func TestBoundEqualsThePortableForm(t *testing.T) {
	eachSize(func(_ *rand.Rand, rows []float32, width int) {
		got := slices.Concat(slices.Repeat([]float32{1}, width), slices.Repeat([]float32{-1}, width))
		want := slices.Clone(got)
		Bound(got[:width], got[width:], rows)
		if boundPortable(want[:width], want[width:], rows); !sameBits(got, want) {
			t.Fatalf("got %v, not %v", got, want)
		}
	})
}

func TestScaleEqualsThePortableForm(t *testing.T) {
	eachSize(func(random *rand.Rand, rows []float32, width int) {
		offset, span := make([]float64, width), make([]float64, width)
		for i := range width {
			offset[i], span[i] = random.NormFloat64(), math.Ldexp(1+random.Float64(), random.IntN(200)-100)
		}
		got, want := make([]float32, len(rows)+1), make([]float32, len(rows)+1)
		Scale(got, rows, offset, span)
		if scalePortable(want, rows, offset, span); !sameBits(got, want) {
			t.Fatalf("got %v, not %v", got, want)
		}
	})
}

func TestCombineGivesThePortableBits(t *testing.T) {
	eachSize(func(random *rand.Rand, weights []float32, _ int) {
		rows := make([][Lanes]float32, len(weights))
		for i := range rows {
			for lane := range Lanes {
				rows[i][lane] = (random.Float32() - 0.5) / 1024
			}
		}
		var got, want [Lanes]float32
		Combine(&got, weights, rows)
		combinePortable(&want, weights, rows)
		if !sameBits(got[:], want[:]) {
			t.Fatalf("got %v, not %v", got, want)
		}
	})
}
