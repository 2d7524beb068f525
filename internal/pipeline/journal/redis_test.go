package journal

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"github.com/brink-rl/brink/internal/testkit/testbed"
)

func (f *fixture) redis() *redis.Client { return f.backend.(*redisBackend).client }

// twice sends every command two times, as go-redis does after a lost reply.
type twice struct{}

func (twice) DialHook(next redis.DialHook) redis.DialHook { return next }
func (twice) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

func (twice) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		if err := next(ctx, cmd); err != nil {
			return err
		}
		return next(ctx, cmd)
	}
}

func TestRedisCommandsMayRunTwice(t *testing.T) {
	f := redisFixture(t, testbed.StartRedis(t))
	f.redis().AddHook(twice{})
	large := strings.Repeat("s", 2*chunkBytes)
	w := f.writer("j", large)
	w.commit(Change, "a")
	w.commit(Compaction, large+"a")
	w.commit(Change, "b")
	f.expect("j", Cursor{}, "["+large+"a]b")
}

func TestRedisRestart(t *testing.T) {
	server := testbed.StartRedis(t, "--appendfsync", "always")
	f := redisFixture(t, server)
	w := f.writer("j", "s")
	server.Kill()
	if _, err := w.try(Change, "a"); err == nil {
		t.Fatal("committed to a dead server")
	}
	late, err := OpenRedis(t.Context(), &redis.Options{Addr: server.Address}, slog.New(slog.DiscardHandler))
	testbed.Check(t, err)
	defer late.Close()

	server.Start()
	f.awaitRedis()
	w.commit(Change, "a")
	f.expect("j", Cursor{}, "[s]a")
	expectSignal(f, w)
	expectSignal(&fixture{Store: late, t: t}, w)
}

func TestFullRedisRefusesWholeCommitsAndStillReads(t *testing.T) {
	f := redisFixture(t, testbed.StartRedis(t))
	w := f.writer("j", "s")
	testbed.Check(t, f.redis().ConfigSet(t.Context(), "maxmemory", "1").Err())
	for _, kind := range []Kind{Change, Reset} {
		if _, err := w.try(kind, "a"); err == nil || !strings.Contains(err.Error(), "is full") {
			t.Fatalf("got %v", err)
		}
	}
	testbed.Check(t, f.Renew(t.Context(), w.lease, testbed.Patience))
	f.expect("j", Cursor{}, "[s]")

	testbed.Check(t, f.redis().ConfigSet(t.Context(), "maxmemory", "0").Err())
	w.commit(Change, "a")
	f.expect("j", Cursor{}, "[s]a")
}

func TestRedisStreamAheadOfItsManifestIsDamage(t *testing.T) {
	f := redisFixture(t, testbed.StartRedis(t))
	w := f.writer("j", "s")
	f.redis().XAdd(t.Context(), &redis.XAddArgs{Stream: key("j", "changes"), ID: "9-0", Values: []any{"change", "stray"}})
	wantError(t, errorOf(w.try(Change, "a")), ErrCorrupt)
	w.commit(Reset, "mended")
	f.expect("j", Cursor{}, "[mended]")
}

func TestRedisHoldsTheStateAndNotTheHistory(t *testing.T) {
	f := redisFixture(t, testbed.StartRedis(t))
	state, change := strings.Repeat("s", 400_000), strings.Repeat("c", 20_000)
	w := f.writer("j", state)
	for range 500 {
		head, err := w.try(Change, change)
		testbed.Check(t, err)
		if w.at = head.Cursor; head.CompactionDue() {
			w.commit(Compaction, state)
		}
		if kept := int(f.redis().XLen(t.Context(), key("j", "changes")).Val()) * len(change); kept > 2*len(state)+2*len(change) {
			t.Fatalf("%d bytes of changes are kept for a state of %d", kept, len(state))
		}
	}
}

func TestManyFollowersShareFewConnections(t *testing.T) {
	server := testbed.StartRedis(t, "--maxclients", "12")
	f := redisFixture(t, server)
	following, err := OpenRedis(t.Context(), &redis.Options{Addr: server.Address, PoolSize: 4, ReadTimeout: testbed.Patience}, slog.Default())
	testbed.Check(t, err)
	defer following.Close()

	var followers errgroup.Group
	for i := range 300 {
		followers.Go(func() error { return errorOf(following.Next(t.Context(), fmt.Sprint(i), Cursor{})) })
	}
	for i := range 300 {
		f.writer(fmt.Sprint(i), "s")
	}
	testbed.Check(t, followers.Wait())
}

func TestUnsafeRedisSettings(t *testing.T) {
	for _, c := range []struct{ arguments, refusal, warning string }{
		{"", "", ""},
		{"--appendonly no", "", "appendonly yes"},
		{"--maxmemory 100mb --maxmemory-policy volatile-lru", "noeviction", ""},
		{"--requirepass not-given", "credentials", ""},
	} {
		server := testbed.StartRedis(t, strings.Fields(c.arguments)...)
		var log strings.Builder
		store, err := OpenRedis(t.Context(), &redis.Options{Addr: server.Address}, slog.New(slog.NewTextHandler(&log, nil)))
		if err == nil {
			store.Close()
		}
		if (err == nil) != (c.refusal == "") || !strings.Contains(fmt.Sprint(err), c.refusal) ||
			(log.Len() == 0) != (c.warning == "") || !strings.Contains(log.String(), c.warning) {
			t.Errorf("%q gave the error %v and the log %q", c.arguments, err, log.String())
		}
	}
}

func TestARedisThatStartsLaterIsCheckedToo(t *testing.T) {
	for refusal, arguments := range map[string][]string{
		"noeviction": {"--maxmemory", "100mb", "--maxmemory-policy", "allkeys-lru"},
		"a replica":  {"--replicaof", "127.0.0.1", testbed.StartRedis(t).Port()},
		"a Sentinel": {"--sentinel"},
	} {
		server := testbed.NewRedis(t)
		fit := server.Command
		server.Command = slices.Concat(fit[:1], []string{testbed.WriteFile(t, "")}, fit[1:5], arguments)
		store, err := OpenRedis(t.Context(), &redis.Options{Addr: server.Address}, slog.New(slog.DiscardHandler))
		testbed.Check(t, err)
		defer store.Close()

		server.Start()
		testbed.Eventually(t, "the refusal", func() error {
			err := store.Ping(t.Context())
			if err == nil {
				t.Fatalf("a server with %q was accepted", arguments)
			}
			if errors.Is(err, errUnfit) && strings.Contains(err.Error(), refusal) {
				return nil
			}
			return err
		})
		wantError(t, errorOf(OpenRedis(t.Context(), &redis.Options{Addr: server.Address}, slog.New(slog.DiscardHandler))), errUnfit)

		server.Kill()
		server.Command = fit
		server.Start()
		testbed.Eventually(t, "a server that is fit to be accepted", func() error { return store.Ping(t.Context()) })
	}
}

func TestTheSweepWakesThoseWhoWaitOnAnEmptiedRedis(t *testing.T) {
	f := redisFixture(t, testbed.StartRedis(t))
	w := f.writer("j", "s")
	moved := make(chan bool)
	go func() { moved <- f.Wait(t.Context(), "j", w.at, nil) }()
	select {
	case <-moved:
		t.Fatal("the wait ended with the journal unchanged")
	case <-time.After(200 * time.Millisecond):
	}
	testbed.Check(t, f.redis().FlushAll(t.Context()).Err())
	if !<-moved {
		t.Error("the wait did not say that the journal had moved")
	}
}
