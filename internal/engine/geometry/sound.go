package geometry

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/brink-rl/brink/internal/engine/stategraph"
	"github.com/brink-rl/brink/internal/kernel/rowwise"
	"github.com/brink-rl/brink/pkg/episode"
)

// A sample is some of a log's states, in order.
type sample []row

type row struct {
	state    []float32
	episode  int64
	producer string
}

func (s sample) states(yield func([]float32) bool) {
	for _, r := range s {
		if !yield(r.state) {
			return
		}
	}
}

// isDiscrete reports whether so few states are distinct that each can be a node.
func (s sample) isDiscrete() bool {
	distinct, most := map[uint64]bool{}, int(stategraph.NodeShare*float64(len(s)))
	for state := range s.states {
		distinct[episode.HashState(state)] = true
		if len(distinct) > most {
			return false
		}
	}
	return true
}

func (s sample) isWhole() bool {
	return !slices.ContainsFunc(s, func(r row) bool { return !isWhole(r.state) })
}

// Bounds hold a least and a greatest value for each feature.
type Bounds struct {
	Low  []float32 `json:"low"`
	High []float32 `json:"high"`
}

// Outside returns the first feature of a state that is out of bounds, or -1.
func (b *Bounds) Outside(state []float32) int {
	for i, v := range state {
		if v < b.Low[i] || v > b.High[i] {
			return i
		}
	}
	return -1
}

const (
	// fewestVoters is how many episodes it takes to say what is ordinary.
	fewestVoters = 5
	// A value is wild if it is this many times as far from the middle as any ordinary episode goes.
	wild = 8
	// A value is reported if it is this many times as far.
	remarkable = 32
)

// sound returns the sample without wild states, and with no episode far larger than the rest.
// Each episode has one vote, whatever its size. The bounds are those of Geometry.Usual.
func (s sample) sound(width int) (sample, *Bounds) {
	voters := s.voters(func(_ int, r row) int64 { return r.episode })
	if len(voters) < fewestVoters { // stretches of the few episodes vote instead
		const stretch = 16
		voters = s.voters(func(i int, _ row) int64 { return int64(i / stretch) })
	}
	if len(voters) < fewestVoters {
		return s, nil
	}
	tame, usual := Bounds{make([]float32, width), make([]float32, width)}, Bounds{make([]float32, width), make([]float32, width)}
	for f := range width {
		middle, reach := ordinary(voters, f)
		tame.Low[f], tame.High[f] = around(middle, float64(wild*reach))
		usual.Low[f], usual.High[f] = around(middle, float64(remarkable*reach))
	}
	kept := slices.DeleteFunc(slices.Clone(s), func(r row) bool { return tame.Outside(r.state) >= 0 })
	if len(kept) == 0 {
		return s, nil
	}
	return kept.fair(), &usual
}

func around(middle, reach float64) (low, high float32) {
	return float32(max(middle-reach, -math.MaxFloat32)), float32(min(middle+reach, math.MaxFloat32))
}

// A voter is the range of an episode's sampled states.
type voter struct {
	Bounds
	producer string
}

// voters returns those of the groups of rows, or of an even choice among many.
func (s sample) voters(groupOf func(int, row) int64) []*voter {
	const most = 512
	numbers := map[int64]int{}
	for i, r := range s {
		if _, seen := numbers[groupOf(i, r)]; !seen {
			numbers[groupOf(i, r)] = len(numbers)
		}
	}
	every := len(numbers)/most + 1
	var voters []*voter
	for i, r := range s {
		switch number := numbers[groupOf(i, r)]; {
		case number%every != 0:
		case number/every == len(voters):
			voters = append(voters, &voter{Bounds{slices.Clone(r.state), slices.Clone(r.state)}, r.producer})
		default:
			rowwise.Bound(voters[number/every].Low, voters[number/every].High, r.state)
		}
	}
	return voters
}

// A vote is how far an episode takes a feature from its middle.
type vote struct {
	reach    float64
	producer string
}

// ordinary returns a feature's middle, and how far from it the ordinary episodes go.
// The others lie beyond a wide gap, and are few or come from few of the producers.
// A tail with no gap, however long, is ordinary.
func ordinary(voters []*voter, feature int) (middle, reach float64) {
	middles := make([]float64, len(voters))
	for i, v := range voters {
		middles[i] = (float64(v.Low[feature]) + float64(v.High[feature])) / 2
	}
	slices.Sort(middles)
	middle = middles[len(middles)/2]

	var votes []vote
	for _, v := range voters {
		if reach := max(middle-float64(v.Low[feature]), float64(v.High[feature])-middle); reach > 0 {
			votes = append(votes, vote{reach, v.producer})
		}
	}
	if len(votes) < fewestVoters {
		return middle, math.Inf(1)
	}
	slices.SortStableFunc(votes, func(a, b vote) int { return cmp.Compare(a.reach, b.reach) })
	for i := (len(votes) + 1) / 2; i < len(votes); i++ {
		if votes[i].reach <= wild*votes[i-1].reach {
			continue
		}
		if beyond := votes[i:]; len(beyond) <= max(1, len(votes)/10) || areOutsiders(beyond, votes[:i]) {
			return middle, votes[i-1].reach
		}
	}
	return middle, votes[len(votes)-1].reach
}

// areOutsiders reports whether the votes beyond a gap come from producers that
// cast most of their votes there, while more producers cast none.
func areOutsiders(beyond, within []vote) bool {
	margins, others := map[string]int{}, map[string]bool{}
	for _, v := range beyond {
		margins[v.producer]++
	}
	for _, v := range within {
		if _, suspect := margins[v.producer]; suspect {
			margins[v.producer]--
		} else {
			others[v.producer] = true
		}
	}
	for _, margin := range margins {
		if margin <= 0 {
			return false
		}
	}
	return len(others) >= len(margins)
}

// fair thins each episode that has over four times the rows of nine in ten.
func (s sample) fair() sample {
	const factor, fewest = 4, 10
	sizes := map[int64]int{}
	for _, r := range s {
		sizes[r.episode]++
	}
	if len(sizes) < fewest {
		return s
	}
	sorted := slices.Sorted(maps.Values(sizes))
	most, seen := factor*sorted[len(sorted)*9/10-1], map[int64]int{}
	return slices.DeleteFunc(s, func(r row) bool {
		size, i := sizes[r.episode], seen[r.episode]
		seen[r.episode]++
		return size > most && i*most%size >= most
	})
}
