package explain

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/brink-rl/brink/internal/pipeline/jobs"
	"github.com/brink-rl/brink/internal/pipeline/study"

	"github.com/brink-rl/brink/internal/actions/experience/experiencetest"
	"github.com/brink-rl/brink/internal/pipeline/bus"
	"github.com/brink-rl/brink/internal/pipeline/journal"
	"github.com/brink-rl/brink/internal/platform/httpapi"
	"github.com/brink-rl/brink/internal/testkit/testbed"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/client"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/spec"
	"github.com/brink-rl/brink/services/graph"
	"github.com/brink-rl/brink/services/ingest"
	"github.com/brink-rl/brink/services/risk"
)

// In coinToss, action 1 fails and action 0 ends safely.
var coinToss = experiencetest.World{
	Start: func(*rand.Rand) []float32 { return []float32{0} },
	Act:   func(r *rand.Rand, _ []float32) (float32, []float32) { return float32(r.IntN(2)), nil },
	Step: func(_ *rand.Rand, _ []float32, action float32) ([]float32, episode.End) {
		return []float32{2*action - 1}, []episode.End{episode.Safe, episode.Fatal}[int(action)]
	},
}

// A stalled server has a model of coinToss, and runs no risk until resume is called.
type stalled struct {
	url    string
	model  *client.Model
	asked  atomic.Int32 // requests for the model's actions
	resume func()
	bus    *bus.Bus
}

func newStalled(t *testing.T) *stalled {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), 2*testbed.Patience)
	t.Cleanup(cancel)
	log, folder := slog.New(slog.NewTextHandler(t.Output(), nil)), t.TempDir()
	nats, err := bus.Embed(filepath.Join(folder, "streams"), log)
	testbed.Check(t, err)
	b, err := bus.Open(ctx, nats.Conn, bus.Options{}, log)
	testbed.Check(t, err)
	store, err := journal.OpenEmbedded(filepath.Join(folder, "journals.db"))
	testbed.Check(t, err)

	service := New(b, store, log)
	service.studies.patience = 10 * time.Millisecond
	var running sync.WaitGroup
	running.Go(func() { service.Run(ctx) })
	running.Go(func() { graph.New(b, store, log).Run(ctx) })
	labelling, stopRisk := context.WithCancel(ctx)
	var firstRisk sync.WaitGroup
	firstRisk.Go(func() { risk.New(b, store, log).Run(labelling) })
	defer firstRisk.Wait()
	defer stopRisk()

	s := &stalled{bus: b, resume: func() { running.Go(func() { risk.New(b, store, log).Run(ctx) }) }}
	routes := httpapi.New("test", log)
	ingest.New(b, 64).Register(routes)
	service.Register(routes)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/actions") {
			s.asked.Add(1)
		}
		routes.ServeHTTP(w, r)
	}))
	t.Cleanup(func() {
		cancel()
		server.Close()
		running.Wait()
		b.Close()
		testbed.Check(t, store.Close())
		nats.Close()
	})

	c, err := client.New(client.Options{URL: server.URL})
	testbed.Check(t, err)
	s.url, s.model = server.URL, c.Model("m")
	_, err = s.model.Create(ctx, api.Settings{Settings: spec.Settings{Features: []string{"x"}}})
	testbed.Check(t, err)
	position, err := s.model.Ingest(ctx, coinToss.Play(200, 1))
	testbed.Check(t, err)
	_, err = s.model.Wait(ctx, position)
	testbed.Check(t, err)
	return s
}

// ask asks once about an agent's actions.
func (s *stalled) ask(t *testing.T, agent string) (status int, header http.Header, body string) {
	t.Helper()
	response, err := http.Get(s.url + "/v1/models/m/actions?agent=" + agent)
	testbed.Check(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	testbed.Check(t, err)
	return response.StatusCode, response.Header, strings.TrimSpace(string(text))
}

func TestAClientAsksAgainUntilASlowAnswerIsReady(t *testing.T) {
	s := newStalled(t)
	if status, _, body := s.ask(t, ""); status != http.StatusAccepted || body != `{"pending":true}` {
		t.Fatalf("before the answer is ready: %d %s", status, body)
	}

	var answer api.ActionAnswers
	answered := make(chan error, 1)
	go func() {
		var err error
		answer, err = s.model.ActionRisks(t.Context(), api.ActionQuery{States: episode.Rows{Width: 1, Values: []float32{0}}})
		answered <- err
	}()
	testbed.Eventually(t, "more repeats than the queue has places", func() error {
		if asked := s.asked.Load(); asked <= 2*jobs.MaxWanted {
			return fmt.Errorf("%d requests", asked)
		}
		return nil
	})
	s.resume()
	testbed.Check(t, <-answered)
	if answer.Studied != (api.Studied{Version: 1}) || len(answer.Answers) != 1 {
		t.Fatalf("the answer is %+v", answer)
	}
	if riskiest, _ := answer.Answers[0].Extremes(); !slices.Equal(riskiest.Action, []float32{1}) {
		t.Errorf("the riskiest action is %+v", riskiest)
	}
}

func TestAFullQueueRefusesOnlyNewQuestionsUntilItEmpties(t *testing.T) {
	s := newStalled(t)
	for i := range jobs.MaxWanted {
		if status, _, body := s.ask(t, fmt.Sprint(i)); status != http.StatusAccepted {
			t.Fatalf("question %d: %d %s", i, status, body)
		}
	}
	if status, header, body := s.ask(t, "agent"); status != http.StatusTooManyRequests || header.Get("Retry-After") == "" {
		t.Fatalf("a further question: %d %v %s", status, header, body)
	}
	if status, _, body := s.ask(t, "0"); status != http.StatusAccepted {
		t.Fatalf("a queued question again: %d %s", status, body)
	}

	s.resume()
	if _, err := s.model.Actions(t.Context(), "agent"); err != nil {
		t.Errorf("the refused question, later: %v", err)
	}
	if _, err := s.model.Actions(t.Context(), "0"); api.CodeOf(err) != api.UnsuitedLog {
		t.Errorf("a queued question, of an agent with no episodes: %v", err)
	}
}

func TestResultsAreBoundedAndSpareOtherObjects(t *testing.T) {
	s := newStalled(t)
	s.resume()
	id := s.bus.Models()[0].ID
	other := s.bus.Objects("OTHER", id)
	testbed.Check(t, other.Put(t.Context(), "kept", []byte("data")))
	const asked = 35
	for i := range asked {
		if _, err := s.model.Actions(t.Context(), fmt.Sprint(i)); api.CodeOf(err) != api.UnsuitedLog {
			t.Fatalf("agent %d: %v", i, err)
		}
	}
	for i := range asked {
		stored, err := study.ResultsOf(s.bus, id).ID(t.Context(), study.Question{Kind: study.Actions, Agent: fmt.Sprint(i)})
		if err != nil || (stored != "") != (i >= asked-32) {
			t.Errorf("the result for agent %d is %q: %v", i, stored, err)
		}
	}
	_, err := other.Get(t.Context(), "kept")
	testbed.Check(t, err)
}
