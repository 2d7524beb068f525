package forecast

import (
	"math"

	"github.com/brink-rl/brink/internal/kernel/matrix"
	"github.com/brink-rl/brink/internal/neural"
)

// A loss is the negative log likelihood of what followed a row. Its methods replace
// a row's odds, the exponentials of a network's outputs, by its weighted gradient.
type loss struct {
	edges   []int
	causes  int
	weights []float32 // of each bin
	curve   []float32 // by edge and cause, the risks of a later state; it starts with those of no steps
	reached []float32 // by cause, the target's risk up to the bin at hand
}

func newLoss(l *log) *loss {
	causes := len(l.causes)
	s := &loss{edges: l.edges, causes: causes, curve: make([]float32, (len(l.edges)+1)*causes), reached: make([]float32, causes)}
	for _, edge := range l.edges {
		weight := float32(1)
		if edge > l.schema.Settings().Horizon {
			weight = farWeight
		}
		s.weights = append(s.weights, weight)
	}
	return s
}

// observed takes what the log saw as the target. Bins that it did not see add nothing.
func (s *loss) observed(odds []float32, r *row) {
	last := int(r.bin)
	for b, weight := range s.weights[:last] {
		s.scaleHazards(odds, b, weight*r.weight)
	}
	s.scaleHazards(odds, last, s.weights[last]*r.weight*r.seen)
	if r.cause != noCause {
		odds[last*s.causes+int(r.cause)] -= s.weights[last] * r.weight
	}
	clear(odds[(last+1)*s.causes:])
}

// bootstrapped takes as the target that the row survived skip steps, and then had
// the risks that the odds of that later state give. One episode's far future is
// mostly chance, which a network would learn by heart; the forecast averages many.
func (s *loss) bootstrapped(odds, later []float32, skip int, weight float32) {
	causes, survival := s.causes, float32(1)
	for b := range s.edges {
		s.scaleHazards(later, b, survival)
		for k := b * causes; k < (b+1)*causes; k++ {
			s.curve[k+causes] = s.curve[k] + later[k]
			survival -= later[k]
		}
		survival = matrix.Clamp(survival, 1e-10, 1)
	}
	clear(s.reached)
	atRisk, laterBin := float32(1), 0
	for b, edge := range s.edges {
		s.scaleHazards(odds, b, s.weights[b]*weight*atRisk)
		if edge <= skip {
			continue
		}
		for s.edges[laterBin] < edge-skip {
			laterBin++
		}
		start := startOf(s.edges, laterBin)
		share := float32(edge-skip-start) / float32(s.edges[laterBin]-start)
		for c, before := range s.reached {
			from, to := s.curve[laterBin*causes+c], s.curve[(laterBin+1)*causes+c]
			s.reached[c] = from + share*(to-from)
			odds[b*causes+c] -= s.weights[b] * weight * (s.reached[c] - before)
			atRisk -= s.reached[c] - before
		}
		atRisk = matrix.Clamp(atRisk, 0, 1)
	}
}

// scaleHazards replaces a bin's odds by its hazards times a factor.
func (s *loss) scaleHazards(odds []float32, bin int, factor float32) {
	if s.causes == 1 {
		odds[bin] *= factor / (1 + odds[bin])
	} else {
		scaleShares(odds[bin*s.causes:][:s.causes], factor)
	}
}

func scaleShares(odds []float32, factor float32) {
	total := float32(1)
	for _, e := range odds {
		total += e
	}
	for c := range odds {
		odds[c] *= factor / total
	}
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
