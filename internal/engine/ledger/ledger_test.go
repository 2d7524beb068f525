package ledger_test

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/brink-rl/brink/internal/engine/ledger"
	"github.com/brink-rl/brink/internal/wire"
	"github.com/brink-rl/brink/pkg/episode"
)

func segment(name string, first int64, end episode.End, states ...float32) episode.Segment {
	return episode.Segment{Episode: name, FirstStep: first, End: end, States: episode.Rows{Width: 1, Values: states}}
}

func batch(producer string, sequence int, segments ...episode.Segment) *episode.Batch {
	return &episode.Batch{Producer: producer, Sequence: uint64(sequence), Segments: segments}
}

func follow(t *testing.T, follower, l *ledger.Ledger) {
	t.Helper()
	var changes wire.Writer
	l.Write(&changes, false)
	r := wire.NewReader(changes)
	if follower.Apply(r); r.Finish() != nil {
		t.Fatal(r.Err())
	}
}

func TestBatchesInAnyOrderAreAdmittedOnce(t *testing.T) {
	for seed := range uint64(100) {
		random := rand.New(rand.NewPCG(seed, 6))
		l, other := ledger.New(), ledger.New()
		seen, sequences, highest := map[[2]int]bool{}, map[int]bool{}, 0
		for range 120 {
			// Even sequences come in two parts.
			sequence := 1 + random.IntN(40)
			b := batch("p", sequence, segment("e", 0, episode.Safe, 0))
			if sequence%2 == 0 {
				b.Part = uint8(random.IntN(2))
				b.More = b.Part == 0
			}
			key := [2]int{sequence, int(b.Part)}
			if runs, _ := l.Admit(1, b); (runs != nil) == seen[key] {
				t.Fatalf("seed %d: %v was seen before: %v, and admitted: %v", seed, key, seen[key], runs != nil)
			}
			seen[key], sequences[sequence], highest = true, true, max(highest, sequence)
			follow(t, other, l)
			l, other = other, l
		}
		if gaps := l.Counts().Gaps; gaps != int64(highest-len(sequences)) {
			t.Fatalf("seed %d: %d gaps, want %d", seed, gaps, highest-len(sequences))
		}
	}
}

func TestOnlyTheSameStepAndStateContinueAnEpisode(t *testing.T) {
	l := ledger.New()
	runs, _ := l.Admit(1, batch("p", 1,
		segment("e", 0, episode.Open, 1, 2),
		segment("e", 1, episode.Open, 2, 3),
		segment("e", 3, episode.Open, 3, 4),  // skips a step
		segment("e", 4, episode.Fatal, 9, 5), // another state
		segment("e", 5, episode.Open, 5, 6),  // after the end
	))
	other, _ := l.Admit(2, batch("q", 1, segment("e", 6, episode.Open, 6, 7)))
	var got []string
	for _, run := range append(runs, other...) {
		got = append(got, fmt.Sprint(run.Ordinal, run.Continues))
	}
	if !slices.Equal(got, []string{"0 false", "0 true", "0 false", "0 false", "1 false", "2 false"}) || l.Counts().Fragments != 4 {
		t.Errorf("got %q and %+v", got, l.Counts())
	}
}

func TestItForgetsTheQuietButNoLogFile(t *testing.T) {
	l, follower := ledger.New(), ledger.New()
	file, early := batch(episode.LoadPrefix+"f", 1, segment("e", 0, episode.Safe, 0)), batch("early", 1, segment("e", 0, episode.Open, 0))
	l.Admit(1, file)
	l.Admit(2, early)
	var abandoned []int64
	for i := range ledger.MaxProducers + 10 {
		_, lost := l.Admit(3, batch(fmt.Sprint(i), 1, segment("open", 0, episode.Open, 0), segment("ended", 0, episode.Safe, 0)))
		if abandoned = append(abandoned, lost...); i%40_000 == 0 {
			follow(t, follower, l)
		}
	}
	follow(t, follower, l)
	if episodes := l.Episodes(); len(episodes) > ledger.MaxOpenEpisodes+ledger.MaxEpisodes || !reflect.DeepEqual(episodes, follower.Episodes()) {
		t.Errorf("the ledger has %d episodes, and its follower %d or others", len(episodes), len(follower.Episodes()))
	}
	if len(abandoned) != ledger.MaxOpenEpisodes/4 || abandoned[0] != 1 {
		t.Errorf("%d episodes were abandoned", len(abandoned))
	}
	again, _ := follower.Admit(4, file)
	forgotten, _ := follower.Admit(5, early)
	if again != nil || forgotten == nil {
		t.Errorf("the file gave %v, and the early producer %v", again, forgotten)
	}
}

func Example() {
	l, b := ledger.New(), batch("worker", 1, segment("e", 0, episode.Fatal, 0, 1))
	first, _ := l.Admit(1, b)
	second, _ := l.Admit(2, b)
	fmt.Println(len(first), len(second), l.Counts().Duplicates)
	// Output: 1 0 1
}
