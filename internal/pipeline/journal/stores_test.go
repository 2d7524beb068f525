package journal

import (
	"bytes"
	"errors"
	"log/slog"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	bolt "go.etcd.io/bbolt"

	"github.com/brink-rl/brink/internal/testkit/testbed"
)

// A fixture is a store, with ways to tamper with it behind its back.
type fixture struct {
	*Store
	t *testing.T

	// tamper rewrites the stored "manifest", or a numbered "change" or "chunk".
	// If edit returns nil, the value is removed.
	tamper func(name, part string, number uint64, edit func([]byte) []byte)

	// save returns a function that puts the store back as it is now.
	save func() (restore func())
}

// onEachStore runs one test of the contract that both stores must keep.
func onEachStore(t *testing.T, test func(*testing.T, *fixture)) {
	t.Parallel()
	t.Run("embedded", func(t *testing.T) { test(t, embeddedFixture(t)) })
	t.Run("redis", func(t *testing.T) { test(t, redisFixture(t, testbed.StartRedis(t))) })
}

func embeddedFixture(t *testing.T) *fixture {
	store, err := OpenEmbedded(filepath.Join(t.TempDir(), "journal.db"))
	testbed.Check(t, err)
	t.Cleanup(func() { store.Close() })
	e := store.backend.(*embedded)
	e.db.current.Load().NoSync = true

	f := &fixture{Store: store, t: t}
	f.tamper = func(name, part string, number uint64, edit func([]byte) []byte) {
		testbed.Check(t, e.db.Update(func(tx *bolt.Tx) error {
			journal := tx.Bucket([]byte(name))
			if part == "manifest" {
				return journal.Put(manifestKey, edit(bytes.Clone(journal.Get(manifestKey))))
			}
			list := changesKey
			if part == "chunk" {
				list, _ = chunkKeys(journal)
			}
			if value := edit(getValue(journal, list, number)); value != nil {
				return putValue(journal, list, number, value)
			}
			return journal.Bucket(list).DeleteBucket(numberKey(number))
		}))
	}
	f.save = func() func() {
		path := filepath.Join(t.TempDir(), "copy.db")
		testbed.Check(t, e.db.View(func(tx *bolt.Tx) error { return tx.CopyFile(path, 0o600) }))
		return func() {
			testbed.Check(t, e.db.Close())
			e.db, err = openFile(path, e.commits.notifyAll)
			testbed.Check(t, err)
		}
	}
	return f
}

func redisFixture(t *testing.T, server *testbed.Process) *fixture {
	ctx := t.Context()
	store, err := OpenRedis(ctx, &redis.Options{Addr: server.Address, ReadTimeout: testbed.Patience}, slog.New(slog.DiscardHandler))
	testbed.Check(t, err)
	t.Cleanup(func() { store.Close() })
	client := store.backend.(*redisBackend).client
	f := &fixture{Store: store, t: t}
	f.awaitRedis()

	f.tamper = func(name, part string, number uint64, edit func([]byte) []byte) {
		field := strconv.FormatUint(number, 10)
		switch part {
		case "manifest":
			client.Set(ctx, key(name, part), edit([]byte(client.Get(ctx, key(name, part)).Val())), 0)
		case "chunk":
			client.HSet(ctx, key(name, "snapshot"), field, edit([]byte(client.HGet(ctx, key(name, "snapshot"), field).Val())))
		case "change":
			entries := client.XRange(ctx, key(name, "changes"), "-", "+").Val()
			client.Del(ctx, key(name, "changes"))
			for _, entry := range entries {
				value := []byte(entry.Values["change"].(string))
				if entry.ID == field+"-0" {
					value = edit(value)
				}
				if value != nil {
					client.XAdd(ctx, &redis.XAddArgs{Stream: key(name, "changes"), ID: entry.ID, Values: []any{"change", value}})
				}
			}
		}
	}
	f.save = func() func() {
		dumps := map[string]string{}
		for _, key := range client.Keys(ctx, "*").Val() {
			dumps[key] = client.Dump(ctx, key).Val()
		}
		return func() {
			testbed.Check(t, client.FlushAll(ctx).Err())
			for key, dump := range dumps {
				testbed.Check(t, client.Restore(ctx, key, 0, dump).Err())
			}
		}
	}
	return f
}

func (f *fixture) awaitRedis() {
	testbed.Eventually(f.t, "Redis to load its data", func() error {
		_, err := f.Head(f.t.Context(), "any")
		return err
	})
}

// A testWriter holds a lease and remembers its cursor.
type testWriter struct {
	f     *fixture
	lease Lease
	at    Cursor
}

// writer takes the lease of a journal, which it begins with the snapshot.
func (f *fixture) writer(name, snapshot string) *testWriter {
	f.t.Helper()
	lease, err := f.Acquire(f.t.Context(), name, time.Hour)
	testbed.Check(f.t, err)
	w := &testWriter{f: f, lease: lease}
	w.commit(Reset, snapshot)
	return w
}

func (w *testWriter) try(kind Kind, data string) (Head, error) {
	return w.f.Commit(w.f.t.Context(), w.lease, w.at, Entry{Kind: kind, Offset: w.at.Offset + 10, Data: []byte(data)})
}

func (w *testWriter) commit(kind Kind, data string) Cursor {
	w.f.t.Helper()
	head, err := w.try(kind, data)
	testbed.Check(w.f.t, err)
	w.at = head.Cursor
	return w.at
}

// expect checks all that follows a cursor, with snapshots written in brackets.
func (f *fixture) expect(name string, after Cursor, want string) {
	f.t.Helper()
	got, err := f.readAll(name, after)
	if err != nil || got != want {
		f.t.Fatalf("after record %d, read %.80q and error %v; want %.80q", after.Number, got, err, want)
	}
}

func (f *fixture) readAll(name string, after Cursor) (text string, err error) {
	for {
		records, err := f.Read(f.t.Context(), name, after)
		if len(records) == 0 {
			return text, err
		}
		for _, record := range records {
			if after = record.Cursor; record.Snapshot {
				text += "[" + string(record.Data) + "]"
			} else {
				text += string(record.Data)
			}
		}
	}
}

func wantError(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got error %v, want %v", got, want)
	}
}

func errorOf[T any](_ T, err error) error { return err }
