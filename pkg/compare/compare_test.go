package compare

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/brink-rl/brink/internal/kernel/parallel"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/episode"
)

// A world draws the steps and the end of an episode.
type world func(*rand.Rand) (int64, episode.End)

// flaky fails at a constant rate, and is cut off at a limit.
func flaky(hazard float64, limit int64) world {
	return func(r *rand.Rand) (int64, episode.End) {
		if steps := 1 + int64(r.ExpFloat64()/hazard); steps <= limit {
			return steps, episode.Fatal
		}
		return limit, episode.Truncated
	}
}

func falls(around int64) world {
	return func(r *rand.Rand) (int64, episode.End) { return around + r.Int64N(40), episode.Fatal }
}

// judgedAtTheEnd has all its failures at one step.
func judgedAtTheEnd(share float64) world {
	return func(r *rand.Rand) (int64, episode.End) {
		if r.Float64() < share {
			return 50, episode.Fatal
		}
		return 50, episode.Safe
	}
}

func (w world) play(r *rand.Rand, episodes int) (a Agent) {
	for i := range episodes {
		e := &Episode{Origin: api.Origin{Ordinal: int64(i)}, Cause: "fall", State: []float32{r.Float32(), r.Float32()}, Return: new(r.NormFloat64())}
		e.Steps, e.End = w(r)
		a.Episodes = append(a.Episodes, e)
	}
	return a
}

var features = []string{"x", "y"}

func TestAnAgentAgainstItselfSeldomGetsAVerdictHoweverOftenOneLooks(t *testing.T) {
	const comparisons, episodes = 1000, 200
	worlds := [][2]world{
		{flaky(0.002, 100), flaky(0.002, 100)}, {flaky(0.01, 30), flaky(0.01, 100)}, {falls(100), falls(100)}, {judgedAtTheEnd(0.4), judgedAtTheEnd(0.4)},
	}
	var decided atomic.Int64
	parallel.For(comparisons, 1, func(seed int) {
		r, pair := rand.New(rand.NewPCG(uint64(seed), 1)), worlds[seed%len(worlds)]
		a, b := pair[0].play(r, episodes), pair[1].play(r, episodes)
		for n := 10; n <= episodes; n += 10 {
			if newTest(newLifeTable(Agent{Episodes: a.Episodes[:n]}), newLifeTable(Agent{Episodes: b.Episodes[:n]})).verdict() != api.Undecided {
				decided.Add(1)
				return
			}
		}
	})
	t.Logf("%d of %d comparisons left undecided", decided.Load(), comparisons)
	if decided.Load() > comparisons*alpha {
		t.Fail()
	}
}

func TestVerdicts(t *testing.T) {
	lands := world(func(*rand.Rand) (int64, episode.End) { return 20, episode.Safe })
	for name, c := range map[string]struct {
		baseline, candidate world
		episodes            [2]int
		want                api.Safety
	}{
		"falling later":                 {falls(100), falls(130), [2]int{30, 30}, api.Safer},
		"failing more often":            {flaky(0.001, 100), flaky(0.005, 100), [2]int{150, 150}, api.Worse},
		"failures at one step":          {judgedAtTheEnd(0.5), judgedAtTheEnd(0.1), [2]int{80, 80}, api.Safer},
		"few against a well-known one":  {flaky(0.0001, 100), flaky(0.01, 100), [2]int{2000, 8}, api.Worse},
		"a shorter time limit":          {flaky(0.01, 300), flaky(0.01, 10), [2]int{300, 300}, api.Undecided},
		"ending safely before any fall": {falls(100), lands, [2]int{20, 20}, api.Safer},
		"no failure at all":             {lands, lands, [2]int{1, 1}, api.Undecided},
	} {
		r := rand.New(rand.NewPCG(2, 2))
		got := Two(c.baseline.play(r, c.episodes[0]), c.candidate.play(r, c.episodes[1]), features)
		if got.Verdict != c.want || (got.Needed != nil) != (c.want == api.Undecided) {
			t.Errorf("%s: %s, with %+v needed; want %s", name, got.Verdict, got.Needed, c.want)
		}
		if ratio := got.HazardRatio; ratio != nil && (ratio.Low < 1 && 1 < ratio.High) != (c.want == api.Undecided) {
			t.Errorf("%s: the interval %+v contradicts the verdict", name, ratio)
		}
	}
}

func TestTheEvidenceIsThatOfANaiveSum(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 3))
	for _, n := range []int{3, 40, 3000} {
		test := newTest(newLifeTable(flaky(0.01, 60).play(r, n)), newLifeTable(flaky(0.02, 40).play(r, n)))
		sum := 0.0
		for x := -8.0; x < 8; x += 0.005 {
			sum += 0.005 * math.Exp(test.logLikelihood(x)+prior.LogProb(x)-test.logMean)
		}
		if math.Abs(sum-1) > 1e-3 {
			t.Errorf("with %d episodes the naive mean is %v times as large", n, sum)
		}
	}
}

func TestTheEpisodesThatAreAskedForDecideAboutHalfTheTime(t *testing.T) {
	r := rand.New(rand.NewPCG(4, 4))
	var first api.Compared
	for first.Needed == nil {
		first = Two(flaky(0.003, 100).play(r, 60), flaky(0.005, 100).play(r, 60), features)
	}
	n, decided, share := 60+first.Needed.Episodes, 0, float64(first.Baseline.Failures)/60
	hazard := -math.Log1p(-share) / 100
	for range 100 {
		if Two(flaky(hazard, 100).play(r, n), flaky(hazard*first.Needed.AssumedRatio, 100).play(r, n), nil).Verdict != api.Undecided {
			decided++
		}
	}
	if decided < 30 || decided > 75 {
		t.Errorf("%+v decided %d of 100", first.Needed, decided)
	}
}

func TestTheOrderOfTheEpisodesChangesNothing(t *testing.T) {
	r := rand.New(rand.NewPCG(5, 5))
	a, b := flaky(0.002, 100).play(r, 100), flaky(0.01, 100).play(r, 100)
	want := Two(a, b, features)
	slices.Reverse(b.Episodes)
	if diff := cmp.Diff(want, Two(a, b, features)); diff != "" {
		t.Error(diff)
	}
}

func TestARegressionNamesWhereOnlyTheCandidateFails(t *testing.T) {
	r, chance := rand.New(rand.NewPCG(6, 6)), 0
	for range 200 {
		chance += min(len(Two(flaky(0.005, 100).play(r, 100), flaky(0.005, 100).play(r, 100), features).Regressions), 1)
	}
	if chance > 10 {
		t.Errorf("%d of 200 pairs of equal agents have a regression", chance)
	}
	a, b := flaky(0.005, 100).play(r, 200), flaky(0.005, 100).play(r, 200)
	for _, e := range b.Episodes[100:130] {
		e.End, e.State[1] = episode.Fatal, 2+e.State[1]
	}
	found := Two(a, b, features).Regressions
	if len(found) != 1 || found[0].Feature != "y" || found[0].Above == nil || *found[0].Above < 0.9 || *found[0].Above > 2 || found[0].Baseline != 0 {
		t.Fatalf("the regressions are %+v", found)
	}
	if found[0].Candidate < 30 || len(found[0].Examples) != listedExamples {
		t.Errorf("the regression is %+v", found[0])
	}
}

func TestStandingsRankByOutcomesAndSayWhatIsUndecided(t *testing.T) {
	r := rand.New(rand.NewPCG(7, 7))
	late := falls(200).play(r, 40)
	standings := Standings([]Agent{falls(100).play(r, 40), late, late})
	var got []string
	for _, s := range standings {
		got = append(got, fmt.Sprint(s.Rank, " ", s.Verdict))
	}
	if want := []string{"3 worse", "1 ", "2 undecided"}; !slices.Equal(got, want) {
		t.Errorf("the standings are %q, want %q", got, want)
	}
}

func ExampleTwo() {
	fell := func(steps int64) (a Agent) {
		for i := range int64(20) {
			a.Episodes = append(a.Episodes, &Episode{Steps: steps + i, End: episode.Fatal})
		}
		return a
	}
	fmt.Println(Two(fell(100), fell(150), nil).Verdict)
	// Output: safer
}
