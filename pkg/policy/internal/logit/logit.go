// Package logit turns a soft-max policy's logits into what they stand for.
package logit

import (
	"math"

	"gonum.org/v1/gonum/floats"
)

// ToLogs replaces logits by the logarithms of their probabilities, and returns them.
func ToLogs(logits []float64) []float64 {
	floats.AddConst(-floats.Max(logits), logits) // Beside a huge logit, the sum below would round away.
	floats.AddConst(-floats.LogSumExp(logits), logits)
	return logits
}

// ToProbabilities replaces logits by their probabilities, and returns them.
func ToProbabilities(logits []float64) []float64 {
	for a, log := range ToLogs(logits) {
		logits[a] = math.Exp(log)
	}
	return logits
}
