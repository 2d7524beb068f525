package view

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/brink-rl/brink/internal/engine"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/forecast"
	"github.com/brink-rl/brink/pkg/spec"
)

// walks returns random walks in three features that fail at x = 1 and are safe at x = -1.
func walks(seed uint64, count int) []episode.Segment {
	random := rand.New(rand.NewPCG(seed, 0))
	segments := make([]episode.Segment, count)
	for i := range segments {
		s := episode.Segment{Episode: fmt.Sprint("e", i), States: episode.Rows{Width: 3, Values: []float32{0, 0, 0}}, End: episode.Safe}
		state := []float32{0, 0, 0}
		for math.Abs(float64(state[0])) < 1 {
			for f := range state {
				state[f] += float32(0.2 * random.NormFloat64() * float64(1+10*f))
			}
			s.States.Values, s.Rewards = append(s.States.Values, state...), append(s.Rewards, state[1])
		}
		if state[0] > 0 {
			s.End = episode.Fatal
		}
		segments[i] = s
	}
	return segments
}

// interleaved sends the episodes at once, a few steps of each in every batch, and every batch twice.
func interleaved(producer string, mode episode.Mode, segments []episode.Segment) (batches []*episode.Batch) {
	const steps = 7
	for from := 0; ; from += steps {
		batch := &episode.Batch{Producer: producer, Agent: producer, Mode: mode, Sequence: uint64(from/steps + 1)}
		for _, s := range segments {
			if from < s.Steps() {
				batch.Segments = append(batch.Segments, s.Slice(from, min(from+steps, s.Steps())))
			}
		}
		if batch.Segments == nil {
			return batches
		}
		batches = append(batches, batch, batch)
	}
}

func subjectOf(t *testing.T, batches ...[]*episode.Batch) (Subject, *engine.Explainer) {
	t.Helper()
	log := episode.Batches(slices.Concat(batches...)...)
	m, err := engine.Analyze(t.Context(), spec.Settings{Features: []string{"x", "y", "z"}, Actionable: []string{"z"}}, log, engine.BuildOptions{Strict: true})
	check(t, err)
	subject, err := OfLog(m, log)
	check(t, err)
	return subject, m
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestATraceIsTheEpisodeExplainedStateByState(t *testing.T) {
	segments := walks(1, 30)
	subject, m := subjectOf(t, interleaved("a", episode.Learn, segments))
	var windows []Window
	for _, e := range subject.Episodes {
		windows = append(windows, subject.WindowAt(e, 0))
	}
	traced := 0
	check(t, subject.Traces(t.Context(), windows, spec.Query{}, func(trace *Trace) error {
		whole := segments[trace.Episode.Ordinal]
		want, err := m.Explain(t.Context(), forecast.States{Rows: whole.States}, spec.Query{})
		if len(trace.Steps) != len(want) || !slices.Equal(trace.Rewards[:whole.Steps()], whole.Rewards) || !slices.Equal(trace.Order, []int{2, 0, 1}) {
			t.Fatalf("episode %s has the steps %v, the rewards %v and the order %v", whole.Episode, trace.Steps, trace.Rewards, trace.Order)
		}
		for i, e := range want {
			if trace.Values[1][i] != whole.States.Row(i)[1] || trace.Risk[i] != float32(*e.Risk) {
				t.Fatalf("episode %s differs at step %d", whole.Episode, i)
			}
		}
		traced++
		return err
	}))
	if traced != len(segments) {
		t.Errorf("%d of %d episodes were traced", traced, len(segments))
	}
}

func TestEpisodesOfOneNameInOneBatchAreToldApart(t *testing.T) {
	// Each batch has the end of one episode, a whole one, and the start of a third. It is sent twice.
	segments := walks(1, 21)
	var parts []episode.Segment
	for i, s := range segments {
		if s.Episode = "same"; i%2 == 0 {
			parts = append(parts, s.Slice(0, 1), s.Slice(1, s.Steps()))
		} else {
			parts = append(parts, s)
		}
	}
	batches := []*episode.Batch{{Producer: "a", Sequence: 1, Segments: parts[:1]}}
	for some := range slices.Chunk(parts[1:], 3) {
		batch := &episode.Batch{Producer: "a", Sequence: uint64(len(batches)/2 + 2), Segments: some}
		batches = append(batches, batch, batch)
	}
	subject, _ := subjectOf(t, batches)
	for i, whole := range segments {
		e := &excerpt{Episode: subject.Episodes[i], steps: stepsBetween(0, int64(whole.Steps()), maxTraceSteps)}
		check(t, subject.gather(t.Context(), []*excerpt{e}))
		if !slices.Equal(e.rows().Values, whole.States.Values) {
			t.Errorf("episode %d has the states of another", i)
		}
	}
}

func TestWindowsTileALongEpisode(t *testing.T) {
	subject, _ := subjectOf(t, interleaved("a", episode.Learn, walks(1, 2)))
	e := subject.Episodes[0]
	e.FirstStep, e.LastStep = 3, 12_000
	for step, want := range map[int64][2]int64{0: {3, 2000}, 2000: {3, 2000}, 2001: {2001, 7000}, math.MaxInt64: {7001, 12_000}} {
		if w := subject.WindowAt(e, step); [2]int64{w.From, w.Through} != want {
			t.Errorf("the window at %d is %d to %d, not %v", step, w.From, w.Through, want)
		}
	}
}

func TestAPathIsProjectedAsTheNodesAre(t *testing.T) {
	_, m := subjectOf(t, interleaved("a", episode.Learn, walks(1, 30)))
	placed := NewMap(m, nil, math.MaxInt)
	for index := 3; index < 6; index++ {
		axis := placed.Axes[index]
		for id, want := range placed.Columns[index] {
			got := axis.Offset
			for f, value := range m.State(int32(id)) {
				got += axis.Weights[f] * float64(value)
			}
			if math.Abs(got-float64(want)) > 2e-3 {
				t.Fatalf("node %d is at %v on %s, but its state at %v", id, want, axis.Name, got)
			}
		}
	}
	if len(placed.Risk) != m.Graph().Len() || len(NewMap(m, []int{0, 1}, 40).Risk) != 10 {
		t.Error("the map does not hold as many nodes as fit")
	}
}

func TestGrowthEndsAtTheModel(t *testing.T) {
	segments := walks(1, 50)
	subject, m := subjectOf(t, interleaved("a", episode.Learn, segments))
	growth, err := subject.Growth()
	check(t, err)
	recent := slices.DeleteFunc(segments[30:], func(s episode.Segment) bool { return s.End != episode.Fatal })
	if growth.Nodes[49] != m.Graph().Len() || growth.FatalLearned[49] != float32(len(recent))/20 || growth.Steps != m.Summary().Transitions {
		t.Errorf("the growth is %+v", growth)
	}
}

func TestAnAgentsMeanRiskIsCloseToThatOfAllItsStates(t *testing.T) {
	segments := walks(2, sampledEpisodes)
	subject, m := subjectOf(t, interleaved("a", episode.Learn, walks(1, 40)), interleaved("b", episode.Monitor, segments))
	var want average
	for _, s := range segments {
		explanations, err := m.Explain(t.Context(), forecast.States{Rows: s.States}, ofRisk)
		check(t, err)
		for _, e := range explanations {
			want.add(*e.Risk, 1)
		}
	}
	compared, err := subject.Agents(t.Context())
	check(t, err)
	if b := compared.Agents[1]; b.Name != "b" || b.Learned != 0 || math.Abs(*b.MeanRisk-want.value()) > 0.02 {
		t.Errorf("%s has learned %d episodes and the mean risk %v, not %v", b.Name, b.Learned, *b.MeanRisk, want.value())
	}
}

func TestMonitoredCopiesOfLearnedEpisodesAreNotScored(t *testing.T) {
	learned := walks(1, 40)
	whole := []*episode.Batch{{Producer: "copies", Sequence: 1, Agent: "copies", Mode: episode.Monitor, Segments: learned[:15]}}
	subject, _ := subjectOf(t, interleaved("a", episode.Learn, learned), whole, interleaved("b", episode.Monitor, walks(2, 10)))
	for hold, want := range map[bool][2]int{true: {40, 10}, false: {30, 20}} {
		trust, err := subject.Trust(t.Context(), hold)
		check(t, err)
		if got := [2]int{int(trust.Report.Learned.Episodes), trust.Report.HeldOut.Episodes}; got != want || trust.Copies != 15 || trust.Split == hold {
			t.Errorf("hold %v: %v were learned and scored, not %v; %+v", hold, got, want, trust)
		}
	}
}

func TestClustersAreThePlantedOnes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	for planted := 1; planted <= 5; planted++ {
		directions := make([][]float64, 100)
		for i := range directions {
			directions[i] = make([]float64, 6)
			for f := range directions[i] {
				directions[i][f] = 0.1 * random.NormFloat64()
			}
			directions[i][i%planted]++
			unit(directions[i])
		}
		groups := cluster(directions)
		mixed := func(group []int) bool {
			return slices.ContainsFunc(group, func(i int) bool { return i%planted != group[0]%planted })
		}
		if len(groups) != planted || slices.ContainsFunc(groups, mixed) {
			t.Errorf("%d planted groups came out as %v", planted, groups)
		}
	}
	if same := cluster([][]float64{{1, 0}, {1, 0}, {1, 0}}); len(same) != 1 {
		t.Errorf("equal directions came out as %v", same)
	}
}

func TestASeriesHasNullForNone(t *testing.T) {
	text, err := json.Marshal(Series{0.1, none, 1e-7, float32(math.Inf(1))})
	if string(text) != "[0.1,null,1e-07,null]" {
		t.Errorf("got %s, %v", text, err)
	}
}
