package guard

import "math"

// A critic's outputs are logits. The first two are of the discounted chance of a failure, with a
// short view and a long one. The others are of the hazard in each of the forecast's last bins of steps ahead.
const (
	discounted = 2
	hazardBins = 14
	outputs    = discounted + hazardBins
)

// counts reports whether an output is part of a danger. A danger is the chance that any of its outputs comes true.
func counts(danger, output int) bool {
	switch dangers[danger] {
	case "short":
		return output == 0
	case "long":
		return output == 1
	}
	return output >= discounted
}

// leastHazard keeps the logarithm of a hazard finite.
const leastHazard = 1e-6

// hazardOf returns a critic's cumulative hazard of a danger, which is minus the logarithm of its chance of no failure.
func hazardOf(logits []float32, danger int) float32 {
	product := 1.0
	for k, logit := range logits {
		if counts(danger, k) {
			product *= 1 + math.Exp(min(float64(logit), 40))
		}
	}
	return leastHazard + float32(math.Log(product))
}

func chanceOf(hazard float32) float32 { return float32(-math.Expm1(float64(-hazard))) }

func sigmoid(x float32) float32 { return float32(1 / (1 + math.Exp(float64(-x)))) }
