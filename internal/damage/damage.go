// Package damage looks for the signs that a log was recorded wrongly.
package damage

import (
	"fmt"
	"math"
	"slices"

	"github.com/brink-rl/brink/pkg/episode"
)

// A Watcher is shown one file's segments in order.
type Watcher struct {
	jumps *jumps

	inEpisode    bool
	starts       map[uint64]int // by the hash of an episode's first state
	episodes     int
	fatalEnds    []fatalEnd
	afterFatal   bool // the latest episode is the last of fatalEnds
	firstIsZero  bool // of the current episode
	states       int  // of the current episode
	zeros        int  // its latest states that are all zeros
	leavesZero   bool // some episode starts at all zeros and moves on
	hasFractions bool
	padded       [3]sighting // episodes that end in at least each of paddings
}

type fatalEnd struct {
	state        uint64
	episode      string
	nextStartsSo bool
}

// A sighting counts something, and keeps the place of the first.
type sighting struct {
	count   int
	episode string
	step    int64
}

func (s *sighting) add(episode string, step int64) {
	if s.count++; s.count == 1 {
		s.episode, s.step = episode, step
	}
}

// paddings are the runs of zero states that are suspect: among real numbers, on
// a grid, and, in a third of the episodes, where an agent may well linger at zero.
var paddings = [3]int{1, 2, 8}

// New returns a watcher of states with the given features.
func New(features []string) *Watcher {
	return &Watcher{jumps: newJumps(features), starts: map[uint64]int{}}
}

// Watch takes the next segment.
func (w *Watcher) Watch(s *episode.Segment) {
	first, last := s.States.Row(0), s.States.Row(s.Steps())
	if !w.inEpisode {
		w.begin(first)
	}
	w.jumps.watch(s)
	w.hasFractions = w.hasFractions || slices.ContainsFunc(first, func(v float32) bool { return float64(v) != math.Trunc(float64(v)) })
	zeros := 0
	for zeros < s.Steps() && isZero(s.States.Row(s.Steps()-zeros)) {
		zeros++
	}
	if zeros < s.Steps() {
		w.zeros = 0
	}
	w.zeros, w.states = w.zeros+zeros, w.states+s.Steps()
	if w.inEpisode = s.End == episode.Open; w.inEpisode {
		return
	}
	w.leavesZero = w.leavesZero || w.firstIsZero && w.zeros < w.states
	for i, least := range paddings {
		if w.zeros >= least {
			w.padded[i].add(s.Episode, 0)
		}
	}
	if w.afterFatal = s.End == episode.Fatal && w.states > 1; w.afterFatal {
		w.fatalEnds = append(w.fatalEnds, fatalEnd{state: episode.HashState(last), episode: s.Episode})
	}
}

func (w *Watcher) begin(first []float32) {
	state := episode.HashState(first)
	w.episodes++
	w.jumps.addStart(first)
	w.starts[state]++
	if w.afterFatal {
		end := &w.fatalEnds[len(w.fatalEnds)-1]
		end.nextStartsSo = end.state == state
	}
	w.firstIsZero, w.states, w.zeros = isZero(first), 1, 0
	if w.firstIsZero {
		w.zeros = 1
	}
}

func isZero(state []float32) bool {
	return !slices.ContainsFunc(state, func(v float32) bool { return v != 0 })
}

// Signs describes what was seen, each with its likely cause.
func (w *Watcher) Signs() []string {
	return slices.DeleteFunc([]string{w.ResetAsFinal(), w.jumps.sign(), w.padding()}, func(sign string) bool { return sign == "" })
}

// ResetAsFinal describes the fatal states that are also starts, or returns "".
// Where no two episodes start
// alike, even one is no accident; among few states, it must be a habit.
func (w *Watcher) ResetAsFinal() string {
	var next, anywhere sighting
	for _, end := range w.fatalEnds {
		if end.nextStartsSo {
			next.add(end.episode, 0)
		}
		if w.starts[end.state] > 0 {
			anywhere.add(end.episode, 0)
		}
	}
	seen, allDiffer := next, len(w.starts) == w.episodes
	if allDiffer && 2*anywhere.count >= len(w.fatalEnds) {
		seen = anywhere // environments were interleaved
	}
	if seen.count == 0 || !allDiffer && 4*seen.count < len(w.fatalEnds) {
		return ""
	}
	return fmt.Sprintf("%d of %d fatal episodes end in the state that the next episode starts in (first: episode %.40q). "+
		"The reset observation was probably logged in place of the final one: log info's final_obs or terminal_observation. "+
		"Or a vector environment's reset was logged as a step: leave out the row after each end", seen.count, len(w.fatalEnds), seen.episode)
}

func (w *Watcher) padding() string {
	seen := w.padded[1]
	if w.leavesZero || len(w.jumps.features) == 1 {
		if seen = w.padded[2]; 3*seen.count < w.episodes {
			return ""
		}
	} else if w.hasFractions {
		seen = w.padded[0]
	}
	if seen.count == 0 {
		return ""
	}
	return fmt.Sprintf("%d of %d episodes end in all-zero states (first: episode %.40q). "+
		"That looks like padding or an unfilled buffer, which would be taken for real states: remove those rows", seen.count, w.episodes, seen.episode)
}
