package objects_test

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/brink-rl/brink/internal/pipeline/bus"
	"github.com/brink-rl/brink/internal/pipeline/objects"
	"github.com/brink-rl/brink/internal/testkit/testbed"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/spec"
)

func newBus(t *testing.T) (*bus.Bus, *bus.Model) {
	t.Parallel()
	log := slog.New(slog.DiscardHandler)
	server, err := bus.Embed(t.TempDir(), log)
	testbed.Check(t, err)
	t.Cleanup(server.Close)
	b, err := bus.Open(t.Context(), server.Conn, bus.Options{}, log)
	testbed.Check(t, err)
	t.Cleanup(b.Close)
	testbed.Check(t, b.Create(t.Context(), "m", api.Settings{Settings: spec.Settings{Features: []string{"x"}}}))
	return b, b.Models()[0]
}

func noise(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(size)}).Read(data)
	return data
}

func checkNames(t *testing.T, bucket objects.Bucket, want ...string) {
	t.Helper()
	infos, err := bucket.List(t.Context())
	testbed.Check(t, err)
	var names []string
	for _, info := range infos {
		names = append(names, info.Name)
	}
	if !slices.Equal(names, want) {
		t.Fatalf("the bucket holds %q, not %q", names, want)
	}
}

func TestObjectsAreKeptUntilEvictedOrTheirModelIsPurged(t *testing.T) {
	b, m := newBus(t)
	ctx, bucket, other := t.Context(), b.Objects("A", m.ID), b.Objects("B", m.ID)
	checkNames(t, bucket)
	if _, err := bucket.Get(ctx, "c"); !errors.Is(err, objects.ErrNotFound) {
		t.Fatalf("before the first Put: %v", err)
	}
	changed, err := bucket.Watch(ctx)
	testbed.Check(t, err)
	testbed.Check(t, other.Put(ctx, "kept", nil))
	for i, name := range []string{"c", "b", "a.* >?", "b"} {
		data := noise(300_000 + i)
		testbed.Check(t, bucket.Put(ctx, name, data))
		<-changed
		if got, err := bucket.Get(ctx, name); err != nil || !bytes.Equal(got, data) {
			t.Fatalf("%s came back as %d bytes: %v", name, len(got), err)
		}
	}
	testbed.Check(t, bucket.Evict(ctx, 2, 1<<20))
	checkNames(t, bucket, "a.* >?", "b")
	testbed.Check(t, bucket.Evict(ctx, 2, 400_000))
	checkNames(t, bucket, "b")
	testbed.Check(t, bucket.Delete(ctx, "b"))
	stream, err := b.JetStream().Stream(ctx, "OBJ_"+bucket.Name)
	testbed.Check(t, err)
	if left := stream.CachedInfo().State.Msgs; left != 0 {
		t.Errorf("%d messages are left of deleted objects", left)
	}

	checkNames(t, other, "kept")
	_, err = b.Delete(ctx, m.Name)
	testbed.Check(t, err)
	testbed.Check(t, b.Purge(ctx, m.Record))
	checkNames(t, other)
}

func TestAFullBucketRefusesAndListsNoHalfObject(t *testing.T) {
	b, m := newBus(t)
	ctx, bucket := t.Context(), b.Objects("A", m.ID)
	store, err := b.JetStream().CreateObjectStore(ctx, jetstream.ObjectStoreConfig{Bucket: bucket.Name, MaxBytes: 500_000})
	testbed.Check(t, err)
	bucket.Prepare = func(context.Context, int64) (jetstream.ObjectStore, error) { return store, nil } // it cannot grow
	testbed.Check(t, bucket.Put(ctx, "first", noise(300_000)))
	if err := bucket.Put(ctx, "second", noise(250_000)); !errors.Is(err, bus.ErrFull) {
		t.Fatalf("the error is %v", err)
	}
	checkNames(t, bucket, "first")
	testbed.Check(t, bucket.Delete(ctx, "first"))
	testbed.Check(t, bucket.Put(ctx, "second", noise(250_000)))
}

func TestAReaderGetsAWholeObjectWhileItIsReplaced(t *testing.T) {
	b, m := newBus(t)
	ctx, bucket, data := t.Context(), b.Objects("A", m.ID), noise(400_000)
	testbed.Check(t, bucket.Put(ctx, "o", data))
	replaced := make(chan error, 1)
	go func() {
		var err error
		for range 20 {
			err = errors.Join(err, bucket.Put(ctx, "o", data))
		}
		replaced <- err
	}()
	for len(replaced) == 0 {
		if got, err := bucket.Get(ctx, "o"); err != nil || !bytes.Equal(got, data) {
			t.Errorf("%d bytes: %v", len(got), err)
		}
	}
	testbed.Check(t, <-replaced)
}
