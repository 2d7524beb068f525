package inspect_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/brink-rl/brink/internal/engine"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/spec"
)

// drift returns an episode that starts near the origin, and ends where it leaves the unit square.
func drift(random *rand.Rand) episode.Segment {
	x, y := 0.02*random.NormFloat64(), 0.02*random.NormFloat64()
	vx, vy := 0.02+0.01*random.Float64(), 0.01*random.NormFloat64()
	s := episode.Segment{States: episode.Rows{Width: 2}, End: episode.Safe}
	for ; x < 1; x, y = x+vx, y+vy {
		s.States.Values = append(s.States.Values, float32(x), float32(y))
	}
	if math.Abs(y) > 0.4 {
		s.End = episode.Fatal
	}
	return s
}

// turns returns the batches of a producer that runs its episodes four at a time, seven steps to a turn.
func turns(producer string, episodes []episode.Segment) (batches []*episode.Batch) {
	const steps = 7
	for i := range episodes {
		episodes[i].Episode = fmt.Sprint(i)
	}
	for group := range slices.Chunk(episodes, 4) {
		for first := 0; ; first += steps {
			batch := &episode.Batch{Producer: producer, Sequence: uint64(len(batches) + 1)}
			for _, s := range group {
				if first < s.Steps() {
					batch.Segments = append(batch.Segments, s.Slice(first, min(first+steps, s.Steps())))
				}
			}
			if len(batch.Segments) == 0 {
				break
			}
			batches = append(batches, batch)
		}
	}
	return batches
}

func TestOnlyTheFaultyProducerIsNamed(t *testing.T) {
	faults := map[string]func(*rand.Rand, int, *episode.Segment){
		"": func(*rand.Rand, int, *episode.Segment) {},
		api.Jumps: func(random *rand.Rand, _ int, s *episode.Segment) {
			s.States.Values = append(s.States.Values, drift(random).States.Values...)
		},
		api.Padding: func(_ *rand.Rand, _ int, s *episode.Segment) {
			s.States.Values, s.End = append(s.States.Values, make([]float32, 6)...), episode.Truncated
		},
		api.ResetAsFinal: func(random *rand.Rand, _ int, s *episode.Segment) {
			copy(s.States.Row(s.Steps()), drift(random).States.Row(0))
		},
		api.Wild: func(_ *rand.Rand, i int, s *episode.Segment) {
			if i == 3 {
				s.States.Values[9] = 9999
			}
		},
		api.Stuck: func(_ *rand.Rand, i int, s *episode.Segment) {
			if i == 3 {
				s.States.Values = append(s.States.Values, slices.Repeat(s.States.Row(s.Steps()), 3000)...)
			}
		},
		api.FewSurvivals: func(random *rand.Rand, _ int, s *episode.Segment) {
			s.States = s.States.Slice(0, 8+random.IntN(10))
			if s.End == episode.Safe {
				s.End = episode.Truncated
			}
		},
	}
	for kind, spoil := range faults {
		random := rand.New(rand.NewPCG(1, 1))
		var good, bad []episode.Segment
		for i := range 120 {
			good, bad = append(good, drift(random)), append(bad, drift(random))
			spoil(random, i, &bad[i])
		}
		source := episode.Batches(slices.Concat(turns("good", good), turns("bad", bad))...)
		w, err := engine.Build(t.Context(), spec.Settings{Features: []string{"x", "y"}}, source, engine.BuildOptions{})
		if err != nil {
			t.Fatal(err)
		}
		stored, err := engine.OpenReplica(w.Snapshot())
		if err != nil {
			t.Fatal(err)
		}
		signs := stored.Summary().Damage
		named := slices.ContainsFunc(signs, func(sign api.Damage) bool { return sign.Kind == kind })
		blamed := slices.ContainsFunc(signs, func(sign api.Damage) bool { return sign.Producer != "bad" || kind == "" })
		if named != (kind != "") || blamed {
			t.Errorf("%q gave %v", kind, signs)
		}
	}
}
