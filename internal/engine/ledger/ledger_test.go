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
	const producers, open = 1000, 1000
	l, follower := ledger.New(), ledger.New()
	l.Limit(producers, open*420)
	file, early := batch(episode.LoadPrefix+"f", 1, segment("e", 0, episode.Safe, 0)), batch("early", 1, segment("e", 0, episode.Open, 0))
	l.Admit(1, file)
	l.Admit(2, early)
	var abandoned []int64
	for i := range producers + 100 {
		_, lost := l.Admit(3, batch(fmt.Sprint(i), 1, segment("open", 0, episode.Open, 0), segment("ended", 0, episode.Safe, 0)))
		if abandoned = append(abandoned, lost...); i%400 == 0 {
			follow(t, follower, l)
		}
	}
	follow(t, follower, l)
	if episodes := l.Episodes(); !reflect.DeepEqual(episodes, follower.Episodes()) {
		t.Errorf("the ledger has %d episodes, and its follower %d or others", len(episodes), len(follower.Episodes()))
	}
	if len(abandoned) < open/4 || abandoned[0] != 1 || follower.Evicted() != int64(len(abandoned)) {
		t.Errorf("%d episodes were abandoned", len(abandoned))
	}
	again, _ := follower.Admit(4, file)
	forgotten, _ := follower.Admit(5, early)
	if again != nil || forgotten == nil {
		t.Errorf("the file gave %v, and the early producer %v", again, forgotten)
	}
}

func TestManyEnvironmentsInTurnKeepTheirEpisodes(t *testing.T) {
	const environments = 131_072
	l := ledger.New()
	for step := range 2 {
		b := batch("p", step+1)
		for env := range environments {
			b.Segments = append(b.Segments, segment(fmt.Sprint(env), int64(step), episode.Open, float32(step), float32(step+1)))
		}
		l.Admit(1, b)
	}
	if episodes := len(l.Episodes()); episodes != environments || l.Evicted() != 0 || l.Counts().Fragments != 0 {
		t.Errorf("%d episodes, %d evicted, %+v", episodes, l.Evicted(), l.Counts())
	}
}

func TestALogMayHaveGapsButNoSecondBranch(t *testing.T) {
	l := ledger.New()
	for _, c := range []struct {
		sequence int
		from, to uint64
		admitted bool
	}{
		{1, 0, 10, true}, {2, 10, 20, true},
		{2, 10, 21, false}, {3, 21, 31, false}, {4, 31, 41, false}, {5, 41, 51, false}, // a load that lost a race
		{3, 20, 30, true},
		{6, 50, 60, true}, // after batches that an excerpt leaves out
	} {
		b := batch(episode.LoadPrefix+"f", c.sequence, segment("e", 0, episode.Safe, 0))
		b.Bookmark = &episode.Bookmark{From: c.from, To: c.to}
		if runs, _ := l.Admit(1, b); (runs != nil) != c.admitted {
			t.Fatalf("%+v gave %v", c, runs)
		}
		var saved wire.Writer
		l.Write(&saved, true)
		l = ledger.New()
		l.Apply(wire.NewReader(saved))
	}
}

// falls returns episodes that drift from near 0 until they fail beyond 1.
func falls(count int, final func(next float32) float32) (segments []episode.Segment) {
	for e := range count {
		start := func(e int) float32 { return float32(e%7-3) / 100 }
		var states []float32
		for x := start(e); x < 1; x += 0.1 {
			states = append(states, x)
		}
		segments = append(segments, segment(fmt.Sprint(e), 0, episode.Fatal, append(states, final(start(e+1)))...))
	}
	return segments
}

func TestOnlyAProducerWhoseFinalStatesAreResetsIsMended(t *testing.T) {
	for name, c := range map[string]struct {
		final  func(float32) float32
		mended bool
	}{
		"the next start": {func(next float32) float32 { return next }, true},
		"another reset":  {func(next float32) float32 { return next + 0.001 }, true},
		"a hard crash":   {func(float32) float32 { return 9 }, false},
	} {
		l, follower := ledger.New(), ledger.New()
		sent := batch("p", 1, falls(10, c.final)...)
		runs, _ := l.Admit(1, sent)
		others, _ := l.Admit(2, batch("q", 1, falls(10, func(float32) float32 { return 1.1 })...))
		for i, run := range slices.Concat(runs, others) {
			states := run.States.Values
			if mended := states[len(states)-1] == states[len(states)-2]; mended != (c.mended && i < len(runs)) {
				t.Errorf("%s: run %d has the states %v", name, i, states)
			}
		}
		follow(t, follower, l)
		if signs := follower.Damage(); c.mended != (len(signs) == 1 && signs[0].Producer == "p") || len(signs) > 1 {
			t.Errorf("%s: %v", name, signs)
		}
		if !reflect.DeepEqual(sent.Segments, falls(10, c.final)) {
			t.Errorf("%s: the batch was changed", name)
		}
	}
}

func Example() {
	l, b := ledger.New(), batch("worker", 1, segment("e", 0, episode.Fatal, 0, 1))
	first, _ := l.Admit(1, b)
	second, _ := l.Admit(2, b)
	fmt.Println(len(first), len(second), l.Counts().Duplicates)
	// Output: 1 0 1
}
