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
	"github.com/brink-rl/brink/internal/wire"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/episode"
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

func build(settings spec.Settings, batches ...*episode.Batch) *engine.Model {
	return must(engine.Build(context.Background(), settings, episode.Batches(batches...), engine.BuildOptions{Strict: true}))
}

func requireSame(t *testing.T, got, want *engine.Model) {
	t.Helper()
	var gotGraph, wantGraph wire.Writer
	got.Graph().WriteSnapshot(&gotGraph)
	want.Graph().WriteSnapshot(&wantGraph)
	ignored := cmp.Options{
		cmpopts.IgnoreFields(api.Summary{}, "Version"), cmpopts.IgnoreFields(api.Explanation{}, "Version"), cmpopts.EquateApprox(0, 2e-9),
	}
	if diff := cmp.Diff(want.Summary(), got.Summary(), ignored); diff != "" || !slices.Equal(gotGraph, wantGraph) {
		t.Fatalf("the graphs differ: %s", diff)
	}
	if diff := cmp.Diff(must(want.Explain(probes, spec.Query{})), must(got.Explain(probes, spec.Query{})), ignored); diff != "" {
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
		for _, size := range []int{1, 37} {
			requireSame(t, build(settings, drift.Batches(worker, episodes, size)...), want)
		}
		requireSame(t, build(settings, drift.Batches(worker, withSeparateEnds(episodes), 100)...), want)
	}
}

func TestALiveModelThatIsRebuiltWhenOutgrownEqualsOneBuild(t *testing.T) {
	batches := drift.Batches(worker, drift.Episodes(2, 900), 7000)
	for _, settings := range []spec.Settings{{Features: drift.Features}, {Features: drift.Features, MaxNodes: 2500}} {
		live, rebuilds := build(settings), 0
		for i, batch := range batches {
			must(live.Merge(uint64(i+1), batch))
			if live.Outgrown() {
				live, rebuilds = build(settings, batches[:i+1]...), rebuilds+1
			}
		}
		live.Relabel()
		requireSame(t, live, build(settings, batches...))
		if s := live.Summary(); s.Transitions < 4*stategraph.SampleSize || s.Nodes > live.Settings().MaxNodes || s.Unmerged != 0 || rebuilds < 4 || rebuilds > 6 {
			t.Errorf("%d rebuilds gave %+v", rebuilds, s)
		}
	}
}

func TestAFixedEpsilonStopsAtTheBudgetAndSaysSo(t *testing.T) {
	settings := fixed
	settings.MaxNodes = 50
	batch := drift.Batches(worker, drift.Episodes(3, 20), 1e6)[0]
	s := build(settings, batch).Summary()
	if s.Nodes != 50 || s.Unmerged == 0 || s.Transitions+s.Unmerged != int64(batch.Steps()) || !strings.Contains(strings.Join(s.Warnings, ""), "stopped learning") {
		t.Errorf("got %+v", s)
	}
}

func TestGatheringChangesNoAlertAndNoAnswer(t *testing.T) {
	for _, budget := range []int{0, 1500, 4500} {
		random, settings := rand.New(rand.NewPCG(5, uint64(budget))), fixed
		settings.MaxNodes, settings.Epsilon = budget, spec.FixedEpsilon(0.004)
		calibrating := func() *engine.Model {
			return must(engine.Build(t.Context(), settings, episode.Batches(), engine.BuildOptions{Calibrate: true}))
		}
		got, want, alerts := calibrating(), calibrating(), 0
		finish := got.Gather()
		for i, e := range drift.Episodes(9, 400) {
			sender := episode.Batch{Producer: e.Episode}
			if i > 100 && random.IntN(10) == 0 {
				sender.Mode = episode.MonitorAndLearn
			}
			for _, batch := range drift.Batches(sender, []episode.Segment{e}, 1+random.IntN(60)) {
				position := want.Position() + 1
				raised := must(want.Merge(position, batch))
				if diff := cmp.Diff(raised, must(got.Merge(position, batch))); diff != "" {
					t.Fatal(diff)
				}
				alerts += len(raised)
			}
		}
		finish()
		got.Relabel()
		want.Relabel()
		if requireSame(t, got, want); alerts == 0 || !slices.Equal(got.Snapshot(), want.Snapshot()) {
			t.Errorf("budget %d: %d alerts, or the snapshots differ", budget, alerts)
		}
	}
}

func TestTheExpectedLengthOfALogChangesNoAnswer(t *testing.T) {
	batches := drift.Batches(worker, drift.Episodes(8, 40), 200)
	for _, budget := range []int{0, 150} {
		settings := fixed
		settings.MaxNodes = budget
		want := build(settings)
		for i, batch := range batches {
			must(want.Merge(uint64(i+1), batch))
		}
		want.Relabel()
		for _, expected := range []int64{100, want.Graph().States() - 1, 1 << 40} {
			requireSame(t, must(engine.Build(t.Context(), settings, episode.Batches(batches...), engine.BuildOptions{Transitions: expected})), want)
		}
	}
}

func TestAFollowerAnswersAlikeAndCanTakeOverAtAnyPoint(t *testing.T) {
	random := rand.New(rand.NewPCG(4, 7))
	batches := drift.Batches(worker, drift.Episodes(4, 40), 53)
	writer := build(fixed)
	snapshot := writer.Snapshot()
	heir, reader, labeller := must(engine.Open(snapshot)), must(engine.Open(snapshot)), must(engine.OpenLabeller(snapshot))
	for i, batch := range batches {
		must(writer.Merge(uint64(i+1), batch))
		changes := writer.Changes()
		if err := errors.Join(heir.Apply(changes), reader.Apply(changes), labeller.Apply(changes), reader.ApplyLabels(labeller.Changes())); err != nil {
			t.Fatal(err)
		}
		if writer, heir = heir, writer; random.IntN(5) == 0 {
			writer = must(engine.Open(writer.Snapshot()))
		}
	}
	want := build(fixed, batches...)
	requireSame(t, reader, want)
	if diff := cmp.Diff(want.Episodes(), reader.Episodes(), cmpopts.IgnoreUnexported(want.Episodes()[0])); diff != "" {
		t.Error(diff)
	}
	restarted := must(engine.Open(writer.Snapshot()))
	if err := restarted.ApplyLabels(labeller.Snapshot()); err != nil {
		t.Fatal(err)
	}
	requireSame(t, restarted, want)
}

func TestADamagedSnapshotIsAnErrorAndNoPanic(t *testing.T) {
	snapshot := build(fixed, drift.Batches(worker, drift.Episodes(5, 2), 30)[:3]...).Snapshot()
	for n := 0; n < len(snapshot); n += 7 {
		if _, err := engine.Open(snapshot[:n]); err == nil {
			t.Fatalf("the first %d of %d bytes were accepted", n, len(snapshot))
		}
	}
	snapshot[0]++
	if _, err := engine.Open(snapshot); !errors.Is(err, engine.ErrNewerFormat) {
		t.Errorf("got %v", err)
	}
}

func TestDuplicatesGapsAndBadBatchesLeaveTheGraphRight(t *testing.T) {
	segment := func(first int64, states ...float32) []episode.Segment {
		return []episode.Segment{{Episode: "e", FirstStep: first, States: episode.Rows{Width: 2, Values: states}}}
	}
	first := &episode.Batch{Producer: "p", Sequence: 1, Segments: segment(0, 0, 0, 0, 1)}
	m := build(fixed, first, first, &episode.Batch{Producer: "p", Sequence: 3, Segments: segment(5, 1, 0, 1, 1)})
	if _, err := m.Merge(4, &episode.Batch{Producer: "p", Sequence: 4, Segments: segment(6)}); err == nil {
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
