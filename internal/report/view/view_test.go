package view

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/brink-rl/brink/internal/engine"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/evaluate"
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
	return subjectWith(t, spec.Settings{Features: []string{"x", "y", "z"}, Actionable: []string{"z"}}, batches...)
}

func subjectWith(t *testing.T, settings spec.Settings, batches ...[]*episode.Batch) (Subject, *engine.Explainer) {
	t.Helper()
	log := episode.Batches(slices.Concat(batches...)...)
	m, err := engine.Analyze(t.Context(), settings, log, engine.BuildOptions{Strict: true})
	check(t, err)
	subject, err := OfLog(m, between(log))
	check(t, err)
	return subject, m
}

func between(log episode.Source) Between {
	return func(from, through uint64) episode.Source {
		return func(each func(uint64, *episode.Batch) error) error {
			return log(func(position uint64, batch *episode.Batch) error {
				if position < from || position > through {
					return nil
				}
				return each(position, batch)
			})
		}
	}
}

func TestAnyStretchOfAJoinedLogIsThatOfTheWhole(t *testing.T) {
	three := between(episode.Batches(&episode.Batch{Sequence: 1}, &episode.Batch{Sequence: 2}, &episode.Batch{Sequence: 3}))
	for from := uint64(1); from <= 6; from++ {
		for through := from; through <= 6; through++ {
			next := from
			check(t, Joined(three, 3, three)(from, through)(func(position uint64, batch *episode.Batch) error {
				if position != next || batch.Sequence != (next-1)%3+1 || batch.Mode.Learns() != (next <= 3) {
					t.Errorf("from %d through %d: got %+v at %d, in place of position %d", from, through, batch, position, next)
				}
				next++
				return nil
			}))
			if next != through+1 {
				t.Errorf("from %d through %d: ended before %d", from, through, next)
			}
		}
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestATraceAndItsSweepsAreWhatTheModelSaysWithEachStatesPast(t *testing.T) {
	segments := walks(1, 30)
	settings := spec.Settings{Features: []string{"x", "y", "z"}, Actionable: []string{"z"}, History: 3, Groups: []spec.Group{{Name: "rest", Features: []string{"y", "z"}}}}
	subject, m := subjectWith(t, settings, interleaved("a", episode.Learn, segments))
	var windows []Window
	for _, e := range subject.Episodes {
		windows = append(windows, Window{e, 1, e.LastStep}) // the first state is only a past
	}
	traced, swept := 0, 0
	check(t, subject.Traces(t.Context(), windows, spec.Query{}, func(trace *Trace) error {
		whole := segments[trace.Episode.Ordinal]
		want, err := m.Explain(t.Context(), forecast.Consecutive(whole.States, 1), spec.Query{})
		check(t, err)
		if len(trace.Steps) != len(want) || !slices.Equal(trace.Rewards[:whole.Steps()-1], whole.Rewards[1:]) || !slices.Equal(trace.Order, []int{2, 0, 1}) {
			t.Fatalf("episode %s has the steps %v, the rewards %v and the order %v", whole.Episode, trace.Steps, trace.Rewards, trace.Order)
		}
		for i, e := range want {
			if trace.Values[1][i] != whole.States.Row(i + 1)[1] || trace.Risk[i] != float32(*e.Risk) || trace.Forecast != e.Forecast ||
				!near(trace.RiskByHorizon[2][i], e.RiskByHorizon[2].Risk) || e.Groups != nil && !near(trace.GroupShares[0][i], e.Groups[0].Share) {
				t.Fatalf("episode %s differs at step %d", whole.Episode, i+1)
			}
		}
		check(t, subject.MakePortable(t.Context(), trace))
		for _, sweep := range trace.Sweeps {
			edited := episode.Rows{Width: 3, Values: slices.Clone(whole.States.Slice(0, int(sweep.Step)+1).Values)}
			edited.Row(int(sweep.Step))[sweep.Feature] = sweep.Values[3]
			answers, err := m.Explain(t.Context(), forecast.Consecutive(edited, int(sweep.Step)), spec.Query{})
			check(t, err)
			if !near(sweep.Risk[3], *answers[0].Risk) || sweep.Values[len(sweep.Values)/2] != trace.Values[sweep.Feature][sweep.Step-1] {
				t.Fatalf("episode %s has the sweep %+v, where the risk is %v", whole.Episode, sweep, *answers[0].Risk)
			}
			swept++
		}
		traced++
		return nil
	}))
	if traced != len(segments) || swept == 0 {
		t.Errorf("%d of %d episodes were traced, with %d sweeps", traced, len(segments), swept)
	}
}

func near(shown float32, risk float64) bool { return math.Abs(float64(shown)-risk) <= 1e-4 }

func TestTheMapHasTheRisksThatExplainGives(t *testing.T) {
	grid := walks(1, 150)
	for _, s := range grid {
		for i, value := range s.States.Values {
			s.States.Values[i] = float32(math.Round(float64(value) * []float64{3, 0.1, 0}[i%3]))
		}
	}
	for name, segments := range map[string][]episode.Segment{"continuous": walks(1, 30), "discrete": grid} {
		_, m := subjectOf(t, interleaved("a", episode.Learn, segments))
		placed, err := NewMap(t.Context(), m, nil, math.MaxInt)
		check(t, err)
		for _, s := range segments {
			explanations, err := m.Explain(t.Context(), forecast.States{Rows: s.States}, spec.Query{})
			check(t, err)
			for _, e := range explanations {
				if m.Graph().Discrete() != (name == "discrete") || e.Distance == 0 && !near(placed.Risk[e.Node], *e.Risk) {
					t.Fatalf("%s: node %d has the risk %v on the map, and %v when explained", name, e.Node, placed.Risk[e.Node], *e.Risk)
				}
			}
		}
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
		e := &excerpt{Episode: subject.Episodes[i], wanted: stepsBetween(0, int64(whole.Steps()), maxTraceSteps)}
		check(t, subject.gather(t.Context(), []*excerpt{e}, ofRisk))
		if !slices.Equal(e.rows().Values, whole.States.Values) {
			t.Errorf("episode %d has the states of another", i)
		}
	}
}

func TestModesNeverMixCauses(t *testing.T) {
	// The walks fail alike, so only their causes tell them apart. A cost is a failure that ends no episode.
	segments, costly := walks(1, 80), 0
	for i := range segments {
		s := &segments[i]
		if s.End == episode.Fatal {
			s.Cause = []string{"wall", "ditch"}[i%2]
		}
		if slices.ContainsFunc(s.Rewards, func(y float32) bool { return y > 8 }) {
			costly++
		}
	}
	settings := spec.Settings{Features: []string{"x", "y", "z"}, Causes: []spec.Cause{{Name: "cost", Rule: "y > 8"}}}
	subject, _ := subjectWith(t, settings, interleaved("a", episode.Learn, segments))
	modes, err := subject.FailureModes(t.Context())
	check(t, err)
	grouped := map[string]int{}
	for _, mode := range modes.Modes {
		grouped[mode.Cause] += mode.Episodes
		for _, ordinal := range mode.Members {
			if mode.Cause != "cost" && segments[ordinal].Cause != mode.Cause {
				t.Errorf("a mode of %q holds an episode of %q", mode.Cause, segments[ordinal].Cause)
			}
		}
	}
	if len(grouped) != 3 || grouped["wall"]+grouped["ditch"]+grouped["cost"]+modes.Undirected != modes.Fatal+costly || modes.Undirected > 4 {
		t.Errorf("%d fatal and %d costly episodes were grouped as %v, and %d not", modes.Fatal, costly, grouped, modes.Undirected)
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
	placed, err := NewMap(t.Context(), m, nil, math.MaxInt)
	check(t, err)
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
	few, err := NewMap(t.Context(), m, []int{0, 1}, 40)
	check(t, err)
	if len(placed.Risk) != m.Graph().Len() || len(few.Risk) != 10 {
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

func TestTrustAndAgentsGiveTheFiguresOfAnEvaluation(t *testing.T) {
	learned, fresh := interleaved("a", episode.Learn, walks(1, 40)), interleaved("b", episode.Monitor, walks(2, 60))
	subject, m := subjectOf(t, learned, fresh)
	want, err := evaluate.HeldOut(t.Context(), m.Settings(), episode.Batches(learned...), episode.Batches(fresh...), evaluate.Options{Lead: 2})
	check(t, err)
	trust, err := subject.Trust(t.Context(), 2)
	check(t, err)
	if diff := cmp.Diff(want, trust.Report); diff != "" || trust.Split {
		t.Error(diff)
	}
	compared, err := subject.Agents(t.Context())
	check(t, err)
	got, scored := compared.Agents[1], want.Agents[0]
	if math.Abs(*got.MeanRisk-scored.MeanRisk) > 1e-12 || got.FailureRate != scored.Standing.FailureRate || *got.Unfamiliar != float64(scored.Unfamiliar)/float64(scored.States) {
		t.Errorf("the view has %+v, and the evaluation %+v", got, scored)
	}
}

func TestMonitoredCopiesOfLearnedEpisodesAreNotScored(t *testing.T) {
	learned := walks(1, 40)
	whole := []*episode.Batch{{Producer: "copies", Sequence: 1, Agent: "copies", Mode: episode.Monitor, Segments: learned[:15]}}
	for fresh, want := range map[int][3]int{10: {40, 10, 15}, 0: {30, 10, 0}} {
		subject, _ := subjectOf(t, interleaved("a", episode.Learn, learned), whole, interleaved("b", episode.Monitor, walks(2, fresh)))
		trust, err := subject.Trust(t.Context(), 0)
		check(t, err)
		if got := [3]int{int(trust.Report.Learned.Episodes), trust.Report.HeldOut.Episodes, trust.Copies}; got != want || trust.Split != (fresh == 0) {
			t.Errorf("with %d fresh episodes, %v were learned, scored and left out, not %v", fresh, got, want)
		}
	}
}

func TestARunOfOneAgentIsCutIntoStretches(t *testing.T) {
	subject, _ := subjectOf(t, interleaved("a", episode.Learn, walks(1, 45)))
	run, err := subject.Run(t.Context())
	check(t, err)
	if len(run.Agents) != 4 || !run.Stretches || run.Agents[3].Agent != "episodes 34 to 45" || run.Agents[3].Episodes != 12 {
		t.Errorf("the run is %+v", run)
	}
	agents, err := subject.Agents(t.Context())
	check(t, err)
	sameAgents, sameRun, err := subject.AgentsAndRun(t.Context())
	check(t, err)
	if diff := cmp.Diff([]Agents{agents, run}, []Agents{sameAgents, sameRun}, cmpopts.EquateNaNs()); diff != "" {
		t.Errorf("made together, the views differ: %s", diff)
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
		groups := cluster(t.Context(), directions)
		mixed := func(group []int) bool {
			return slices.ContainsFunc(group, func(i int) bool { return i%planted != group[0]%planted })
		}
		if len(groups) != planted || slices.ContainsFunc(groups, mixed) {
			t.Errorf("%d planted groups came out as %v", planted, groups)
		}
	}
	if same := cluster(t.Context(), [][]float64{{1, 0}, {1, 0}, {1, 0}}); len(same) != 1 {
		t.Errorf("equal directions came out as %v", same)
	}
}

func TestASeriesHasNullForNone(t *testing.T) {
	text, err := json.Marshal(Series{0.1, none, 1e-7, float32(math.Inf(1))})
	if string(text) != "[0.1,null,1e-07,null]" {
		t.Errorf("got %s, %v", text, err)
	}
}
