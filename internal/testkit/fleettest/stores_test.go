//go:build fleet

package fleettest

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/brink-rl/brink/internal/pipeline/bus"
	"github.com/brink-rl/brink/internal/pipeline/envelope"
	"github.com/brink-rl/brink/internal/testkit/testbed"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/spec"
)

var origin = api.Query{States: episode.Rows{Width: 3, Values: make([]float32, 3)}}

func TestWhileRedisIsDown(t *testing.T) {
	t.Parallel()
	f := Start(t, Options{Env: paced})
	w := f.newWorkload(1, modelNames...)
	w.feed(5)
	w.verify()
	before := w.copyReceipts()

	versions := map[string]uint64{}
	for _, name := range modelNames {
		answer, err := f.Client.Model(name).Explain(t.Context(), origin)
		testbed.Check(t, err)
		versions[name] = answer.Version
	}

	f.Redis.Kill()
	stop := w.produce()
	for _, name := range modelNames {
		testbed.Eventually(t, "ingest to go past the limit on a backlog", func() error {
			if taken := w.copyReceipts()[name].position - before[name].position; taken < 70 {
				return fmt.Errorf("%s has taken %d", name, taken)
			}
			return nil
		})
		for _, p := range f.Services["explain"] {
			testbed.Eventually(t, "the answer to say how stale it is", func() error {
				answer, err := f.At(p, name).Explain(t.Context(), origin)
				if err != nil || answer.Version != versions[name] {
					t.Fatalf("%s answered for %s with %+v, %v", p.Name, name, answer, err)
				}
				if !answer.Stale || answer.StaleSeconds < 1 || answer.StaleReason == "" {
					return fmt.Errorf("it says %+v", answer.Staleness)
				}
				return nil
			})
		}
	}
	for _, p := range slices.Concat(f.Services["ingest"], f.Services["explain"]) {
		if status, body := f.request(p, "GET /readyz", "", ""); status != http.StatusOK {
			t.Errorf("%s can answer, but is not ready: %s", p.Name, body)
		}
	}

	// A replica that starts now has nothing to answer from, and must say so.
	late := f.Services["explain"][0]
	late.Kill()
	late.Start()
	if status, _ := f.request(late, "GET /readyz", "", ""); status != http.StatusServiceUnavailable {
		t.Errorf("with no model loaded, /readyz gives %d", status)
	}

	f.Redis.Start()
	stop()
	w.verify()
}

func TestFullMeansRefuse(t *testing.T) {
	t.Parallel()
	t.Run("stream", func(t *testing.T) {
		f := Start(t, Options{Replicas: 1, Env: []string{"BRINK_STREAM_MAX_BYTES=30000"}})
		w := f.newWorkload(1, "declared", "other")
		if _, err := w.sendUntilRefused(w.walker("declared"), 1000); api.CodeOf(err) != api.StorageFull {
			t.Fatalf("the refusal is %v", err)
		}
		testbed.Check(t, w.send(t.Context(), "other", w.walker("other").next()))
		w.verify()
	})
	t.Run("store", func(t *testing.T) {
		f := Start(t, Options{Replicas: 1, JetStream: "max_file_store: 60KB"})
		w := f.newWorkload(1, "declared")
		if _, err := w.sendUntilRefused(w.walker("declared"), 2000); api.CodeOf(err) != api.StorageFull {
			t.Fatalf("the refusal is %v", err)
		}
		acknowledged := w.receipts["declared"]
		f.statusWhen(f.Client.Model("declared"), "the graph to take in all that was acknowledged, and the forecast to lack room", func(s api.Status) bool {
			return s.Transitions == acknowledged.transitions && strings.Contains(fmt.Sprint(s.Stalled), "full")
		})
	})
	// A limit on the size of files fails writes as a full disk does, with no need for root.
	t.Run("disk", func(t *testing.T) {
		f := prepare(t, Options{Replicas: 1})
		server, roomy := f.NATS[0], f.NATS[0].Command
		server.Command = append([]string{"bash", "-c", `ulimit -f 40 && exec "$@"`, "--"}, roomy...)
		f.start()
		w := f.newWorkload(1, "declared")
		batch, err := w.sendUntilRefused(w.walker("declared"), 1000)
		if code := api.CodeOf(err); code != api.StorageFull && code != api.Unavailable {
			t.Fatalf("the refusal is %v", err)
		}
		server.Kill()
		server.Command = roomy
		server.Start()
		testbed.Check(t, w.send(t.Context(), "declared", batch))
		w.verify()
	})
	t.Run("Redis", func(t *testing.T) {
		f := Start(t, Options{Replicas: 1})
		w, redis := f.newWorkload(1, "declared"), f.stores().redis
		w.awaitFlow()
		testbed.Check(t, redis.ConfigSet(t.Context(), "maxmemory", "1").Err())
		w.feed(20)
		testbed.Eventually(t, "answers to be marked as stale", func() error {
			answer, err := f.Client.Model("declared").Explain(t.Context(), origin)
			if testbed.Check(t, err); !answer.Stale {
				return errors.New("they are not")
			}
			return nil
		})
		testbed.Check(t, redis.ConfigSet(t.Context(), "maxmemory", "0").Err())
		w.verify()
	})
}

// The writers are running and idle, so only a reader can notice the damage.
func TestACorruptJournalIsRepairedFromTheStream(t *testing.T) {
	t.Parallel()
	f := Start(t, Options{})
	w, s, ctx := f.newWorkload(1, "declared", "automatic"), f.stores(), t.Context()
	w.feed(30)
	w.verify()
	for _, name := range []string{envelope.GraphJournal(f.id(s, "automatic")), envelope.RiskJournal(f.id(s, "declared"))} {
		key := "brink:{" + name + "}:snapshot"
		chunk, err := s.redis.HGet(ctx, key, "0").Bytes()
		testbed.Check(t, err)
		chunk[len(chunk)/2] ^= 1
		testbed.Check(t, s.redis.HSet(ctx, key, "0", chunk).Err())

		reader := f.Services["explain"][0]
		reader.Kill()
		f.Launch(reader)
		w.verify()
		if s.redis.HGet(ctx, key, "0").Val() == string(chunk) {
			t.Errorf("%s is still damaged", name)
		}
	}
}

func TestOneBadMessageOrModelStopsNoOther(t *testing.T) {
	t.Parallel()
	f := Start(t, Options{})
	w, s, ctx := f.newWorkload(1, "declared", "automatic"), f.stores(), t.Context()
	js, err := jetstream.New(s.conn)
	testbed.Check(t, err)

	f.newWorkload(2, "streamless").feed(3)
	testbed.Check(t, js.DeleteStream(ctx, "BRINK_LOG_"+f.id(s, "streamless")))
	testbed.Check(t, s.Create(ctx, "unusable", api.Settings{Settings: spec.Settings{Features: features, Risky: "(("}}))
	registry, err := js.KeyValue(ctx, "BRINK_MODELS")
	testbed.Check(t, err)
	_, err = registry.PutString(ctx, "model.garbled", "{not JSON")
	testbed.Check(t, err)

	w.feed(5)
	id := f.id(s, "declared")
	_, err = js.Publish(ctx, "brink.log."+id, []byte("not a message of Brink's"))
	testbed.Check(t, err)
	whole := bus.NewEntry(w.walker("declared").next(), "")
	_, err = s.Log(id).Append(ctx, []bus.Entry{whole[:len(whole)/2]})
	testbed.Check(t, err)
	w.feed(5)

	// Replicas that start with all of this in place must become ready too.
	for _, service := range serviceNames {
		f.Services[service][0].Kill()
		f.Launch(f.Services[service][0])
	}
	w.verify()
	if status, err := f.Client.Model("declared").Status(ctx); err != nil || status.Rejected != 2 {
		t.Errorf("the status counts %d rejected messages, with the error %v", status.Rejected, err)
	}
	if _, err := f.Client.Models(ctx); err != nil {
		t.Errorf("the models cannot be listed: %v", err)
	}
}

// This is harder than the steps in docs/operations.md: the services run on, and
// Redis keeps journals that are ahead of the restored streams.
func TestBackupAndRestore(t *testing.T) {
	t.Parallel()
	f := Start(t, Options{Env: paced})
	w := f.newWorkload(1, "declared", "automatic")
	w.feed(30)
	server, backup := f.NATS[0], filepath.Join(t.TempDir(), "backup")
	store := filepath.Join(server.Dir, "store")

	testbed.Check(t, server.Stop())
	testbed.Check(t, os.CopyFS(backup, os.DirFS(store)))
	backedUp := w.copyReceipts()
	server.Start()

	w.feed(60) // more than a backlog may be
	f.newWorkload(2, "later").feed(3)
	w.verify()
	testbed.Check(t, f.Client.Model("automatic").Delete(t.Context()))

	testbed.Check(t, server.Stop())
	testbed.Check(t, errors.Join(os.RemoveAll(store), os.Rename(backup, store)))
	server.Start()
	w.receipts = backedUp
	w.verify()
	if _, err := f.Client.Model("later").Status(t.Context()); api.CodeOf(err) != api.UnknownModel {
		t.Errorf("a model made after the backup gives %v", err)
	}
	w.feed(40)
	w.verify()
}

func TestWhileNATSIsDown(t *testing.T) {
	t.Parallel()
	f := Start(t, Options{Replicas: 1})
	w, ingest, risk := f.newWorkload(1, "declared"), f.Services["ingest"][0], f.Services["risk"][0]
	w.awaitFlow()
	walker := w.walker("declared")

	f.NATS[0].Kill()
	testbed.Eventually(t, "ingest to be unready, and answers stale", func() error {
		answer, err := f.Client.Model("declared").Explain(t.Context(), origin)
		testbed.Check(t, err)
		if status, _ := f.request(ingest, "GET /readyz", "", ""); status != http.StatusServiceUnavailable || !answer.Stale {
			return fmt.Errorf("/readyz gives %d, and the answer %+v", status, answer.Staleness)
		}
		return nil
	})
	batch, err := w.sendUntilRefused(walker, 1)
	if api.CodeOf(err) != api.Unavailable {
		t.Errorf("the refusal is %v", err)
	}
	risk.Kill()
	risk.Start() // before NATS

	f.NATS[0].Start()
	testbed.Check(t, w.send(t.Context(), "declared", batch))
	w.verify()
}

// A writer that was paused in the middle of trimming may finish after its successor has trimmed further.
func TestALateTrimKeepsTheLaterCheckpoint(t *testing.T) {
	t.Parallel()
	f := prepare(t, Options{Replicas: 1})
	f.Redis.Start()
	f.NATS[0].Start()
	s, ctx := f.stores(), t.Context()
	testbed.Check(t, s.Create(ctx, "trimmed", api.Settings{Settings: declared}))
	log, walker := s.Log(f.id(s, "trimmed")), newWalker("p", 1)
	for range 12 {
		_, err := log.Append(ctx, []bus.Entry{bus.NewEntry(walker.next(), "")})
		testbed.Check(t, err)
	}
	for _, before := range []uint64{3, 11, 9} {
		testbed.Check(t, log.Trim(ctx, before, fmt.Append(nil, before)))
	}
	if checkpoint, err := log.Checkpoint(ctx); string(checkpoint) != "11" {
		t.Errorf("the checkpoint is %q, with the error %v", checkpoint, err)
	}
}
