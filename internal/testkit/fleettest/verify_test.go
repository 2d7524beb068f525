//go:build fleet

package fleettest

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/brink-rl/brink/internal/engine"
	"github.com/brink-rl/brink/internal/engine/monitor"
	"github.com/brink-rl/brink/internal/engine/stategraph"
	"github.com/brink-rl/brink/internal/pipeline/bus"
	"github.com/brink-rl/brink/internal/pipeline/envelope"
	"github.com/brink-rl/brink/internal/pipeline/journal"
	"github.com/brink-rl/brink/internal/testkit/testbed"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/forecast"
	"github.com/brink-rl/brink/pkg/spec"
)

// totals adds up what verify has found in all models.
type totals struct{ transitions, duplicates, alerts, checkedAlerts int64 }

// verify checks, once the producers have stopped, that each model holds every
// acknowledged transition exactly once, and that its journal and every replica
// of explain agree with a single-threaded replay of its stream. So must the
// alerts of the watched model.
func (w *workload) verify() (found totals) {
	f, t := w.f, w.f.t
	t.Helper()
	s := f.stores()
	for name, r := range w.copyReceipts() {
		id := f.id(s, name)
		replay, last := f.replay(s, name, r)
		summary := replay.Summary()
		if summary.Transitions != r.transitions || summary.Episodes != r.episodes || summary.Gaps+summary.Fragments > 0 {
			t.Fatalf("%s: %d transitions in %d episodes were acknowledged, and the replay has %+v", name, r.transitions, r.episodes, summary)
		}
		testbed.Eventually(t, "the journal of "+name+" to equal the replay", func() error { return f.compareJournal(s, id, replay) })
		for _, p := range f.Services["explain"] {
			testbed.Eventually(t, p.Name+" to answer for "+name+" as the replay does", func() error { return f.compareAnswers(p, name, replay, last) })
		}
		if name == watched {
			if got, want := f.alerts(s, id), f.replayAlerts(s.Log(id), declared, last); !maps.Equal(got, want) {
				t.Fatalf("%d alerts were published, and a single monitor raises %d, or others", len(got), len(want))
			}
			found.checkedAlerts = int64(len(f.alerts(s, id)))
		}
		found.transitions += r.transitions
		found.duplicates += summary.Duplicates
		found.alerts += int64(len(f.alerts(s, id)))
	}
	return found
}

// replay reads a model's stream, which must hold just the acknowledged batches, and builds its model.
func (f *Fleet) replay(s stores, name string, r receipt) (replay *engine.Explainer, last uint64) {
	t, ctx := f.t, f.t.Context()
	t.Helper()
	log := s.Log(f.id(s, name))
	var positions []uint64
	var batches []*episode.Batch
	stored := map[batchID][sha256.Size]byte{}
	testbed.Eventually(t, "the stream of "+name, func() error {
		state, err := log.State(ctx)
		if err != nil {
			return err
		}
		positions, batches, last = nil, nil, state.Last.Position
		return log.Source(ctx, 1, last)(func(position uint64, batch *episode.Batch) error {
			positions, batches = append(positions, position), append(batches, batch)
			stored[batchID{batch.Producer, batch.Sequence}] = digest(batch)
			return nil
		})
	})
	if !maps.Equal(stored, r.batches) {
		t.Fatalf("%s: %d batches were acknowledged, and the stream holds %d distinct ones, or other bytes", name, len(r.batches), len(stored))
	}

	m, err := s.Find(ctx, name)
	testbed.Check(t, err)
	replay, err = engine.Analyze(ctx, m.Settings.Settings, func(each func(uint64, *episode.Batch) error) (err error) {
		for i := 0; i < len(batches) && err == nil; i++ {
			err = each(positions[i], batches[i])
		}
		return err
	}, engine.BuildOptions{})
	testbed.Check(t, err)
	return replay, last
}

func (f *Fleet) compareJournal(s stores, id string, replay *engine.Explainer) error {
	var m *engine.Replica
	for at := (journal.Cursor{}); ; {
		records, err := s.journals.Read(f.t.Context(), envelope.GraphJournal(id), at)
		if err != nil {
			return err
		}
		if len(records) == 0 {
			break
		}
		for _, record := range records {
			if m, _, err = envelope.Follow(m, record); err != nil {
				return err
			}
			at = record.Cursor
		}
	}
	if m == nil {
		return errors.New("it is empty")
	}
	got, want := m.Graph(), replay.Graph()
	if got.Len() != want.Len() || got.States() != want.States() {
		return fmt.Errorf("it has %d nodes and %d states, not %d and %d", got.Len(), got.States(), want.Len(), want.States())
	}
	for node := range stategraph.NodeID(want.Len()) {
		describe := func(g *stategraph.Graph) string {
			text := fmt.Sprint(*g.Node(node), g.Point(node))
			for _, edge := range g.Out(node) {
				text += fmt.Sprint(" to ", edge.To, edge.Count, edge.Absorbed)
			}
			return text
		}
		if describe(got) != describe(want) {
			return fmt.Errorf("node %d is %s, not %s", node, describe(got), describe(want))
		}
	}
	return nil
}

func (f *Fleet) compareAnswers(p *testbed.Process, name string, replay *engine.Explainer, last uint64) error {
	served, ctx := f.At(p, name), f.t.Context()
	waiting, cancel := context.WithTimeout(ctx, testbed.Patience/4)
	defer cancel()
	status, err := served.Wait(waiting, last)
	if err != nil {
		return err
	}
	if status.Queryable != last || status.Stale || status.Rebuilding {
		return fmt.Errorf("it is at %d of %d: %+v", status.Queryable, last, status)
	}
	// The replay monitors nothing, and skips unreadable messages unseen.
	unequal := cmpopts.IgnoreFields(api.Summary{}, "Agents", "Warnings", "Rejected", "Version", "Forecast.Position")
	if diff := cmp.Diff(replay.Summary(), status.Summary, unequal); diff != "" {
		return errors.New(diff)
	}

	query := api.Query{States: episode.Rows{Width: len(features)}}
	nodes := replay.Graph().Len()
	for node := 0; node < nodes; node += 1 + nodes/100 {
		query.States.Values = append(query.States.Values, replay.State(stategraph.NodeID(node))...)
	}
	want, err := replay.Explain(ctx, forecast.States{Rows: query.States}, query.Query)
	testbed.Check(f.t, err)
	got, err := served.Explain(ctx, query)
	if err != nil {
		return err
	}
	version := cmpopts.IgnoreMapEntries(func(key string, _ any) bool { return key == "version" })
	if diff := cmp.Diff(asJSON(f.t, want), asJSON(f.t, got.Explanations), version, cmpopts.EquateApprox(1e-6, 1e-9)); diff != "" {
		return fmt.Errorf("%.2000s", diff)
	}
	return nil
}

type alertID struct {
	producer, episode string
	step              int64
}

// alerts returns a model's published alerts, of which none may be there twice.
func (f *Fleet) alerts(s stores, id string) map[alertID]bool {
	f.t.Helper()
	seen := map[alertID]bool{}
	for after := uint64(0); ; {
		alerts, next, err := s.Alerts(id).After(f.t.Context(), after, api.MaxAlerts)
		if testbed.Check(f.t, err); next == after {
			return seen
		}
		for _, alert := range alerts {
			id := alertID{alert.Producer, alert.Episode, alert.Step}
			if seen[id] {
				f.t.Fatalf("the alert %v of %s was published twice", id, alert.Model)
			}
			seen[id] = true
		}
		after = next
	}
}

// replayAlerts returns the alerts that one monitor would raise that took a model's
// stream from its start. All that the model learns must come before what it monitors.
func (f *Fleet) replayAlerts(log bus.Log, settings spec.Settings, last uint64) map[alertID]bool {
	ctx, raised := f.t.Context(), map[alertID]bool{}
	m, err := engine.Analyze(ctx, settings, log.Source(ctx, 1, last), engine.BuildOptions{})
	testbed.Check(f.t, err)
	watcher := monitor.New(m.Schema())
	watcher.Use(m.Forecast, nil)
	testbed.Check(f.t, log.Source(ctx, 1, last)(func(position uint64, batch *episode.Batch) error {
		alerts, err := watcher.Observe(ctx, position, batch)
		for _, alert := range alerts {
			raised[alertID{alert.Producer, alert.Episode, alert.Step}] = true
		}
		return err
	}))
	return raised
}
