package root

import (
	"math"
	"testing"
)

func TestFindsTheFeasibleEnd(t *testing.T) {
	for _, want := range []float64{1e-12, 0.3, 1, 7, 1e12} {
		for name, slack := range map[string]func(float64) float64{
			"smooth": func(x float64) float64 { return 1 - want*want/(x*x) },
			"steep":  func(x float64) float64 { return math.Pow(x/want, 200) - 1 },
			"jump":   func(x float64) float64 { return math.Copysign(1, x-want) },
			"NaN":    func(x float64) float64 { return math.Sqrt(x/want - 1) },
		} {
			if got := Smallest(-30, 30, slack); !(slack(got) >= 0) || got > want*(1+1e-11) {
				t.Errorf("%s: got %v, want %v", name, got, want)
			}
		}
	}
}
