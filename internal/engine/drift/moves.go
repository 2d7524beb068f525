package drift

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/brink-rl/brink/pkg/api"
)

// An agent's first episodes divide each statistic into bins, at these places in their order.
const firstEpisodes, bins = 20, 7

var edgePlaces = [bins - 1]int{0, 2, 6, 13, 17, 19}

// tilts are the changes that are looked for: each multiplies a bin's chance by its exponential for each bin upwards.
var tilts = [...]float64{-2, -0.8, -0.3, 0.3, 0.8, 2}

var tilted = func() (factors [len(tilts)][bins]float64) {
	for k, tilt := range tilts {
		for b := range bins {
			factors[k][b] = math.Exp(tilt * float64(b))
		}
	}
	return factors
}()

// moves compares each episode with the agent's earlier ones, by each feature's mean, variance and change for an action.
// It uses only their ranks, so no shape of a distribution can mislead it.
type moves struct {
	episodes   int64
	first      []float32 // the statistics of each episode, until there are firstEpisodes
	statistics []statistic
}

// ways names the two ways in which each kind of statistic can move.
var ways = [...][2]string{{"is lower", "is higher"}, {"varies less", "varies more"}, {"responds less", "responds more"}}

// A statistic sums one feature up over an episode.
type statistic struct {
	edges  [bins - 1]float32
	counts [bins]float32
	// sums holds for each tilt the sum of its likelihood ratios from every possible point of change.
	sums [len(tilts)]float32
}

// add reports whether the mean evidence of all statistics and tilts has reached the limit.
func (m *moves) add(e *Episode) bool {
	values := slices.Concat(e.mean, e.variance, e.change)
	m.episodes++
	if m.statistics == nil {
		if m.first = append(m.first, values...); m.episodes == firstEpisodes {
			m.divide(len(values))
		}
		return false
	}
	total := 0.0
	for j, value := range values {
		total += m.statistics[j].add(value, int(m.episodes))
	}
	return total >= limit*float64(len(values)*len(tilts))
}

func (m *moves) divide(count int) {
	m.statistics = make([]statistic, count)
	for j := range m.statistics {
		s, sorted := &m.statistics[j], make([]float32, firstEpisodes)
		for i := range sorted {
			sorted[i] = m.first[i*count+j]
		}
		slices.Sort(sorted)
		for k, place := range edgePlaces {
			s.edges[k] = sorted[place]
		}
		s.counts[0], s.counts[bins-1] = 0.5, 0.5
		for _, value := range sorted {
			first, span := s.binsOf(value)
			for b := range span {
				s.counts[first+b] += 1 / float32(span)
			}
		}
	}
	m.first = nil
}

// binsOf returns the bins that a value may count in: one, or those that meet at the edges which it equals.
func (s *statistic) binsOf(value float32) (first, span int) {
	first, _ = slices.BinarySearch(s.edges[:], value)
	for span = 1; first+span < bins && s.edges[first+span-1] == value; span++ {
	}
	return first, span
}

// add returns the sum of the sums. The turn decides among tied bins.
func (s *statistic) add(value float32, turn int) (total float64) {
	first, span := s.binsOf(value)
	bin := first + turn%span
	for k := range tilts {
		var all, weighted float64
		for b, count := range s.counts {
			all, weighted = all+float64(count), weighted+float64(count)*tilted[k][b]
		}
		s.sums[k] = float32((float64(s.sums[k]) + 1) * tilted[k][bin] * all / weighted)
		total += float64(s.sums[k])
	}
	s.counts[bin]++
	return total
}

// describe names the features with most of the evidence, and how each has moved.
func (m *moves) describe(features []string) api.Drift {
	type move struct {
		feature, how string
		evidence     float64
	}
	var all []move
	for j, s := range m.statistics {
		most := slices.Max(s.sums[:])
		all = append(all, move{features[j%len(features)], ways[j/len(features)][2*slices.Index(s.sums[:], most)/len(tilts)], float64(most)})
	}
	slices.SortStableFunc(all, func(a, b move) int { return cmp.Compare(b.evidence, a.evidence) })
	d, texts := api.Drift{Kind: api.DriftStates}, []string(nil)
	for _, one := range all {
		if len(texts) < listedFeatures && one.evidence >= math.Pow(all[0].evidence, 0.7) && !slices.Contains(d.Features, one.feature) {
			d.Features, texts = append(d.Features, one.feature), append(texts, one.feature+" "+one.how)
		}
	}
	d.Message = "the states have moved from those of the agent's earlier episodes: " + strings.Join(texts, ", ")
	return d
}
