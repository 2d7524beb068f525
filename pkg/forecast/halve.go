package forecast

import (
	"math"
	"slices"

	"github.com/brink-rl/brink/pkg/api"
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
// Each has been tried on the forecast, and ends at a familiar state: half of a guess is no advice.
type halving struct {
	*workspace
	cause int
	moved []float32 // the states of the tries
	tries []moment
}

// A request asks for changes of a state's top features.
type request struct {
	at      moment
	risk    float64
	wanted  int
	listed  []api.Feature // those that have not been tried; a change is written there
	indices []int         // of the same
	slope   func(feature int) float64
}

// A search goes down one feature's slope until the risk is under a half, and then
// closes in by the secant method on its logit.
type search struct {
	*request
	feature     int
	listed      *api.Feature
	unit        float64 // a deviation down the slope
	move        float64 // the next to try, in units
	short, past point   // the nearest tries on either side
}

// A point is a move, and the logits by which its risk exceeds the half.
type point struct{ move, excess float64 }

// serve takes each request's features in order, until it has the changes that it
// wants. The searches of all requests go through the networks together.
func (h *halving) serve(requests []request) {
	for more := true; more; {
		more = false
		var searches []search
		for i := range requests {
			r := &requests[i]
			for range min(r.wanted, len(r.listed)) {
				if s, started := h.start(r); started {
					searches = append(searches, s)
				}
				r.listed, r.indices, more = r.listed[1:], r.indices[1:], true
			}
		}
		for range maxTries {
			searches = h.advance(searches)
		}
	}
	clear(h.tries[:cap(h.tries)]) // the pool must not keep the caller's states alive
}

// start begins the search of a request's next feature, or settles it at once.
func (h *halving) start(r *request) (s search, started bool) {
	s = search{request: r, feature: r.indices[0], listed: &r.listed[0]}
	if levels := h.levelsOf(s.feature); levels != nil {
		h.amongLevels(&s, levels)
		return s, false
	}
	slope := r.slope(s.feature)
	s.unit = -math.Copysign(float64(h.Scale.Deviation[s.feature]), slope)
	s.short = point{0, logit(r.risk) - logit(r.risk/2)}
	expected := s.short.excess / math.Abs(slope)
	s.move = min(expected, farthestChange/2)
	return s, expected <= 2*farthestChange
}

// advance gives each search one try, and returns those that go on.
func (h *halving) advance(searches []search) []search {
	going := searches[:0]
	for block := range slices.Chunk(searches, blockSize) {
		h.moved, h.tries = h.moved[:0], h.tries[:0]
		for i := range block {
			h.addTry(&block[i], block[i].next())
		}
		h.predict(h.tries, h.horizonBin+1)
		for i, s := range block {
			if s.learn(h.outcome(i)) {
				going = append(going, s)
			}
		}
	}
	return going
}

// addTry adds the search's state, with its feature set to a value.
func (h *halving) addTry(s *search, value float32) {
	h.moved = append(h.moved, s.at.state...)
	state := h.moved[len(h.moved)-len(s.at.state):]
	state[s.feature] = value
	h.tries = append(h.tries, moment{state, s.at.past})
}

func (h *halving) outcome(try int) (risk float64, familiar bool) {
	found := h.found[try]
	if h.cause == anyCause || found.rule != "" {
		return h.risk(try, h.horizonBin), found.novelty <= 1
	}
	return h.risksOf(try)[h.horizonBin*len(h.Description.Causes)+h.cause], found.novelty <= 1
}

// next returns the feature's value for the next try.
func (s *search) next() float32 {
	return bounded(float32(float64(s.at.state[s.feature]) + s.move*s.unit))
}

func (s *search) settleAt(value float32) {
	change := float64(value) - float64(s.at.state[s.feature])
	s.listed.ToHalve = &change
	s.wanted--
}

// learn takes the outcome of a try, and reports whether to try again.
func (s *search) learn(risk float64, familiar bool) bool {
	if math.Abs(risk/s.risk-0.5) <= halfWithin {
		if familiar {
			s.settleAt(s.next())
		}
		return false
	}
	tried, before := point{s.move, logit(risk) - logit(s.risk/2)}, s.short
	if tried.excess < 0 {
		s.past = tried
	} else {
		s.short = tried
	}
	switch {
	case s.past.move > 0:
		share := s.short.excess / (s.short.excess - s.past.excess)
		s.move = s.short.move + min(max(share, 0.15), 0.85)*(s.past.move-s.short.move)
	case tried.excess >= before.excess || !familiar || s.move == farthestChange:
		return false
	default:
		s.move += min(1.2*tried.excess/(before.excess-tried.excess), 3) * (s.move - before.move)
		s.move = min(s.move, farthestChange)
	}
	return true
}

// levelsOf returns the logged values of a feature that has none between them, or nil.
func (h *halving) levelsOf(feature int) []float32 {
	if h.table != nil {
		return h.table.levels()[feature]
	}
	for j := range h.Inputs {
		if in := &h.Inputs[j]; in.Levels && in.source == (source{feature, present}) {
			return in.Knots
		}
	}
	return nil
}

// amongLevels settles a search at the nearest level that leaves at most half the risk.
func (h *halving) amongLevels(s *search, levels []float32) {
	value := s.at.state[s.feature]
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
		h.moved, h.tries = h.moved[:0], h.tries[:0]
		h.addTry(s, to)
		if h.table != nil {
			if _, logged := h.table.rows.find(h.moved); !logged {
				continue
			}
		}
		h.predict(h.tries, h.horizonBin+1)
		if risk, familiar := h.outcome(0); familiar && risk <= s.risk/2 {
			s.settleAt(to)
			return
		}
	}
}
