package services

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/brink-rl/brink/internal/engine"
	"github.com/brink-rl/brink/internal/pipeline/bus"
	"github.com/brink-rl/brink/internal/pipeline/journal"
	"github.com/brink-rl/brink/internal/platform/httpapi"
	"github.com/brink-rl/brink/internal/testkit/testbed"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/client"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/forecast"
	"github.com/brink-rl/brink/pkg/spec"
	"github.com/brink-rl/brink/services/explain"
	"github.com/brink-rl/brink/services/graph"
	"github.com/brink-rl/brink/services/ingest"
	"github.com/brink-rl/brink/services/risk"
)

const maxBacklog = 64

// A pipeline is the four services, with a client of one model of the features x and y.
type pipeline struct {
	*testing.T
	ctx    context.Context
	bus    *bus.Bus
	store  *journal.Store
	url    string
	client *client.Client
	model  *client.Model

	graph, risk worker
	sent        uint64       // batches
	loseReplies atomic.Int32 // so many of the next requests are carried out and not answered
}

// A worker can be stopped and started again.
type worker struct {
	run  func(context.Context)
	stop func()
}

func (w *worker) start() {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { w.run(ctx) })
	w.stop = func() { cancel(); running.Wait() }
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newPipeline(t *testing.T, settings api.Settings) *pipeline {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), 2*testbed.Patience)
	t.Cleanup(cancel)
	log, folder := slog.New(slog.NewTextHandler(t.Output(), nil)), t.TempDir()
	nats := must(bus.Embed(filepath.Join(folder, "streams"), log))
	p := &pipeline{T: t, ctx: ctx, bus: must(bus.Open(ctx, nats.Conn, bus.Options{}, log))}
	p.store = must(journal.OpenEmbedded(filepath.Join(folder, "journals.db")))

	answers := explain.New(p.bus, p.store, log)
	following := worker{run: answers.Run}
	p.graph.run = func(ctx context.Context) { graph.New(p.bus, p.store, log).Run(ctx) }
	p.risk.run = func(ctx context.Context) { risk.New(p.bus, p.store, log).Run(ctx) }
	workers := []*worker{&following, &p.graph, &p.risk}
	for _, w := range workers {
		w.start()
	}
	mux := httpapi.New("test", log)
	ingest.New(p.bus, maxBacklog).Register(mux)
	answers.Register(mux)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if p.loseReplies.Load() > 0 && p.loseReplies.Add(-1) >= 0 {
			mux.ServeHTTP(httptest.NewRecorder(), r)
			panic(http.ErrAbortHandler)
		}
		mux.ServeHTTP(w, r)
	}))
	t.Cleanup(func() {
		answers.Drain()
		server.Close()
		for _, w := range workers {
			w.stop()
		}
		p.bus.Close()
		testbed.Check(t, p.store.Close())
		nats.Close()
	})

	p.url, p.client = server.URL, must(client.New(client.Options{URL: server.URL}))
	p.model, settings.Features = p.client.Model("m"), []string{"x", "y"}
	must(p.model.Create(ctx, settings))
	return p
}

// impatient returns the model through a client that tries nothing again.
func (p *pipeline) impatient() *client.Model {
	return must(client.New(client.Options{URL: p.url, Patience: -1})).Model("m")
}

// send sends segments, and returns the last position.
func (p *pipeline) send(mode episode.Mode, segments ...episode.Segment) (position uint64) {
	for some := range slices.Chunk(segments, 40) {
		p.sent++
		position = must(p.model.Ingest(p.ctx, &episode.Batch{Producer: "test", Sequence: p.sent, Mode: mode, Segments: some}))
	}
	return position
}

// settle sends segments and waits until they are queryable.
func (p *pipeline) settle(mode episode.Mode, segments ...episode.Segment) api.Status {
	return must(p.model.Wait(p.ctx, p.send(mode, segments...)))
}

func (p *pipeline) statusWhen(what string, holds func(api.Status) bool) (status api.Status) {
	p.Helper()
	testbed.Eventually(p, what, func() (err error) {
		if status, err = p.model.Status(p.ctx); err == nil && !holds(status) {
			err = fmt.Errorf("the status is %+v", status)
		}
		return err
	})
	return status
}

var probes = episode.Rows{Width: 2, Values: []float32{0.9, 0, 0.5, 0.4, 0, 0, -0.8, -0.3}}

func (p *pipeline) explain() api.Explanations {
	return must(p.model.Explain(p.ctx, api.Query{States: probes}))
}

// checkEqualsReplay compares the served model with one that is built from its stream in one go.
func (p *pipeline) checkEqualsReplay() {
	p.Helper()
	status, record := must(p.model.Status(p.ctx)), must(p.bus.Find(p.ctx, "m"))
	source := p.bus.Log(record.ID).Kept(p.ctx, record.Record, record.From, status.Position)
	replay := must(engine.Analyze(p.ctx, status.Settings.Settings, source, engine.BuildOptions{}))
	want := replay.Summary()
	want.Agents = status.Agents
	equal(p.T, "the summary", asJSON(status.Summary), asJSON(want))
	equal(p.T, "the explanations", asJSON(p.explain().Explanations), asJSON(must(replay.Explain(p.ctx, forecast.States{Rows: probes}, spec.Query{}))))
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

// walks returns random walks of at least so many steps in all. One fails on reaching x = 1, and ends safely at x = -1.
func walks(seed uint64, steps int) (episodes []episode.Segment) {
	random := rand.New(rand.NewPCG(seed, 0))
	for steps > 0 {
		s := episode.Segment{Episode: fmt.Sprint(seed, "-", len(episodes)), States: episode.Rows{Width: 2, Values: []float32{0, 0}}}
		for x, y := 0.0, 0.0; s.End == episode.Open; steps-- {
			x, y = x+0.1*random.NormFloat64(), y+0.1*random.NormFloat64()
			if s.States.Values = append(s.States.Values, float32(x), float32(y)); x >= 1 {
				s.End = episode.Fatal
			} else if x <= -1 {
				s.End = episode.Safe
			}
		}
		episodes = append(episodes, s)
	}
	return episodes
}

// excursions returns an open episode that goes to the edge so many times, with a long calm before each.
func excursions(name string, times int) episode.Segment {
	calm, edge := slices.Repeat([]float32{-0.9, 0}, 30), slices.Repeat([]float32{1.05, 0}, 10)
	return episode.Segment{Episode: name, States: episode.Rows{Width: 2, Values: slices.Repeat(slices.Concat(calm, edge), times)}}
}

// soon is how long a test watches for something that must not happen.
const soon = 200 * time.Millisecond
