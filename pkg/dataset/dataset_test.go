package dataset_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/brink-rl/brink/pkg/dataset"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/spec"
)

// hot is the value of x above which a state matches the risky rule.
const hot = 0.93

func schema() *spec.Schema {
	compiled, err := spec.Compile(spec.Settings{Features: []string{"x"}, History: 7, Risky: fmt.Sprint("x > ", hot)})
	if err != nil {
		panic(err)
	}
	return compiled
}

// randomEpisodes returns whole episodes with every kind of end.
func randomEpisodes(random *rand.Rand, count int) []episode.Segment {
	episodes := make([]episode.Segment, count)
	for i := range episodes {
		s := episode.Segment{Episode: fmt.Sprint(i), End: episode.End(random.IntN(4)), Actions: episode.Rows{Width: 1}}
		s.States = episode.Rows{Width: 1, Values: []float32{random.Float32()}}
		for range 1 + random.IntN(25) {
			s.States.Values = append(s.States.Values, random.Float32())
			s.Actions.Values = append(s.Actions.Values, random.Float32())
			s.Rewards = append(s.Rewards, random.Float32())
		}
		if s.End == episode.Fatal {
			s.Cause = "fall"
		}
		episodes[i] = s
	}
	return episodes
}

// scattered sends the episodes at once, a few steps of each in every batch. Every
// batch goes twice, and some segments claim a fatal end where their log was cut.
func scattered(random *rand.Rand, episodes []episode.Segment) episode.Source {
	var batches []*episode.Batch
	sent := make([]int, len(episodes))
	for {
		batch := &episode.Batch{Producer: "p", Sequence: uint64(len(batches)/2 + 1)}
		for i, s := range episodes {
			if sent[i] == s.Steps() {
				continue
			}
			through := min(sent[i]+1+random.IntN(4), s.Steps())
			part := s.Slice(sent[i], through)
			if through < s.Steps() && random.IntN(4) == 0 {
				part.End, part.Cut = episode.Fatal, true
			}
			sent[i] = through
			batch.Segments = append(batch.Segments, part)
		}
		if batch.Segments == nil {
			return episode.Batches(batches...)
		}
		batches = append(batches, batch, batch)
	}
}

func readAll(t *testing.T, source episode.Source, options dataset.Options) []*dataset.Episode {
	t.Helper()
	episodes, err := dataset.ReadAll(t.Context(), schema(), source, options)
	if err != nil {
		t.Fatal(err)
	}
	return episodes
}

func isFailure(s episode.Segment, i int) bool {
	return s.States.Values[i] > hot || i == s.Steps() && s.End == episode.Fatal
}

// naiveScored walks forward from a state, one step at a time.
func naiveScored(s episode.Segment, i, horizon int) dataset.Outcome {
	if isFailure(s, i) || i == s.Steps() {
		return dataset.Unseen
	}
	for next := i + 1; next <= i+horizon; next++ {
		switch {
		case next > s.Steps() && s.End == episode.Safe:
			return dataset.Survived
		case next > s.Steps():
			return dataset.Unseen
		case isFailure(s, next):
			return dataset.Failed
		}
	}
	return dataset.Survived
}

func TestOutcomesEqualTheirNaiveTwinHoweverALogIsSent(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	logged := randomEpisodes(random, 400)
	read := readAll(t, scattered(random, logged), dataset.Options{Strict: true})
	if len(read) != len(logged) {
		t.Fatalf("%d episodes were read as %d", len(logged), len(read))
	}
	for ordinal, e := range read {
		s, horizon := logged[ordinal], 1+random.IntN(12)
		if diff := cmp.Diff(s, e.Segment); diff != "" {
			t.Fatalf("episode %d differs: %s", ordinal, diff)
		}
		var survivors []float64
		risks, failed := make([]float64, s.States.Len()), false
		for i := range risks {
			want := naiveScored(s, i, horizon)
			if got := e.Scored(i, horizon); got != want {
				t.Fatalf("episode %d, state %d, horizon %d: got %v, want %v", ordinal, i, horizon, got, want)
			}
			risks[i], failed = random.Float64(), failed || isFailure(s, i)
			if want == dataset.Survived {
				survivors = append(survivors, risks[i])
			}
		}
		peak, seen := e.Peak(risks, horizon)
		if seen != (!failed && survivors != nil) || seen && peak != slices.Max(survivors) {
			t.Fatalf("episode %d has the peak %v, %v", ordinal, peak, seen)
		}
	}
}

func TestLongEpisodesComeInPiecesThatLoseNothing(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	logged := randomEpisodes(random, 100)
	steps := make([]int, len(logged))
	for _, e := range readAll(t, scattered(random, logged), dataset.Options{MaxSteps: 5}) {
		from := steps[e.Ordinal]
		steps[e.Ordinal] += e.Steps()
		if diff := cmp.Diff(logged[e.Ordinal].Slice(from, from+e.Steps()), e.Segment); diff != "" || e.Steps() > 8 {
			t.Fatalf("a piece of episode %d has %d steps: %s", e.Ordinal, e.Steps(), diff)
		}
		for i := range e.States.Len() {
			if past := e.Before(i, 7); !slices.Equal(past.Values, logged[e.Ordinal].States.Values[max(from+i-7, 0):from+i]) {
				t.Fatalf("episode %d has the past %v at step %d", e.Ordinal, past, from+i)
			}
			if (e.Fate(i) == dataset.Fate{End: episode.Fatal, Cause: e.Fate(i).Cause}) != isFailure(logged[e.Ordinal], from+i) {
				t.Fatalf("episode %d has the fate %+v at step %d", e.Ordinal, e.Fate(i), from+i)
			}
		}
	}
	for ordinal, s := range logged {
		if steps[ordinal] != s.Steps() {
			t.Errorf("episode %d has %d of its %d steps", ordinal, steps[ordinal], s.Steps())
		}
	}
}

func states(values ...float32) episode.Rows { return episode.Rows{Width: 1, Values: values} }

func TestNoOutcomeReachesAcrossAGap(t *testing.T) {
	read := readAll(t, episode.Batches(&episode.Batch{Producer: "p", Sequence: 1, Segments: []episode.Segment{
		{Episode: "e", States: states(0.1, 0.2)},
		{Episode: "e", FirstStep: 3, States: states(0.4, 0.5), End: episode.Fatal},
	}}), dataset.Options{})
	if len(read) != 2 || read[1].Ordinal != 0 || read[0].Scored(0, 10) != dataset.Unseen || read[1].Scored(0, 10) != dataset.Failed {
		t.Errorf("got %+v", read)
	}
}

func TestAFaultyBatchIsLeftOutUnlessReadingIsStrict(t *testing.T) {
	log := episode.Batches(
		&episode.Batch{Producer: "p", Sequence: 1, Segments: []episode.Segment{{Episode: "empty"}}},
		&episode.Batch{Producer: "p", Sequence: 2, Segments: []episode.Segment{{Episode: "e", States: states(0, 0)}}})
	if read := readAll(t, log, dataset.Options{}); len(read) != 1 || read[0].Ordinal != 0 || read[0].Position != 2 {
		t.Errorf("got %+v", read)
	}
	if _, err := dataset.ReadAll(t.Context(), schema(), log, dataset.Options{Strict: true}); err == nil {
		t.Error("a strict reading took it")
	}
}

func TestASelectionHoldsWhatKeepWouldRead(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 3))
	log := scattered(random, randomEpisodes(random, 30))
	want := readAll(t, log, dataset.Options{Keep: func(e *dataset.Episode) bool { return e.Ordinal%3 == 1 }})
	got := readAll(t, dataset.Select(t.Context(), schema(), log, func(ordinal int64) bool { return ordinal%3 == 1 }), dataset.Options{})
	for _, e := range got {
		e.Ordinal = 3*e.Ordinal + 1
	}
	if diff := cmp.Diff(want, got); diff != "" || len(got) != 10 {
		t.Errorf("%d episodes were selected: %s", len(got), diff)
	}
}

func TestReadingStopsWhenCancelled(t *testing.T) {
	random := rand.New(rand.NewPCG(4, 4))
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := dataset.ReadAll(ctx, schema(), scattered(random, randomEpisodes(random, 5)), dataset.Options{}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func ExampleCounts() {
	truncated := &dataset.Episode{Segment: episode.Segment{States: states(0, 0, 0, 0, 0, 0), End: episode.Truncated}}
	var counts dataset.Counts
	counts.Add(truncated, 3)
	fmt.Printf("%+v\n", counts)
	// Output: {Survived:3 Failed:0 Unseen:2}
}
