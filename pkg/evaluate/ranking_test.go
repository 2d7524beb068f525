package evaluate

import (
	"math"
	"math/rand/v2"
	"testing"
)

// naiveAreas compares every doomed state with every state.
func naiveAreas(states []state) (precision, auroc float64) {
	var doomed, pairs float64
	for _, s := range states {
		if !s.doomed() {
			continue
		}
		var above, right float64
		for _, other := range states {
			above += indicator(other.risk >= s.risk)
			right += indicator(other.risk >= s.risk && other.doomed())
			pairs += indicator(!other.doomed())
			auroc += indicator(!other.doomed()) * (indicator(other.risk < s.risk) + indicator(other.risk == s.risk)/2)
		}
		doomed, precision = doomed+1, precision+right/above
	}
	return precision / doomed, auroc / pairs
}

func TestTheAreasOfAResampleEqualTheirNaiveTwins(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 200 {
		var traces []*episodeTrace
		var copies []float64
		var drawn []state
		levels := 1 + random.IntN(30) // few levels make many ties
		for range 1 + random.IntN(6) {
			trace, count := &episodeTrace{}, random.IntN(3)
			for range 1 + random.IntN(20) {
				trace.states = append(trace.states, state{risk: float64(random.IntN(levels)), outcome: outcome(random.IntN(4) == 0)})
			}
			for traces, copies = append(traces, trace), append(copies, float64(count)); count > 0; count-- {
				drawn = append(drawn, trace.states...)
			}
		}
		precision, auroc := areas(tabulate(traces, func(s state) float64 { return s.risk }), copies)
		wantPrecision, wantAUROC := naiveAreas(drawn)
		if math.IsNaN(auroc) != math.IsNaN(wantAUROC) || math.Abs(precision-wantPrecision)+math.Abs(auroc-wantAUROC) > 1e-12 {
			t.Fatalf("got %v and %v, want %v and %v", precision, auroc, wantPrecision, wantAUROC)
		}
	}
}

func TestRepeatingEveryStateDoesNotNarrowAnInterval(t *testing.T) {
	interval := func(repeats int) Interval {
		random, traces := rand.New(rand.NewPCG(2, 2)), make([]*episodeTrace, 30)
		for i := range traces {
			traces[i] = &episodeTrace{failsAt: i%2 - 1}
			s := state{risk: random.Float64() + float64(i%2)/2, outcome: outcome(i%2 == 1)}
			for range repeats {
				traces[i].states = append(traces[i].states, s)
			}
		}
		return *rank(t.Context(), traces, func(s state) float64 { return s.risk }, Options{}).AUROCInterval
	}
	if once, repeated := interval(1), interval(64); once != repeated || once[1]-once[0] < 0.1 {
		t.Errorf("the intervals are %v and %v", once, repeated)
	}
}

func TestAShareHasWilsonsInterval(t *testing.T) {
	for _, want := range []Share{{0, 0, 10, Interval{0, 0.2775}}, {0.5, 50, 100, Interval{0.4038, 0.5962}}} {
		got := ShareOf(want.Count, want.Of)
		if got.Rate != want.Rate || math.Abs(got.Interval[0]-want.Interval[0])+math.Abs(got.Interval[1]-want.Interval[1]) > 2e-4 {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
}
