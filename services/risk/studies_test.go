package risk

import (
	"log/slog"
	"path/filepath"
	"strings"
	"testing"

	"github.com/brink-rl/brink/internal/pipeline/bus"
	"github.com/brink-rl/brink/internal/pipeline/journal"
	"github.com/brink-rl/brink/internal/pipeline/study"
	"github.com/brink-rl/brink/internal/testkit/testbed"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/spec"
)

func TestOnlyAStudysLastingFailureIsStored(t *testing.T) {
	ctx, log, folder := t.Context(), slog.New(slog.DiscardHandler), t.TempDir()
	server, err := bus.Embed(filepath.Join(folder, "streams"), log)
	testbed.Check(t, err)
	defer server.Close()
	b, err := bus.Open(ctx, server.Conn, bus.Options{}, log)
	testbed.Check(t, err)
	defer b.Close()
	store, err := journal.OpenEmbedded(filepath.Join(folder, "journals.db"))
	testbed.Check(t, err)
	defer store.Close()
	testbed.Check(t, b.Create(ctx, "m", api.Settings{Settings: spec.Settings{Features: []string{"x"}}}))
	m := b.Models()[0]

	for _, c := range []struct {
		name    string
		kind    study.Kind
		store   *journal.Store
		attempt int
		stored  string // a part of the stored error, or "" if none is stored
	}{
		{"a model that has not been built yet", study.Trust, store, 1, ""},
		{"a study that kills its workers", study.Rules, store, studyAttempts + 1, "risk had stopped 3 times"},
		{"a study that panics", study.Repair, nil, 1, "its log says why"},
	} {
		request := study.Request{Question: study.Question{Kind: c.kind}}
		job, err := request.Job(m.ID, 1)
		testbed.Check(t, err)
		failure := New(b, c.store, log).handleStudy(ctx, m, job, c.attempt)
		result, err := study.ResultsOf(b, m.ID).Get(ctx, request.Question)
		testbed.Check(t, err)
		if c.stored == "" {
			if api.CodeOf(failure) != api.Unavailable || result != nil {
				t.Errorf("%s: %v, and the result is %+v", c.name, failure, result)
			}
			continue
		}
		if failure != nil || result == nil || !strings.Contains(result.Error.Message, c.stored) {
			t.Fatalf("%s: %v, and the result is %+v", c.name, failure, result)
		}
		// Running it again would find that the model has not been built.
		if err := New(b, store, log).handleStudy(ctx, m, job, 1); err != nil {
			t.Errorf("%s was run again: %v", c.name, err)
		}
	}
}
