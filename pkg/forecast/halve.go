package forecast

import (
	"math"
	"slices"
)

const (
	// negligible is the risk below which no change is sought.
	negligible = 0.01
	// halfWithin is how far the share of the risk that is left may be from a half.
	halfWithin = 0.1
	// farthestChange bounds a change, in deviations.
	farthestChange = 3
	maxTries       = 8
)

// A halving seeks changes of one feature that halve a state's risk, of one cause or of any.
type halving struct {
	*workspace
	at    moment // its state is a copy, which each try changes and restores
	cause int
	from  float64 // the risk now
}

// try returns the risk with one feature set to a value, and whether that state is familiar.
func (h *halving) try(feature int, value float32) (risk float64, familiar bool) {
	was := h.at.state[feature]
	h.at.state[feature] = value
	h.predict([]moment{h.at}, h.horizonBin+1)
	h.at.state[feature] = was
	if h.cause == anyCause || h.found[0].rule != "" {
		return h.risk(0, h.horizonBin), h.found[0].novelty <= 1
	}
	return h.risksOf(0)[h.horizonBin*len(h.Description.Causes)+h.cause], h.found[0].novelty <= 1
}

// change returns a change in the feature's own units that has been tried on the
// forecast, given the feature's slope. It returns false where it finds none that
// ends at a familiar state: half of a guess is no advice.
func (h *halving) change(feature int, slope float64) (float64, bool) {
	if h.table != nil {
		return h.amongLevels(feature, h.table.levels()[feature])
	}
	for j := range h.Inputs {
		if in := &h.Inputs[j]; in.Levels && in.source == (source{feature, present}) {
			return h.amongLevels(feature, in.Knots)
		}
	}
	return h.along(feature, slope)
}

// along goes down the slope until the risk is under a half, and then closes in by the secant method on its logit.
func (h *halving) along(feature int, slope float64) (float64, bool) {
	type point struct{ move, excess float64 } // in deviations down the slope, and in logits over the target
	target, value := logit(h.from/2), h.at.state[feature]
	unit := -math.Copysign(float64(h.Scale.Deviation[feature]), slope)
	short, past := point{0, logit(h.from) - target}, point{}
	move := min(short.excess/math.Abs(slope), farthestChange/2)
	for range maxTries {
		to := bounded(float32(float64(value) + move*unit))
		risk, familiar := h.try(feature, to)
		if math.Abs(risk/h.from-0.5) <= halfWithin {
			return float64(to) - float64(value), familiar
		}
		tried, before := point{move, logit(risk) - target}, short
		if tried.excess < 0 {
			past = tried
		} else {
			short = tried
		}
		switch {
		case past.move > 0:
			share := short.excess / (short.excess - past.excess)
			move = short.move + min(max(share, 0.15), 0.85)*(past.move-short.move)
		case tried.excess >= before.excess || !familiar || move == farthestChange:
			return 0, false
		default:
			move += min(1.2*tried.excess/(before.excess-tried.excess), 3) * (move - before.move)
			move = min(move, farthestChange)
		}
	}
	return 0, false
}

// amongLevels returns the change to the nearest of a feature's logged values that
// leaves at most half the risk. Such a feature has no values between.
func (h *halving) amongLevels(feature int, levels []float32) (float64, bool) {
	value := h.at.state[feature]
	above, equal := slices.BinarySearch(levels, value)
	below := above - 1
	if equal {
		above++
	}
	for range min(2*maxLevels, below+1+len(levels)-above) {
		var to float32
		if below < 0 || above < len(levels) && levels[above]-value < value-levels[below] {
			to, above = levels[above], above+1
		} else {
			to, below = levels[below], below-1
		}
		if h.table != nil && !h.logged(feature, to) {
			continue
		}
		if risk, familiar := h.try(feature, to); familiar && risk <= h.from/2 {
			return float64(to) - float64(value), true
		}
	}
	return 0, false
}

// logged reports whether the chain has the state with one feature set to a value.
func (h *halving) logged(feature int, value float32) bool {
	was := h.at.state[feature]
	h.at.state[feature] = value
	_, found := h.table.rows.find(h.at.state)
	h.at.state[feature] = was
	return found
}
