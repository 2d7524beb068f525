//go:build fleet

package fleettest

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/brink-rl/brink/internal/testkit/testbed"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/spec"
)

func TestAFlippedBitCostsOneBatch(t *testing.T) {
	t.Parallel()
	f := Start(t, Options{Replicas: 1})
	n, s := &noise{width: 2, episodes: 2}, f.stores()
	m := f.create("m", n.settings(spec.Epsilon{}))
	f.learn(m, n, 5)
	testbed.Check(t, f.NATS[0].Stop())
	testbed.FlipBit(t, f.NATS[0], "BRINK_LOG_"+f.id(s, "m"), []byte("batch-3-0"))
	f.NATS[0].Start()

	check := func(status api.Status) {
		t.Helper()
		if status.Rejected != 1 || status.Episodes != 2*int64(n.sent-1) || !strings.Contains(fmt.Sprint(status.Warnings), "lost") {
			t.Fatalf("after %d batches the status is %+v", n.sent, status)
		}
	}
	check(f.learn(m, n, 5)) // a log this short is rebuilt at every batch
	testbed.Check(t, s.redis.FlushAll(t.Context()).Err())
	for _, p := range f.Replicas() {
		p.Kill()
	}
	f.Launch(f.Replicas()...)
	check(f.learn(m, n, 1))
	if rejected := f.Metric(f.Services["explain"][0], "brink_rejected_batches"); rejected != 1 {
		t.Errorf("the metric counts %v", rejected)
	}
}

func TestAFlippedBitInAForecastHasItFittedAgain(t *testing.T) {
	for part, text := range map[string]string{"content": "state", "listing": `"digest"`} {
		t.Run(part, func(t *testing.T) {
			t.Parallel()
			f := Start(t, Options{Replicas: 1})
			n := &noise{width: 3, episodes: 40}
			m := f.create("m", api.Settings{Settings: declared})
			before, bucket := f.learn(m, n, 1), "OBJ_BRINK_FORECASTS_"+f.id(f.stores(), "m")
			for _, p := range append(f.Replicas(), f.NATS[0]) {
				testbed.Check(t, p.Stop())
			}
			testbed.FlipBit(t, f.NATS[0], bucket, []byte(text))
			f.NATS[0].Start()
			f.Launch(f.Replicas()...)
			f.statusWhen(m, "the same forecast", func(s api.Status) bool { return reflect.DeepEqual(s.Forecast, before.Forecast) && len(s.Stalled) == 0 })
		})
	}
}

func TestADamagedJournalsFileIsRebuilt(t *testing.T) {
	t.Parallel()
	f := Start(t, Options{Embedded: true})
	n, server := &noise{width: 2, episodes: 2}, f.Replicas()[0]
	m, path := f.create("m", n.settings(spec.Epsilon{})), filepath.Join(server.Dir, "brink-data", "journals.db")
	f.learn(m, n, 5)
	check := func() {
		t.Helper()
		if status := f.learn(m, n, 1); status.Episodes != 2*int64(n.sent) {
			t.Fatalf("after %d batches the status is %+v", n.sent, status)
		}
		testbed.Check(t, os.Remove(path+".damaged"))
	}

	testbed.Check(t, errors.Join(server.Stop(), os.Truncate(path, 10_000)))
	f.Launch(server)
	check()

	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	testbed.Check(t, err)
	info, err := file.Stat()
	testbed.Check(t, err)
	_, err = file.Write(make([]byte, info.Size())) // while the server runs
	testbed.Check(t, errors.Join(err, file.Close()))
	check()
}

// The store fills while the model is outgrown and monitored, so its rebuild, its forecast and its alerts all lack room.
func TestTheRunbookFreesAFullStore(t *testing.T) {
	for name, options := range map[string]Options{
		"the server's limit":              {Replicas: 1, JetStream: "max_file_store: 6MB"},
		"an account's limit on a cluster": {Replicas: 1, NATSNodes: 3, NATS: testbed.Account("max_file: 18MB")},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := Start(t, options)
			n := &noise{width: 200, episodes: 4}
			m, other := f.create("m", n.settings(spec.FixedEpsilon(1000))), f.create("other", api.Settings{Settings: declared})
			fill := func() {
				graph := f.Services["graph"][0]
				graph.Signal(syscall.SIGSTOP)
				defer graph.Signal(syscall.SIGCONT)
				for i := range 100 {
					if _, err := m.Ingest(t.Context(), n.next()); api.CodeOf(err) == api.StorageFull {
						n.sent--
						return
					}
					if i == 25 {
						n.mode = episode.MonitorAndLearn
					}
				}
				t.Fatal("the store took everything")
			}
			fill()
			_, err := m.Rebuild(t.Context(), api.Changes{api.KeepBytes: api.MinKeepBytes})
			testbed.Check(t, err)
			f.statusWhen(m, "the stream to be trimmed", func(s api.Status) bool { return s.StreamBytes < 3*api.MinKeepBytes && len(s.Stalled) == 0 })
			if status := f.learn(m, n, 3); status.Episodes != 4*int64(n.sent) {
				t.Fatalf("after %d batches the status is %+v", n.sent, status)
			}

			fill()
			testbed.Check(t, m.Delete(t.Context()))
			f.learn(other, &noise{width: 3, episodes: 200}, 1)
		})
	}
}

func TestTwoInstallationsShareOneRedis(t *testing.T) {
	t.Parallel()
	first, second := Start(t, Options{Replicas: 1}), prepare(t, Options{Replicas: 1})
	for _, p := range second.Replicas() {
		p.Env = append(p.Env, "BRINK_REDIS_URL=redis://"+first.Redis.Address)
	}
	second.start()
	for i := range 8 {
		f := []*Fleet{first, second}[i%2]
		f.learn(f.create(fmt.Sprint("m", i/2), api.Settings{Settings: declared}), &noise{width: 3, episodes: 1}, 1)
	}
}

func TestARefusingRedisIsExplained(t *testing.T) {
	t.Parallel()
	f := prepare(t, Options{Replicas: 1})
	graph, explain, open := f.Services["graph"][0], f.Services["explain"][0], f.Redis.Command
	logged := func(text string) {
		t.Helper()
		testbed.Eventually(t, "the logs to say "+text, func() error {
			if !strings.Contains(graph.Log(), text) || !strings.Contains(explain.Log(), text) {
				return errors.New("they do not")
			}
			return nil
		})
	}
	f.NATS[0].Start()
	graph.Start()
	explain.Start()
	logged("connection refused")
	f.Redis.Command = append(slices.Clip(open), "--requirepass", "another")
	f.Redis.Start()
	logged("NOAUTH")
	f.Redis.Kill()
	f.Redis.Command = append(slices.Clip(open), "--maxmemory", "100mb", "--maxmemory-policy", "allkeys-lru")
	f.Redis.Start()
	logged("noeviction")
	if status, _ := f.request(graph, "GET /readyz", "", ""); status != http.StatusServiceUnavailable {
		t.Errorf("/readyz gives %d", status)
	}
}

func TestStalledWorkShowsOnEveryReplicaUntilItGoesOn(t *testing.T) {
	t.Parallel()
	f := Start(t, Options{})
	n, redis := &noise{width: 3, episodes: 1}, f.stores().redis
	m := f.create("m", api.Settings{Settings: declared})
	f.learn(m, n, 1)
	testbed.Check(t, redis.ConfigSet(t.Context(), "maxmemory", "1").Err())
	_, err := m.Ingest(t.Context(), n.next())
	testbed.Check(t, err)
	for _, p := range f.Services["explain"] {
		f.statusWhen(f.At(p, "m"), "the stall to show", func(s api.Status) bool { return strings.Contains(fmt.Sprint(s.Stalled), "Redis is full") })
		if f.Metric(p, "brink_stalled_seconds", `model="m"`) < 1 {
			t.Errorf("%s has no metric of the stall", p.Name)
		}
	}
	testbed.Check(t, redis.ConfigSet(t.Context(), "maxmemory", "0").Err())
	for _, p := range f.Services["explain"] {
		f.statusWhen(f.At(p, "m"), "the stall to go", func(s api.Status) bool { return len(s.Stalled) == 0 && s.Episodes == 2 })
	}
}

func TestADeletedModelLeavesTheMetrics(t *testing.T) {
	t.Parallel()
	f := Start(t, Options{Replicas: 1})
	redis := f.stores().redis
	for _, name := range []string{"doomed", "kept"} {
		m := f.create(name, api.Settings{Settings: declared})
		f.learn(m, &noise{width: 3, episodes: 5, mode: episode.MonitorAndLearn}, 1)
		_, err := m.Explain(t.Context(), origin)
		testbed.Check(t, err)
	}
	ingested := func(label string) float64 {
		return f.Metric(f.Services["ingest"][0], "brink_ingest_batches_total", label)
	}
	if ingested("doomed") != 1 {
		t.Fatal("the model has no counter to lose")
	}
	testbed.Check(t, f.Client.Model("doomed").Delete(t.Context()))
	for _, p := range f.Replicas() {
		testbed.Eventually(t, p.Name+" to drop the model's series", func() error {
			if _, page := f.request(p, "GET /metrics", metricsToken, ""); strings.Contains(page, "doomed") || !strings.Contains(page, `model="kept"`) {
				return errors.New(page)
			}
			return nil
		})
	}
	testbed.Eventually(t, "only the other model's journals to be left", func() error {
		if left := redis.Keys(t.Context(), "*:manifest").Val(); len(left) != 3 {
			return fmt.Errorf("there are %q", left)
		}
		return nil
	})
	if ingested("kept") != 1 {
		t.Error("the other model has lost its counter")
	}
}

func TestTheStandardTelemetryVariables(t *testing.T) {
	t.Parallel()
	f := Start(t, Options{Embedded: true, Env: []string{
		"OTEL_RESOURCE_ATTRIBUTES=team=rl,malformed", "OTEL_PROPAGATORS=b3", "OTEL_TRACES_EXPORTER=console", "OTEL_METRICS_EXPORTER=console",
	}})
	f.create("m", api.Settings{Settings: declared})
	const trace = "80f198ee56343ba864fe8b2a57d3eff7"
	r, err := http.NewRequestWithContext(t.Context(), http.MethodPost, "http://ingest/v1/ingest/m", strings.NewReader("{}"))
	testbed.Check(t, err)
	r.Header = http.Header{"Authorization": {"Bearer " + ingestToken}, "B3": {trace + "-e457b5a2e4d86bd1-1"}}
	answer, err := f.RoundTrip(r)
	testbed.Check(t, err)
	server := f.Replicas()[0]
	testbed.Check(t, errors.Join(answer.Body.Close(), server.Stop()))
	for _, want := range []string{"check OTEL_RESOURCE_ATTRIBUTES", `"team":"rl"`, `"TraceID":"` + trace, `"Name":"brink.ingest.refusals"`} {
		if !strings.Contains(server.Log(), want) {
			t.Errorf("the output lacks %s", want)
		}
	}
}
