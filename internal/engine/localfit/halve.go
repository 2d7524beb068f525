package localfit

import (
	"math"
	"slices"
)

const (
	// negligible is the risk below which no change is sought. Most states are
	// there, and each try of a change costs as much as a query.
	negligible = 0.01
	maxTries   = 5
	// halfWithin is how far the share of the risk that is left may be from a half.
	halfWithin = 0.1
)

// ToHalve returns the change in one scaled feature of z that halves the risk of
// e, its estimate, and has been tried on the forecast. It returns false where the
// risk is negligible or only says that z is unfamiliar, or where it finds no
// change that ends at a familiar state: half of a guess is no advice.
func (f *Forecaster) ToHalve(z []float32, e Estimate, feature int) (float64, bool) {
	switch f.caughtUp.Do(f.catchUp); {
	case e.Risk < negligible || e.doubted:
		return 0, false
	case f.chain != nil:
		return f.stepToHalve(z, e, feature)
	case e.Slope == nil || e.Slope[feature] == 0:
		return 0, false
	}
	fall := logit(e.Risk) - logit(e.Risk/2)
	change := -fall / e.Slope[feature]

	// The fit says little of what lies far beyond its neighbourhood.
	reach := math.Sqrt(e.reach)
	if f.space != nil {
		reach /= math.Sqrt(f.space.metric.matrix[feature*(len(z)+1)])
	}
	if math.Abs(change) > 3*reach {
		return 0, false
	}
	return f.searchToHalve(z, e, feature, change)
}

// searchToHalve improves a first guess by the secant method on the logit of risk.
func (f *Forecaster) searchToHalve(z []float32, e Estimate, feature int, change float64) (float64, bool) {
	type point struct{ change, excess float64 }
	target := logit(e.Risk / 2)
	short, past := point{0, logit(e.Risk) - target}, point{}
	w, moved := takeWorkspace(), slices.Clone(z)
	defer w.release()
	for range maxTries {
		to := float64(z[feature]) + change
		if math.Abs(to) > math.MaxFloat32 {
			break
		}
		moved[feature] = float32(to)
		there := f.estimate(w, moved, false)
		if !there.Known {
			break
		}
		if math.Abs(there.Risk/e.Risk-0.5) <= halfWithin {
			return change, there.Familiar
		}
		tried, before := point{change, logit(there.Risk) - target}, short
		if tried.excess < 0 {
			past = tried
		} else {
			short = tried
		}
		switch {
		case past.change != 0:
			share := short.excess / (short.excess - past.excess)
			change = short.change + min(max(share, 0.15), 0.85)*(past.change-short.change)
		case tried.excess >= before.excess || e.Familiar && !there.Familiar:
			return 0, false
		default:
			change += min(tried.excess/(before.excess-tried.excess), 2) * (change - before.change)
		}
	}
	return 0, false
}

// stepToHalve returns the change to the nearest node that differs in the one
// feature alone and has at most half the risk: a discrete model has no states between.
func (f *Forecaster) stepToHalve(z []float32, e Estimate, feature int) (float64, bool) {
	w, from := takeWorkspace(), f.graph.Point(e.Nearest.ID)
	defer w.release()
	w.near = f.graph.KNearest(from, neighbours, w.near)
	for _, n := range w.near[1:] {
		to := f.graph.Point(n.ID)
		if f.NodeRisk(n.ID) <= e.Risk/2 && slices.Equal(to[:feature], from[:feature]) && slices.Equal(to[feature+1:], from[feature+1:]) {
			return float64(to[feature]) - float64(z[feature]), e.Familiar
		}
	}
	return 0, false
}

// logit keeps a risk of 0 or 1 finite.
func logit(p float64) float64 {
	p = min(max(p, math.SmallestNonzeroFloat64), 1-1e-9)
	return math.Log(p / (1 - p))
}
