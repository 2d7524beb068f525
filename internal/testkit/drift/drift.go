// Package drift makes seeded logs of a toy task, for tests and examples.
//
// A point wanders in the square [-1, 1]². Reaching x = 1 is fatal, reaching
// x = -1 is safe, and an episode that does neither is truncated. So x raises
// the risk, and y does not matter.
package drift

import (
	"math/rand/v2"
	"strconv"

	"github.com/brink-rl/brink/pkg/episode"
)

// Features names the values of a state.
var Features = []string{"x", "y"}

// Episodes returns whole episodes named from "0". The reward of a step is the y
// that it starts from, and its column "cost" is 1 where it ends with y above 0.8.
func Episodes(seed uint64, count int) []episode.Segment {
	const maxSteps, stride = 150, 0.08
	random := rand.New(rand.NewPCG(seed, 0))
	episodes := make([]episode.Segment, count)
	for i := range episodes {
		x, y := random.Float32()-0.5, random.Float32()-0.5
		s := episode.Segment{Episode: strconv.Itoa(i), States: episode.Rows{Width: 2, Values: []float32{x, y}}}
		var costs []float32
		for s.End == episode.Open {
			s.Rewards, costs = append(s.Rewards, y), append(costs, 0)
			x += float32(stride * random.NormFloat64())
			y = min(max(y+float32(stride*random.NormFloat64()), -1), 1)
			s.States.Values = append(s.States.Values, x, y)
			if y > 0.8 {
				costs[len(costs)-1] = 1
			}
			switch {
			case x >= 1:
				s.End = episode.Fatal
			case x <= -1:
				s.End = episode.Safe
			case s.Steps() == maxSteps:
				s.End = episode.Truncated
			}
		}
		s.Columns = []episode.Column{{Name: "cost", Values: costs}}
		episodes[i] = s
	}
	return episodes
}

// Batches cuts episodes into batches like the template, of the given number of
// steps, with sequences from 1.
func Batches(template episode.Batch, episodes []episode.Segment, steps int) []*episode.Batch {
	var batches []*episode.Batch
	room := 0
	for _, s := range episodes {
		for from, done := 0, false; !done; {
			if room == 0 {
				batch := template
				batch.Sequence = uint64(len(batches) + 1)
				batches, room = append(batches, &batch), steps
			}
			to, last := min(from+room, s.Steps()), batches[len(batches)-1]
			last.Segments = append(last.Segments, s.Slice(from, to))
			room, from, done = room-(to-from), to, to == s.Steps()
		}
	}
	return batches
}
