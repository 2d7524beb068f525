package overlap

import (
	"cmp"
	"math"
	"slices"
	"sort"
)

// common is the number of held logs past which a hash that they all have tells nothing.
const common = 16

// A pair is a new log and a held one, by their indexes.
type pair struct{ log, held int }

// overlapping returns the pairs that share more than two runs of one task would by chance.
func overlapping(logs, held []outline) []pair {
	found := slices.Concat(byEpisodes(logs, held), byTransitions(logs, held), byStretches(logs, held))
	slices.SortFunc(found, func(a, b pair) int { return cmp.Or(a.log-b.log, a.held-b.held) })
	return slices.Compact(found)
}

// repeats returns how many of the sketched transitions occur more than once.
func (o outline) repeats() (count int) {
	for _, hash := range o.sketch {
		count += int(hash & 1)
	}
	return count
}

// isDiscrete reports whether the task has so few states that equal ones mean little.
func (o outline) isDiscrete() bool { return !o.fractions || 10*o.repeats() > len(o.sketch) }

// mostOf reports whether the shared items are two thirds of either side's. Of
// the items that occur once in a run, another run has at most 1/e once by chance.
func mostOf(shared, ours, theirs int) bool { return 3*shared >= 2*min(ours, theirs) }

// A place is an episode of a held log.
type place struct{ held, episode int }

// once returns, by hash, the episodes whose hash no other episode of the log has.
func once(marks []mark, hashOf func(mark) uint64) map[uint64]int {
	index, seen := map[uint64]int{}, map[uint64]bool{}
	for i, m := range marks {
		hash := hashOf(m)
		if seen[hash] {
			delete(index, hash)
		} else {
			index[hash], seen[hash] = i, true
		}
	}
	return index
}

// matches calls each with the episodes of a new and a held log that alone in their logs have
// a hash, and share it. It returns how many episodes of each log are alone in that way.
func matches(logs, held []outline, hashOf func(mark) uint64, each func(p pair, ours, theirs int)) (inLogs, inHeld []int) {
	places := map[uint64][]place{}
	for h, o := range held {
		index := once(o.marks, hashOf)
		inHeld = append(inHeld, len(index))
		for hash, e := range index {
			places[hash] = append(places[hash], place{h, e})
		}
	}
	for l, o := range logs {
		index := once(o.marks, hashOf)
		inLogs = append(inLogs, len(index))
		for hash, e := range index {
			if len(places[hash]) > common {
				continue
			}
			for _, at := range places[hash] {
				each(pair{l, at.held}, e, at.episode)
			}
		}
	}
	return inLogs, inHeld
}

func discreteness(outlines []outline) []bool {
	discrete := make([]bool, len(outlines))
	for i, o := range outlines {
		discrete[i] = o.isDiscrete()
	}
	return discrete
}

// byEpisodes finds logs that share whole episodes.
func byEpisodes(logs, held []outline) (found []pair) {
	// Among real numbers, two episodes that start alike are one episode or have
	// one seed. Seeded ones mostly part, so it is a vote.
	votes, ourDiscrete, theirDiscrete := map[pair]int{}, discreteness(logs), discreteness(held)
	matches(logs, held, func(m mark) uint64 { return m.start }, func(p pair, ours, theirs int) {
		switch {
		case ourDiscrete[p.log] || theirDiscrete[p.held]:
		case logs[p.log].marks[ours].path == held[p.held].marks[theirs].path:
			votes[p]++
		default:
			votes[p]--
		}
	})
	for p, vote := range votes {
		if vote > 0 {
			found = append(found, p)
		}
	}

	// In any task, another run seldom has most of the episodes that one has only once, and seldom in the same places.
	const least, leastInPlace = 6, 2
	shared, inPlace := map[pair]int{}, map[pair]int{}
	ours, theirs := matches(logs, held, func(m mark) uint64 { return m.path }, func(p pair, ours, theirs int) {
		shared[p]++
		if ours == theirs {
			inPlace[p]++
		}
	})
	for p, count := range shared {
		if (count >= least || inPlace[p] >= leastInPlace) && mostOf(count, ours[p.log], theirs[p.held]) {
			found = append(found, p)
		}
	}

	// A log that only repeats itself is known by being the same throughout.
	byPaths := map[uint64][]int{}
	for h, o := range held {
		if len(o.marks) > 1 {
			byPaths[o.paths()] = append(byPaths[o.paths()], h)
		}
	}
	for l, o := range logs {
		for _, h := range byPaths[o.paths()] {
			found = append(found, pair{l, h})
		}
	}
	return found
}

func (o outline) paths() (sum uint64) {
	for i, m := range o.marks {
		sum += placed(m.path, uint64(i))
	}
	return sum
}

// byTransitions finds logs that share steps though their episodes differ: each was edited, or there are few.
func byTransitions(logs, held []outline) (found []pair) {
	const least, leastMet, leastDiscrete = 2, 8, 64
	owners := map[uint64][]int{}
	for h, o := range held {
		for _, hash := range o.sketch {
			if hash&1 == 0 {
				owners[hash] = append(owners[hash], h)
			}
		}
	}
	for l, ours := range logs {
		shared := map[int]int{}
		for _, hash := range ours.sketch {
			if len(owners[hash]) <= common {
				for _, h := range owners[hash] {
					shared[h]++
				}
			}
		}
		for h, count := range shared {
			theirs := held[h]
			if count < least || count < leastDiscrete && (ours.isDiscrete() || theirs.isDiscrete()) {
				continue
			}
			bound := min(ours.bound(), theirs.bound())
			// Runs that start apart never meet in a task that does not repeat itself.
			met := count >= leastMet && ours.fractions && ours.repeats()+theirs.repeats() == 0 && !shareStart(ours, theirs)
			if met || mostOf(count, ours.singles(bound), theirs.singles(bound)) {
				found = append(found, pair{l, h})
			}
		}
	}
	return found
}

// bound returns the hash up to which the sketch has every transition.
func (o outline) bound() uint64 {
	if len(o.sketch) < sketchSize {
		return math.MaxUint64
	}
	return o.sketch[len(o.sketch)-1]
}

// singles returns how many of the sketched transitions up to a bound occur once.
func (o outline) singles(bound uint64) int {
	o.sketch = o.sketch[:sort.Search(len(o.sketch), func(i int) bool { return o.sketch[i] > bound })]
	return len(o.sketch) - o.repeats()
}

func shareStart(a, b outline) bool {
	starts := map[uint64]bool{}
	for _, m := range a.marks {
		starts[m.start] = true
	}
	return slices.ContainsFunc(b.marks, func(m mark) bool { return starts[m.start] })
}

// byStretches finds logs that share a stretch of consecutive episodes which is
// too unlikely to have happened twice, given how often each episode happens.
func byStretches(logs, held []outline) (found []pair) {
	const oddsAgainst = 16 // bits
	paths, starts, totals := map[uint64]float64{}, map[uint64]float64{}, [2]float64{}
	for side, outlines := range [][]outline{logs, held} {
		for _, o := range outlines {
			totals[side] += float64(len(o.marks))
			for _, m := range o.marks {
				paths[m.path]++
				starts[m.start]++
			}
		}
	}
	isDiscrete := slices.ContainsFunc(logs, outline.isDiscrete)
	bits := func(m mark) float64 {
		if isDiscrete {
			return math.Log2((totals[0] + totals[1]) / paths[m.path])
		}
		return math.Log2(starts[m.start] / paths[m.path]) // a seed may have chosen the start
	}
	enough := math.Log2(totals[0]*totals[1]) + oddsAgainst

	owners := map[uint64][]int{}
	for l, o := range logs {
		stretches(o.marks, bits, enough, func(hash uint64) { owners[hash] = append(owners[hash], l) })
	}
	for h, o := range held {
		met := map[int]bool{}
		stretches(o.marks, bits, enough, func(hash uint64) {
			for _, l := range owners[hash] {
				met[l] = true
			}
		})
		for l := range met {
			found = append(found, pair{l, h})
		}
	}
	return found
}

// stretches calls each with the hash of every shortest stretch of episodes that has enough bits.
func stretches(marks []mark, bits func(mark) float64, enough float64, each func(hash uint64)) {
	// Bits are summed as whole numbers, so that a stretch ends alike wherever it lies.
	const unit = 1 << 16
	weight := func(i int) int64 { return int64(unit * bits(marks[i])) }
	link := func(i int) uint64 { return mix(mix(marks[i].path) + marks[i+1].path) }
	var sum int64
	var links uint64
	first := 0
	for last := range marks {
		sum += weight(last)
		if last > first {
			links += link(last - 1)
		}
		for ; first < last && float64(sum) >= unit*enough; first++ {
			each(links)
			sum, links = sum-weight(first), links-link(first)
		}
	}
}
