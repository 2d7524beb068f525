//go:build fleet

package fleettest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/brink-rl/brink/internal/testkit/testbed"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/client"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/spec"
)

// cpu returns the CPU time that the processes have used.
func cpu(processes ...*testbed.Process) (total time.Duration) {
	for _, p := range processes {
		total += p.CPU()
	}
	return total
}

// awaitRest waits until the processes have next to nothing to do.
func (f *Fleet) awaitRest(processes ...*testbed.Process) {
	f.t.Helper()
	testbed.Eventually(f.t, "the work to stop", func() error {
		before := cpu(processes...)
		time.Sleep(time.Second)
		if used := cpu(processes...) - before; used > 50*time.Millisecond {
			return fmt.Errorf("it took %v of the last second", used)
		}
		return nil
	})
}

// newHeavy returns a model of wide noise, and its source. It has few nodes, and so costs little until it is rebuilt.
func (f *Fleet) newHeavy(name string) (*client.Model, *noise) {
	n := &noise{width: 256, episodes: 16}
	m := f.create(name, n.settings(spec.FixedEpsilon(1000)))
	position := f.ingest(m, n, 40)
	_, err := m.WaitVisible(f.t.Context(), position)
	testbed.Check(f.t, err)
	f.statusWhen(m, "its first rebuilds", func(s api.Status) bool { return !s.Rebuilding })
	return m, n
}

// finely makes every state of a heavy model a node, which takes many seconds.
var finely = api.Changes{"epsilon": 0.01}

// Each heavy model has far more work than the bound. CPU time does not depend on how busy the machine is.
func TestWorkStopsWhenNobodyWantsIt(t *testing.T) {
	t.Parallel()
	const bound = 2 * time.Second // one for each of two cores
	f := Start(t, Options{Embedded: true, Env: []string{"GOMAXPROCS=2"}})
	server := f.Replicas()[0]
	// startWork has a model rebuilt, fitted, monitored, studied and queried.
	startWork := func(m *client.Model, n *noise) (stopAsking func()) {
		name := m.Name()
		n.mode = episode.MonitorAndLearn
		f.ingest(m, n, 5)
		_, err := m.Rebuild(t.Context(), finely)
		testbed.Check(t, err)
		ctx, cancel := context.WithCancel(t.Context())
		var asking sync.WaitGroup
		asking.Go(func() { _, _ = f.At(server, name).Rules(ctx, "", api.RuleOptions{}) })
		asking.Go(func() { _, _ = f.At(server, name).Explain(ctx, api.Query{States: n.states(1000)}) })
		asking.Go(func() { _, _ = f.At(server, name).Wait(ctx, n.sent) })
		for started := server.CPU(); server.CPU() < started+time.Second; {
			if status, err := m.Status(t.Context()); err != nil || !status.Rebuilding {
				t.Fatalf("the work is too light to show anything: %+v, %v", status, err)
			}
			time.Sleep(50 * time.Millisecond)
		}
		return func() { cancel(); asking.Wait() }
	}

	n := &noise{width: 4, episodes: 1000}
	m := f.create("queried", n.settings(spec.FixedEpsilon(0.4)))
	f.learn(m, n, 1)
	f.awaitRest(server)
	query := api.Query{States: n.states(api.MaxStates / 100), Query: spec.Query{Direction: spec.ByReachable}}
	before := server.CPU()
	_, err := m.Explain(t.Context(), query)
	if whole := 100 * (server.CPU() - before); err != nil || whole < 3*bound {
		t.Fatalf("the whole query would take %v, which is too little to show anything: %v", whole, err)
	}
	query.States = n.states(api.MaxStates)
	ctx, leave := context.WithCancel(t.Context())
	answered := make(chan error, 1)
	go func() {
		_, err := m.Explain(ctx, query)
		answered <- err
	}()
	for started := server.CPU(); server.CPU() < started+time.Second && len(answered) == 0; {
		time.Sleep(20 * time.Millisecond)
	}
	leave()
	before = server.CPU()
	if err := <-answered; !errors.Is(err, context.Canceled) {
		t.Fatalf("the query is too light to show anything: %v", err)
	}
	f.awaitRest(server)
	afterLeaving := server.CPU() - before

	m, n = f.newHeavy("heavy")
	stopAsking := startWork(m, n)
	testbed.Check(t, m.Delete(t.Context()))
	before = server.CPU()
	f.awaitRest(server)
	afterDelete := server.CPU() - before
	stopAsking()

	stopAsking = startWork(f.newHeavy("heavy"))
	stopAsking() // a request under way would be given time to finish
	before = server.CPU()
	testbed.Check(t, server.Stop())
	afterSignal := server.CPU() - before

	t.Logf("CPU time after a client left: %v, after DELETE: %v, and after SIGTERM: %v", afterLeaving, afterDelete, afterSignal)
	if max(afterLeaving, afterDelete, afterSignal) > bound {
		t.Errorf("that is more than %v", bound)
	}
}

func TestATinyModelWaitsForNoRebuild(t *testing.T) {
	t.Parallel()
	f := Start(t, Options{Embedded: true, Env: []string{"GOMAXPROCS=2"}})
	first, _ := f.newHeavy("first")
	second, _ := f.newHeavy("second")
	for _, m := range []*client.Model{first, second} {
		_, err := m.Rebuild(t.Context(), finely)
		testbed.Check(t, err)
	}
	started, n := time.Now(), &noise{width: 2, episodes: 10}
	f.learn(f.create("tiny", n.settings(spec.Epsilon{})), n, 1)
	t.Logf("the tiny model was queryable after %v", time.Since(started))
	for _, m := range []*client.Model{first, second} {
		if status, err := m.Status(t.Context()); err != nil || !status.Rebuilding {
			t.Errorf("the rebuild of %s ended first: %v", m.Name(), err)
		}
	}
}

// A discrete model's forecast takes the whole graph through every step of the horizon.
func TestASmallBatchWaitsForNoFit(t *testing.T) {
	t.Parallel()
	const batches = 30
	f := Start(t, Options{Embedded: true})
	n, server := &noise{width: 2, episodes: 800}, f.Replicas()[0]
	settings := n.settings(spec.FixedEpsilon(0))
	settings.Horizon = 1000
	m := f.create("discrete", settings)
	nodes := f.learn(m, n, 1).Nodes
	fits := func() float64 { return f.Metric(server, "brink_risk_fit_duration_seconds_count") }

	n.episodes = 1
	started, before := time.Now(), fits()
	for range batches {
		position, err := m.Ingest(t.Context(), n.next())
		testbed.Check(t, err)
		_, err = m.WaitVisible(t.Context(), position)
		testbed.Check(t, err)
	}
	t.Logf("with %d nodes, each batch was visible after %v", nodes, time.Since(started)/batches)
	if made := fits() - before; nodes < 39_495 || before == 0 || made > batches/2 {
		t.Errorf("%d nodes had %v fits, and then %v for %d batches", nodes, before, made, batches)
	}
}

func onEachShape(b *testing.B, run func(*testing.B, *Fleet)) {
	b.Run("one process", func(b *testing.B) { run(b, Start(b, Options{Embedded: true})) })
	b.Run("fleet", func(b *testing.B) { run(b, Start(b, Options{Replicas: 1})) })
}

// BenchmarkIdle measures the CPU that 200 models take, each of which has learned, been monitored and been queried.
func BenchmarkIdle(b *testing.B) {
	onEachShape(b, func(b *testing.B, f *Fleet) {
		const bound, watched = 2, 30 * time.Second
		for i := range 200 {
			m := f.create(fmt.Sprint("m", i), api.Settings{Settings: declared})
			f.learn(m, &noise{width: 3, episodes: 1, mode: episode.MonitorAndLearn}, 1)
			_, err := m.Explain(b.Context(), origin)
			testbed.Check(b, err)
		}
		percent := func(processes []*testbed.Process) func() float64 {
			before := cpu(processes...)
			return func() float64 { return 100 * float64(cpu(processes...)-before) / float64(watched) }
		}
		f.awaitRest(f.Replicas()...)
		time.Sleep(5 * time.Second) // for the work that waits for quiet
		services, stores := percent(f.Replicas()), percent(f.Stores())
		time.Sleep(watched)
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(services(), "%core-services")
		b.ReportMetric(stores(), "%core-stores")
		if used := services(); used >= bound {
			b.Errorf("the services take %.2f%% of a core, and their stores %.2f%%; the bound is %v%%", used, stores(), bound)
		}
	})
}

// BenchmarkIsolation measures a small model's time from acknowledgement to visible:
// alone, and while another model is rebuilt, studied and flooded with queries.
func BenchmarkIsolation(b *testing.B) {
	onEachShape(b, func(b *testing.B, f *Fleet) {
		const bound, watched = 3, 15 * time.Second
		small, walker := f.create("small", api.Settings{Settings: declared}), newWalker("walker", 1)
		heavy, n := f.newHeavy("heavy")
		f.learn(heavy, n, 1)
		for range 500 {
			_, err := small.Ingest(b.Context(), walker.next())
			testbed.Check(b, err)
		}
		walker.mode = episode.MonitorAndLearn
		f.timeToVisible(small, walker, time.Second)
		f.awaitRest(f.Replicas()...)
		quiet := f.timeToVisible(small, walker, watched)

		ctx, stop := context.WithCancel(b.Context())
		var rebuilds, studies, queries atomic.Int64
		var load sync.WaitGroup
		repeat := func(count *atomic.Int64, request func(round int64) error) {
			load.Go(func() {
				for ctx.Err() == nil {
					if err := request(count.Add(1)); err != nil && ctx.Err() == nil {
						b.Errorf("the heavy model: %v", err)
						return
					}
				}
			})
		}
		repeat(&rebuilds, func(int64) error {
			_, err := heavy.Rebuild(ctx, finely)
			if err == nil {
				_, err = heavy.Wait(ctx, 0)
			}
			return err
		})
		repeat(&studies, func(round int64) error {
			_, err := heavy.Rules(ctx, "", api.RuleOptions{Seed: uint64(round)})
			return err
		})
		// The flood does not decode its answers. That would take a core from the server, and hold up the clock in this process.
		query, err := json.Marshal(api.Query{States: n.states(50)})
		testbed.Check(b, err)
		for range 8 {
			repeat(&queries, func(int64) error {
				answer, err := f.send(f.Services["explain"][0], "POST /v1/models/heavy/explain", AdminToken, string(query))
				if err != nil {
					return err
				}
				defer answer.Body.Close()
				if _, err = io.Copy(io.Discard, answer.Body); answer.StatusCode != http.StatusOK {
					return errors.New(answer.Status)
				}
				return err
			})
		}
		before, _ := small.Status(b.Context())
		busy := f.timeToVisible(small, walker, watched)
		stop()
		load.Wait()
		if alerts, err := small.Alerts(b.Context(), 1); len(alerts) == 0 || alerts[0].Position <= before.Position {
			b.Errorf("the small model raised no alert meanwhile: %v", err)
		}

		b.Logf("median and 95th percentile: %v quiet, %v beside %d rebuilds, %d studies and %d queries", quiet, busy, rebuilds.Load(), studies.Load(), queries.Load())
		ratio := float64(busy.median) / float64(quiet.median)
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(ratio, "times-quiet")
		if ratio > bound {
			b.Errorf("the median is %.1f times the quiet one; the bound is %v", ratio, bound)
		}
	})
}

type latency struct{ median, high time.Duration }

func (l latency) String() string {
	return fmt.Sprint(l.median.Round(100*time.Microsecond), " and ", l.high.Round(100*time.Microsecond))
}

// timeToVisible sends batches one by one for a while, and times each from its
// acknowledgement until it is in the graph that answers. The model must answer after each.
func (f *Fleet) timeToVisible(m *client.Model, w *walker, span time.Duration) latency {
	ctx := f.t.Context()
	var times []time.Duration
	for started := time.Now(); time.Since(started) < span; time.Sleep(50 * time.Millisecond) {
		position, err := m.Ingest(ctx, w.next())
		testbed.Check(f.t, err)
		acknowledged := time.Now()
		_, err = m.WaitVisible(ctx, position)
		times = append(times, time.Since(acknowledged))
		testbed.Check(f.t, err)
		_, err = m.Explain(ctx, origin)
		testbed.Check(f.t, err)
	}
	slices.Sort(times)
	return latency{times[len(times)/2], times[len(times)*95/100]}
}
