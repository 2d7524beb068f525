package forecast

import (
	"math"

	"github.com/brink-rl/brink/internal/neural"
)

// lossGradient replaces a row's odds, the exponentials of a network's outputs, by
// weight times the gradient of the negative log likelihood of what followed it.
// Bins that the log did not see add nothing. The odds include the padding.
func lossGradient(odds []float32, r *row, causes int, weight float32) {
	last := int(r.bin)
	if causes == 1 {
		for b, e := range odds[:last+1] {
			odds[b] = weight * e / (1 + e)
		}
	} else {
		for b := range last + 1 {
			own, total := odds[b*causes:][:causes], float32(1)
			for _, e := range own {
				total += e
			}
			for c := range own {
				own[c] *= weight / total
			}
		}
	}
	for c := range causes {
		odds[last*causes+c] *= r.seen
	}
	if r.cause != noCause {
		odds[last*causes+int(r.cause)] -= weight
	}
	clear(odds[(last+1)*causes:])
}

// baseLogits returns the outputs that give every state the log's mean hazards. A
// bin that the log says little of leans on the rate of the bin before it.
func (l *log) baseLogits() []float32 {
	causes := len(l.causes)
	failed, seen := make([]float64, len(l.edges)*causes), make([]float64, len(l.edges))
	for _, r := range l.rows {
		for b := range r.bin {
			seen[b] += float64(r.weight)
		}
		seen[r.bin] += float64(r.weight * r.seen)
		if r.cause != noCause {
			failed[int(r.bin)*causes+int(r.cause)] += float64(r.weight)
		}
	}
	logits := make([]float32, len(failed))
	for c := range causes {
		rate := 0.5 / (seen[0] + 1) // for a step
		for b, edge := range l.edges {
			steps := float64(edge - startOf(l.edges, b))
			hazard := (failed[b*causes+c] - math.Expm1(-rate*steps)) / (seen[b] + 1)
			hazard = min(max(hazard, 1e-7), 0.99)
			logits[b*causes+c], rate = float32(logit(hazard)), -math.Log1p(-hazard)/steps
		}
	}
	return logits
}

// startAt makes a network's outputs the given ones everywhere.
func startAt(n *neural.Network[float32], logits []float32) {
	last := n.Layers[len(n.Layers)-1]
	clear(last.Weights.Values)
	copy(last.Bias, logits)
}

// logit keeps a risk of 0 or 1 finite.
func logit(p float64) float64 {
	p = min(max(p, 1e-30), 1-1e-12)
	return math.Log(p / (1 - p))
}
