package compare

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/brink-rl/brink/pkg/api"
)

const (
	listedRegressions, listedExamples = 3, 3
	// A kind is listed only where a candidate's episode is so many times as likely to have it.
	leastExcess = 3
)

// A failure is one of either agent.
type failure struct {
	*Episode
	ofCandidate bool
}

// A search looks for the kinds of failure that a candidate has more of.
type search struct {
	features []string
	share    float64 // the candidate's, of all episodes
}

// A kind holds the failures that a regression stands for.
type kind struct {
	api.Regression
	members []failure
	score   float64
}

// regressions takes the clearest kind, and then the clearest among the failures that are left.
func regressions(baseline, candidate []*Episode, features []string) []api.Regression {
	s := search{features, float64(len(candidate)) / float64(len(baseline)+len(candidate))}
	byCause := map[string][]failure{}
	for i, e := range slices.Concat(baseline, candidate) {
		if e.failed() {
			byCause[e.Cause] = append(byCause[e.Cause], failure{e, i >= len(baseline)})
		}
	}
	found := []api.Regression{}
	for range listedRegressions {
		var best kind
		for _, cause := range slices.Sorted(maps.Keys(byCause)) {
			if k := s.clearest(byCause[cause]); k.score > best.score {
				best, best.Cause = k, cause
			}
		}
		if best.score < math.Log(float64(len(byCause))/alpha) || best.score == 0 {
			break
		}
		taken := map[*Episode]bool{}
		for _, f := range best.members {
			taken[f.Episode] = true
			if !f.ofCandidate {
				best.Baseline++
			} else if best.Candidate++; len(best.Examples) < listedExamples {
				best.Examples = append(best.Examples, f.Origin)
			}
		}
		byCause[best.Cause] = slices.DeleteFunc(byCause[best.Cause], func(f failure) bool { return taken[f.Episode] })
		found = append(found, best.Regression)
	}
	return found
}

// score returns the log likelihood ratio of so many of some failures being the candidate's, against equal agents.
func (s search) score(own, all int) float64 {
	k, rest := float64(own), float64(all-own)
	if k/s.share <= leastExcess*rest/(1-s.share) {
		return 0
	}
	return k*math.Log(k/(k+rest)/s.share) + rest*math.Log(max(rest, 1)/(k+rest)/(1-s.share))
}

// clearest returns all of one cause's failures, or those past a bound on a feature.
// A bound pays for the number of bounds that were tried, so that chance seldom makes one.
func (s search) clearest(failures []failure) kind {
	own := 0
	for _, f := range failures {
		if f.ofCandidate {
			own++
		}
	}
	best := kind{members: slices.Clone(failures), score: s.score(own, len(failures))}
	price := math.Log(2 * float64(len(s.features)) * max(math.Log2(float64(len(failures))), 1))
	sorted := slices.Clone(failures)
	for j, feature := range s.features {
		slices.SortFunc(sorted, func(a, b failure) int {
			return cmp.Or(cmp.Compare(a.State[j], b.State[j]), cmp.Compare(a.Ordinal, b.Ordinal))
		})
		below, cut, isAbove := 0, 0, false
		for i := 1; i < len(sorted); i++ {
			if sorted[i-1].ofCandidate {
				below++
			}
			low, high := s.score(below, i)-price, s.score(own-below, len(sorted)-i)-price
			if sorted[i-1].State[j] < sorted[i].State[j] && max(low, high) > best.score {
				best.score, cut, isAbove = max(low, high), i, high > low
			}
		}
		if cut == 0 {
			continue
		}
		bound := between(float64(sorted[cut-1].State[j]), float64(sorted[cut].State[j]))
		best.Regression, best.members = api.Regression{Feature: feature, Below: &bound}, slices.Clone(sorted[:cut])
		if isAbove {
			best.Above, best.Below, best.members = &bound, nil, slices.Clone(sorted[cut:])
		}
	}
	slices.SortFunc(best.members, func(a, b failure) int { return cmp.Compare(a.Ordinal, b.Ordinal) })
	return best
}

// between returns a number with few digits that lies strictly between two.
func between(low, high float64) float64 {
	power := math.Pow10(int(math.Ceil(-math.Log10((high - low) / 2))))
	return math.Round((low+high)/2*power)/power + 0
}
