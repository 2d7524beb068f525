package dataset

import (
	"math"
	"reflect"
	"strconv"
	"testing"

	"github.com/brink-rl/brink/internal/testkit/drift"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/spec"
)

// rareFailures returns episodes of ten states, of which one in a hundred fails.
func rareFailures(count int) []episode.Segment {
	episodes := make([]episode.Segment, count)
	for i := range episodes {
		episodes[i] = episode.Segment{Episode: strconv.Itoa(i), States: episode.Rows{Width: 2, Values: make([]float32, 20)}, End: episode.Safe}
		if i%100 == 50 {
			episodes[i].End = episode.Fatal
		}
	}
	return episodes
}

func sampleOf(t *testing.T, seed uint64, room int, batches []*episode.Batch) []*Episode {
	schema, err := spec.Compile(spec.Settings{Features: drift.Features, Seed: seed})
	if err != nil {
		t.Fatal(err)
	}
	s := newSampler(schema, room)
	for i, batch := range batches {
		s.Add(1, batch)
		if i%97 == 0 {
			s.Sample() // which must change nothing
		}
	}
	return s.Sample()
}

func TestALogThatFitsIsItsOwnSample(t *testing.T) {
	batches := drift.Batches(episode.Batch{Producer: "p"}, rareFailures(100), 7)
	watched := drift.Batches(episode.Batch{Producer: "q", Mode: episode.Monitor}, rareFailures(10), 7)
	sample := sampleOf(t, 0, 1000, append(batches, watched...))
	for i, e := range sample {
		if e.Ordinal != int64(i) || e.Weight != 1 || e.Steps() != 9 {
			t.Fatalf("episode %d is %+v", i, e)
		}
	}
	if len(sample) != 100 {
		t.Errorf("%d episodes were kept", len(sample))
	}
}

func TestASampleKeepsRareFailuresAndIsWeightedBack(t *testing.T) {
	const count, room, seeds = 5000, 5000, 20
	episodes := rareFailures(count)
	var all, failed, early float64
	for seed := range uint64(seeds) {
		sample := sampleOf(t, seed, room, drift.Batches(episode.Batch{Producer: "p"}, episodes, 64))
		failures, recent := 0, 0
		for _, e := range sample {
			all += e.Weight / seeds
			if e.Failed() {
				failures, failed = failures+1, failed+e.Weight/seeds
			}
			if e.Ordinal < count/2 {
				early += e.Weight / seeds
			} else {
				recent++
			}
		}
		if len(sample) != room/10 || failures < 48 || recent < len(sample)*11/20 {
			t.Errorf("of %d episodes, %d failed and %d are recent", len(sample), failures, recent)
		}
		if seed == 0 && !reflect.DeepEqual(sample, sampleOf(t, seed, room, drift.Batches(episode.Batch{Producer: "p"}, episodes, 5))) {
			t.Error("the sample depends on the batches")
		}
	}
	for want, got := range map[float64]float64{count: all, count / 100: failed, count / 2: early} {
		if math.Abs(got/want-1) > 0.05 {
			t.Errorf("the weights add up to %.0f, not %.0f", got, want)
		}
	}
}

func TestASamplerFollowsOnlySomeOfVeryManyRunningEpisodes(t *testing.T) {
	episodes := rareFailures(2000)
	for i := range episodes {
		episodes[i].End = episode.Open
	}
	sample, total := sampleOf(t, 0, 32_000, drift.Batches(episode.Batch{Producer: "p"}, episodes, 900)), 0.0
	for _, e := range sample {
		total += e.Weight
	}
	if len(sample) > 400 || math.Abs(total/2000-1) > 0.25 {
		t.Errorf("%d episodes stand for %.0f", len(sample), total)
	}
}
