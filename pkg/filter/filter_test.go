package filter_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"

	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/filter"
)

func Example() {
	f, _ := filter.New(filter.Limits{Anchor: []float64{0, 0}, Linear: []filter.Linear{{Weights: []float64{1, 1}, AtMost: new(1.0)}}})
	result, _ := f.Apply([]float64{3, 1})
	fmt.Printf("%.2f %.2f\n", result.Action, result.Kept)
	// Output: [0.75 0.25] 0.25
}

func TestAnActionStopsOnTheFirstFlatBoundary(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	draw := func(size float64) []float64 {
		return []float64{size * r.NormFloat64(), size * r.NormFloat64(), size * r.NormFloat64()}
	}
	for range 500 {
		limits := filter.Limits{Anchor: draw(0.1), High: []*float64{new(1.0), nil, nil}}
		for range 3 {
			size := math.Pow(10, 6*r.Float64()-3)
			weights := draw(size)
			limits.Linear = append(limits.Linear, filter.Linear{Weights: weights, AtMost: new(floats.Dot(weights, limits.Anchor) + size)})
		}
		feasible := func(x []float64) bool {
			return x[0] <= 1 && !slices.ContainsFunc(limits.Linear, func(l filter.Linear) bool { return floats.Dot(l.Weights, x) > *l.AtMost })
		}
		f, err := filter.New(limits)
		if err != nil {
			t.Fatal(err)
		}
		action := draw(2)
		got, _ := f.Apply(action)
		further := floats.AddScaledTo(make([]float64, 3), got.Action, 1e-6, floats.SubTo(make([]float64, 3), action, limits.Anchor))
		if !feasible(got.Action) || feasible(action) != slices.Equal(action, got.Action) || !feasible(action) && feasible(further) {
			t.Fatalf("%v became %+v", action, got)
		}
	}
}

func TestBadLimitsAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		`{"anchor": [1], "high": [1]}`:                                "not strictly within high[0]",
		`{"anchor": [0], "balls": [{"center": [0, 0], "radius": 1}]}`: "balls[0] is for actions of 2",
		`{"anchor": [0], "linear": [{"weights": [1]}]}`:               "no at_most",
		`{"anchor": [null], "high": [1]}`:                             "null",
		`{"anchor": [0], "hihg": [1]}`:                                "hihg",
		`{"anchor": [0]}`:                                             "no limits",
		`{"version": 2, "anchor": [0], "high": [1]}`:                  "version 2",
	} {
		var limits filter.Limits
		err := episode.DecodeJSON([]byte(text), &limits)
		if err == nil {
			_, err = filter.New(limits)
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}
