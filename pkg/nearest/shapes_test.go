package nearest

import (
	"math"
	"math/rand/v2"
)

// A shape is a kind of data. value gives one feature of point i, which was previous in point i-1.
type shape struct {
	name  string
	value func(random *rand.Rand, i, feature int, previous float64) float64
}

func (s shape) points(random *rand.Rand, n, width int) [][]float32 {
	points, previous := make([][]float32, n), make([]float32, width)
	for i := range points {
		points[i] = make([]float32, width)
		for feature := range width {
			points[i][feature] = finite(s.value(random, i, feature, float64(previous[feature])))
		}
		previous = points[i]
	}
	return points
}

func finite(v float64) float32 { return float32(min(max(v, -math.MaxFloat32), math.MaxFloat32)) }

// trajectories wander smoothly, with most of the variance in a few features.
var trajectories = shape{"trajectories", func(r *rand.Rand, _, feature int, previous float64) float64 {
	return 0.95*previous + 0.3*r.NormFloat64()/(1+float64(feature*feature)/16)
}}

// patients are short episodes of independent features.
var patients = shape{"patients", func(r *rand.Rand, i, _ int, previous float64) float64 {
	if i%14 == 0 {
		return r.NormFloat64()
	}
	return 0.97*previous + 0.243*r.NormFloat64()
}}

// noise is drawn anew for every point, so that in many features only a scan serves.
var noise = shape{"noise", func(r *rand.Rand, _, _ int, _ float64) float64 { return r.NormFloat64() }}

var shapes = []shape{
	trajectories,
	patients,
	noise,
	{"grid", func(r *rand.Rand, _, feature int, _ float64) float64 {
		return float64(r.IntN(max(1, 40>>(2*feature))))
	}},
	{"identical", func(*rand.Rand, int, int, float64) float64 { return 7 }},
	{"sorted", func(_ *rand.Rand, i, feature int, _ float64) float64 { return float64(i * (feature + 1)) }},
	{"drift", func(r *rand.Rand, _, _ int, previous float64) float64 { return previous + 0.3 + r.NormFloat64() }},
	{"shrinking", func(r *rand.Rand, i, feature int, _ float64) float64 {
		return r.NormFloat64() * math.Pow(float64(i+1), -4) / float64(int(1)<<min(feature, 40))
	}},
	{"outlier", func(r *rand.Rand, i, feature int, previous float64) float64 {
		if i%1000 == 5 {
			return r.NormFloat64() * math.MaxFloat32
		}
		return trajectories.value(r, i, feature, math.Mod(previous, 8))
	}},
	{"clusters", func(r *rand.Rand, i, feature int, _ float64) float64 {
		if feature == 0 {
			return 1e9 * float64(i%5)
		}
		return r.NormFloat64() / float64(feature*feature)
	}},
	{"unequal", func(r *rand.Rand, _, feature int, _ float64) float64 {
		return r.Float64() * math.Pow(1e4, float64(3-feature%12))
	}},
	{"subnormal", func(r *rand.Rand, _, feature int, _ float64) float64 {
		return float64(r.IntN(1+1<<24>>(4*feature))) * math.SmallestNonzeroFloat32
	}},
	{"huge", func(r *rand.Rand, i, feature int, previous float64) float64 {
		return trajectories.value(r, i, feature, previous/math.MaxFloat32) * math.MaxFloat32
	}},
	{"magnitudes", func(r *rand.Rand, _, feature int, _ float64) float64 {
		return math.Ldexp(r.NormFloat64(), r.IntN(1+270>>(2*feature))-145)
	}},
}
