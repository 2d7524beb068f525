package damage

import (
	"fmt"
	"math"
	"slices"

	"github.com/brink-rl/brink/pkg/episode"
)

// jumps finds steps that no dynamics made. Size alone does not show them, since
// a hard landing is a large change too. But a hard landing is the end of a tail
// of ever larger changes, and a jump either stands apart from all the others, or
// leads to where episodes start from a place that was reached in small steps.
type jumps struct {
	features                   []string
	changes, homeward, outward []histogram // for each feature: of all steps, and of those into and out of the box
	low, high                  []float32   // the box around the starts so far
	starts                     int
	latestStart                []float32
	hidden                     sighting // resets inside the first few episodes
}

// A histogram counts changes by octave, from 2^-32 up.
type histogram [64]sighting

const (
	leastExponent = 127 - 32
	rarity        = 20 // a jump is rarer than one change in so many
	fewStarts     = 4  // so few make a box that other starts miss
)

func newJumps(features []string) *jumps {
	n := len(features)
	return &jumps{features: features, changes: make([]histogram, n), homeward: make([]histogram, n), outward: make([]histogram, n)}
}

func (j *jumps) addStart(state []float32) {
	if j.starts++; j.starts == 1 {
		j.low, j.high = slices.Clone(state), slices.Clone(state)
	}
	j.latestStart = append(j.latestStart[:0], state...)
	for f, v := range state {
		j.low[f], j.high[f] = min(j.low[f], v), max(j.high[f], v)
	}
}

// isHome reports whether a state is in the box of starts, widened for those not yet seen.
func (j *jumps) isHome(state []float32) bool {
	for f, v := range state {
		if margin := (j.high[f] - j.low[f]) / 2; v < j.low[f]-margin || v > j.high[f]+margin {
			return false
		}
	}
	return true
}

func (j *jumps) watch(s *episode.Segment) {
	if j.starts <= fewStarts {
		for _, step := range hiddenResets(s.States, j.latestStart) {
			j.hidden.add(s.Episode, s.FirstStep+int64(step))
		}
	}
	wasHome := j.isHome(s.States.Row(0))
	for step := range s.Steps() {
		from, to := s.States.Row(step), s.States.Row(step+1)
		// The blow that ends an episode may well stand apart.
		if s.End != episode.Fatal || step < s.Steps()-2 {
			count(j.changes, from, to, s.Episode, s.FirstStep+int64(step))
		}
		isHome := j.isHome(to)
		if isHome && !wasHome {
			count(j.homeward, from, to, s.Episode, s.FirstStep+int64(step))
		} else if wasHome && !isHome {
			count(j.outward, from, to, s.Episode, s.FirstStep+int64(step))
		}
		wasHome = isHome
	}
}

func count(histograms []histogram, from, to []float32, episode string, step int64) {
	for f := range histograms {
		if octave := int(math.Float32bits(to[f]-from[f])>>23&0xff) - leastExponent; octave > 0 {
			histograms[f][min(octave, len(histogram{})-1)].add(episode, step)
		}
	}
}

// from sums the octaves from one up, and keeps a place in the highest.
func (h *histogram) from(octave int) (sum sighting) {
	for _, seen := range h[min(octave, len(h)):] {
		if seen.count > 0 {
			seen.count += sum.count
			sum = seen
		}
	}
	return sum
}

// usual returns the highest octave that is not rare, or -1 with too few changes to tell.
func (h *histogram) usual() int {
	total, above := h.from(0).count, 0
	for octave := len(h) - 1; octave >= 0 && total >= rarity; octave-- {
		if above += h[octave].count; rarity*above > total {
			return octave
		}
	}
	return -1
}

// apart returns the rare changes that lie above three empty octaves, and so are
// over eight times any other.
func (h *histogram) apart() sighting {
	for octave := h.usual() + 1; octave > 0 && octave+3 < len(h); octave++ {
		if h[octave].count+h[octave+1].count+h[octave+2].count == 0 {
			return h.from(octave)
		}
	}
	return sighting{}
}

func (j *jumps) sign() string {
	var apart, home sighting
	var names []string
	for f := range j.changes {
		if seen := j.changes[f].apart(); seen.count > 0 {
			if names = append(names, j.features[f]); len(names) == 1 {
				apart = seen
			}
		}
		usual := j.changes[f].usual()
		if back := j.homeward[f].from(usual + 2); usual >= 0 && back.count > max(home.count, 2*j.outward[f].from(usual+1).count) {
			home = back
		}
	}
	if j.hidden.count > home.count {
		home = j.hidden
	}
	const cause = "a reset was logged as a step, or environments were mixed: see --done-column and --env-column"
	switch {
	case home.count > 0:
		return fmt.Sprintf("the state jumps back to where episodes start at %d steps inside an episode (such as episode %.40q, step %d). Probably %s",
			home.count, home.episode, home.step, cause)
	// Among many features, one that jumps alone is a sensor that met an edge.
	case 8*len(names) >= len(j.features):
		return fmt.Sprintf("%.60q jumps inside an episode at %d of its steps, over eight times as far as at any other (such as episode %.40q, step %d). Unless it wraps around, %s",
			names[0], apart.count, apart.episode, apart.step, cause)
	}
	return ""
}
