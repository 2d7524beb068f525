package engine_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/brink-rl/brink/internal/engine"
	"github.com/brink-rl/brink/internal/engine/stategraph"
	"github.com/brink-rl/brink/internal/testkit/drift"
	"github.com/brink-rl/brink/internal/testkit/testbed"
	"github.com/brink-rl/brink/internal/wire"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/forecast"
	"github.com/brink-rl/brink/pkg/spec"
)

var (
	worker = episode.Batch{Producer: "worker"}
	probes = episode.Rows{Width: 2, Values: []float32{0.9, 0, 0.5, 0.85, 0, 0, -0.9, 0.5, 30, 30}}
	// fixed settings need no sample, so their model is never outgrown.
	fixed = spec.Settings{
		Features: drift.Features, Columns: []string{"cost"}, Epsilon: spec.FixedEpsilon(0.02),
		Scale: spec.MinMax, Range: &spec.Range{Min: []float64{-1, -1}, Max: []float64{1, 1}},
	}
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newWriter(settings spec.Settings, batches ...*episode.Batch) *engine.Writer {
	return must(engine.Build(context.Background(), settings, episode.Batches(batches...), engine.BuildOptions{Strict: true}))
}

// build returns a labelled graph with its forecast.
func build(settings spec.Settings, batches ...*episode.Batch) *engine.Explainer {
	return must(engine.Analyze(context.Background(), settings, episode.Batches(batches...), engine.BuildOptions{Strict: true}))
}

func requireSame(t *testing.T, got, want *engine.Replica) {
	t.Helper()
	var gotGraph, wantGraph wire.Writer
	got.Graph().WriteSnapshot(&gotGraph)
	want.Graph().WriteSnapshot(&wantGraph)
	ignored := cmp.Options{
		cmpopts.IgnoreFields(api.Summary{}, "Version"), cmpopts.IgnoreFields(api.Explanation{}, "Version"), cmpopts.EquateApprox(0, 2e-9),
	}
	a, b := want.WithForecast(nil, ""), got.WithForecast(nil, "")
	if diff := cmp.Diff(a.Summary(), b.Summary(), ignored); diff != "" || !slices.Equal(gotGraph, wantGraph) {
		t.Fatalf("the graphs differ: %s", diff)
	}
	states, query := forecast.States{Rows: probes}, spec.Query{Direction: spec.ByReachable}
	if diff := cmp.Diff(must(a.Explain(t.Context(), states, query)), must(b.Explain(t.Context(), states, query)), ignored); diff != "" {
		t.Fatal(diff)
	}
}

// withSeparateEnds sends each episode's end in a segment of its own, with no step.
func withSeparateEnds(episodes []episode.Segment) []episode.Segment {
	var segments []episode.Segment
	for _, s := range episodes {
		end := s.Slice(s.Steps(), s.Steps())
		s.End = episode.Open
		segments = append(segments, s, end)
	}
	return segments
}

func TestBatchBoundariesDoNotMatter(t *testing.T) {
	episodes := drift.Episodes(1, 60)
	for _, settings := range []spec.Settings{
		{Features: drift.Features},
		{Features: drift.Features, Columns: []string{"cost"}, Risky: "cost > 0", Derived: []spec.Derived{{Name: "r", Expression: "hypot(x, y)"}}},
		{Features: drift.Features, MaxNodes: 200},
		{Features: drift.Features, MaxNodes: 200, Epsilon: spec.FixedEpsilon(0.1)},
	} {
		want := build(settings, drift.Batches(worker, episodes, 1e6)...)
		for _, batches := range [][]*episode.Batch{
			drift.Batches(worker, episodes, 1), drift.Batches(worker, episodes, 37), drift.Batches(worker, withSeparateEnds(episodes), 100),
		} {
			got := build(settings, batches...)
			requireSame(t, got.Replica, want.Replica)
			if got, want := got.Forecast.Info().ID, want.Forecast.Info().ID; got != want {
				t.Errorf("the forecast is %s, not %s", got, want)
			}
		}
	}
}

func TestALiveModelThatIsRebuiltWhenOutgrownEqualsOneBuild(t *testing.T) {
	batches := drift.Batches(worker, drift.Episodes(2, 900), 7000)
	for _, settings := range []spec.Settings{{Features: drift.Features}, {Features: drift.Features, MaxNodes: 2500}} {
		live, rebuilds := newWriter(settings), 0
		for i, batch := range batches {
			testbed.Check(t, live.Merge(uint64(i+1), batch))
			if live.Outgrown() {
				live, rebuilds = newWriter(settings, batches[:i+1]...), rebuilds+1
			}
		}
		requireSame(t, live.Label(), newWriter(settings, batches...).Label())
		if s := live.Summary(); s.Transitions < 4*stategraph.SampleSize || s.Nodes > live.Settings().MaxNodes || s.Unmerged != 0 || rebuilds < 4 || rebuilds > 6 {
			t.Errorf("%d rebuilds gave %+v", rebuilds, s)
		}
	}
}

func TestAFixedEpsilonStopsAtTheBudgetAndSaysSo(t *testing.T) {
	settings := fixed
	settings.MaxNodes = 50
	batch := drift.Batches(worker, drift.Episodes(3, 20), 1e6)[0]
	s := newWriter(settings, batch).Summary()
	if s.Nodes != 50 || s.Unmerged == 0 || s.Transitions+s.Unmerged != int64(batch.Steps()) || !strings.Contains(strings.Join(s.Warnings, ""), "stopped learning") {
		t.Errorf("got %+v", s)
	}
}

func TestGatheringChangesNothing(t *testing.T) {
	for _, budget := range []int{0, 1500, 4500} {
		random, settings := rand.New(rand.NewPCG(5, uint64(budget))), fixed
		settings.MaxNodes, settings.Epsilon = budget, spec.FixedEpsilon(0.004)
		got, want := newWriter(settings), newWriter(settings)
		finish := got.Gather()
		for _, e := range drift.Episodes(9, 400) {
			sender := episode.Batch{Producer: e.Episode, Mode: episode.Mode(random.IntN(3))}
			for _, batch := range drift.Batches(sender, []episode.Segment{e}, 1+random.IntN(60)) {
				position := want.Position() + 1
				testbed.Check(t, errors.Join(want.Merge(position, batch), got.Merge(position, batch)))
			}
		}
		finish()
		if !slices.Equal(got.Snapshot(), want.Snapshot()) {
			t.Errorf("with a budget of %d the snapshots differ", budget)
		}
		requireSame(t, got.Label(), want.Label())
	}
}

func TestAReplicaAnswersAlikeAndCanTakeOverAtAnyPoint(t *testing.T) {
	random := rand.New(rand.NewPCG(4, 7))
	batches := drift.Batches(worker, drift.Episodes(4, 40), 53)
	writer := newWriter(fixed)
	snapshot := writer.Snapshot()
	heir, reader, labeller := must(engine.OpenReplica(snapshot)), must(engine.OpenReplica(snapshot)), must(engine.OpenLabeller(snapshot))
	for i, batch := range batches {
		testbed.Check(t, writer.Merge(uint64(i+1), batch))
		changes := writer.Changes()
		testbed.Check(t, errors.Join(heir.Apply(changes), reader.Apply(changes), labeller.Apply(changes), reader.ApplyLabels(labeller.Changes())))
		if random.IntN(3) == 0 {
			writer, heir = heir.Promote(), must(engine.OpenReplica(writer.Snapshot()))
		}
	}
	want := newWriter(fixed, batches...).Label()
	requireSame(t, reader, want)
	if diff := cmp.Diff(want.Episodes(), reader.Episodes(), cmpopts.IgnoreUnexported(want.Episodes()[0])); diff != "" {
		t.Error(diff)
	}
	restarted := must(engine.OpenReplica(writer.Snapshot()))
	testbed.Check(t, restarted.ApplyLabels(labeller.Snapshot()))
	requireSame(t, restarted, want)
}

func TestADamagedSnapshotIsAnErrorAndNoPanic(t *testing.T) {
	snapshot := newWriter(fixed, drift.Batches(worker, drift.Episodes(5, 2), 30)[:3]...).Snapshot()
	for n := 0; n < len(snapshot); n += 7 {
		if _, err := engine.OpenReplica(snapshot[:n]); err == nil {
			t.Fatalf("the first %d of %d bytes were accepted", n, len(snapshot))
		}
	}
	snapshot[0]++
	if _, err := engine.OpenReplica(snapshot); !errors.Is(err, engine.ErrNewerFormat) {
		t.Errorf("got %v", err)
	}
}

func TestDuplicatesGapsAndBadBatchesLeaveTheGraphRight(t *testing.T) {
	segment := func(first int64, states ...float32) []episode.Segment {
		return []episode.Segment{{Episode: "e", FirstStep: first, States: episode.Rows{Width: 2, Values: states}}}
	}
	first := &episode.Batch{Producer: "p", Sequence: 1, Segments: segment(0, 0, 0, 0, 1)}
	m := newWriter(fixed, first, first, &episode.Batch{Producer: "p", Sequence: 3, Segments: segment(5, 1, 0, 1, 1)})
	if err := m.Merge(4, &episode.Batch{Producer: "p", Sequence: 4, Segments: segment(6)}); err == nil {
		t.Error("a segment without states was accepted")
	}
	s := m.Summary()
	if got := []int64{s.Transitions, s.Episodes, s.Edges, s.Duplicates, s.Gaps, s.Fragments, s.Rejected}; !slices.Equal(got, []int64{2, 1, 2, 1, 1, 1, 1}) {
		t.Errorf("got %+v", s)
	}
}

func TestBadSettingsNameTheCause(t *testing.T) {
	xy := drift.Features
	for want, settings := range map[string]spec.Settings{
		"features is missing":       {},
		`two features are called`:   {Features: xy, Derived: []spec.Derived{{Name: "x", Expression: "y"}}},
		`actionable names "z"`:      {Features: xy, Actionable: []string{"z"}},
		`nothing is called "cost"`:  {Features: xy, Risky: "cost > 0"},
		`derived feature "a"`:       {Features: xy, Derived: []spec.Derived{{Name: "a", Expression: "a + 1"}}},
		"epsilon must be":           {Features: xy, Epsilon: spec.FixedEpsilon(-1)},
		"horizon must be between":   {Features: xy, Horizon: -1},
		"scale must be":             {Features: xy, Scale: "log"},
		"range needs the scale":     {Features: xy, Range: fixed.Range},
		"range has 2 minima":        {Features: xy[:1], Scale: spec.MinMax, Range: fixed.Range},
		"false_alarm_rate must be":  {Features: xy, FalseAlarmRate: 5},
		`cannot be called "reward"`: {Features: xy, Columns: []string{"reward"}},
	} {
		if _, err := spec.Compile(settings); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestABatchMustHoldWhatTheExpressionsNeed(t *testing.T) {
	batch := drift.Batches(worker, drift.Episodes(6, 1), 10)[0]
	for want, settings := range map[string]spec.Settings{
		`the risky rule needs "heat"`:       {Features: drift.Features, Columns: []string{"heat"}, Risky: "heat > 1"},
		`states[0][2] (feature "r") is NaN`: {Features: drift.Features, Derived: []spec.Derived{{Name: "r", Expression: "sqrt(x - 5)"}}},
	} {
		if err := must(spec.Compile(settings)).Check(batch); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
