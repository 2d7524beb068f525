package lease

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/brink-rl/brink/internal/pipeline/journal"
	"github.com/brink-rl/brink/internal/testkit/testbed"
)

func newStore(t *testing.T) *journal.Store {
	store, err := journal.OpenEmbedded(filepath.Join(t.TempDir(), "journal.db"))
	testbed.Check(t, err)
	t.Cleanup(func() { store.Close() })
	return store
}

func idle(ctx context.Context, _ journal.Lease) error {
	<-ctx.Done()
	return ctx.Err()
}

// start runs a pool, and returns a function that stops it and waits.
func start(t *testing.T, store *journal.Store, ttl time.Duration, work Work, names ...string) (*pool, func()) {
	p := newPool(store, "stage", slog.New(slog.DiscardHandler), work)
	p.TTL = ttl
	p.Set(names)
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan struct{})
	go func() {
		defer close(done)
		p.Run(ctx)
	}()
	stop := func() { cancel(); <-done }
	t.Cleanup(stop)
	return p, stop
}

func awaitShares(t *testing.T, pools []*pool, want ...int) {
	t.Helper()
	testbed.Eventually(t, fmt.Sprint("shares of ", want), func() error {
		var shares []int
		var all []string
		for _, p := range pools {
			owned := p.Owned()
			shares, all = append(shares, len(owned)), append(all, owned...)
		}
		slices.Sort(shares)
		slices.Sort(all)
		if !slices.Equal(shares, want) || len(slices.Compact(slices.Clone(all))) != len(all) {
			return fmt.Errorf("shares are %v of %v", shares, all)
		}
		return nil
	})
}

func TestReplicasShareEvenlyAsTheyAndModelsComeAndGo(t *testing.T) {
	store, names := newStore(t), []string{"a", "b", "c", "d", "e", "f", "g"}
	first, stopFirst := start(t, store, time.Second, idle, names...)
	awaitShares(t, []*pool{first}, 7)
	second, _ := start(t, store, time.Second, idle, names...)
	third, _ := start(t, store, time.Second, idle, names...)
	all := []*pool{first, second, third}
	awaitShares(t, all, 2, 2, 3)
	for _, p := range all {
		p.Set(names[:4])
	}
	awaitShares(t, all, 1, 1, 2)
	stopFirst()
	awaitShares(t, all, 0, 2, 2)
}

func TestTakeoverFromADeadReplica(t *testing.T) {
	store := newStore(t)
	_, err := store.Attend(t.Context(), "stage", "!ranks-first", 300*time.Millisecond)
	testbed.Check(t, err)
	_, err = store.Acquire(t.Context(), "a", 300*time.Millisecond)
	testbed.Check(t, err)
	p, _ := start(t, store, time.Second, idle, "a", "b")
	awaitShares(t, []*pool{p}, 2)
}

func TestShutdownLetsWorkCommitAndThenReleases(t *testing.T) {
	store := newStore(t)
	drained := errors.New("the work did not finish")
	p, stop := start(t, store, time.Hour, func(ctx context.Context, lease journal.Lease) error {
		<-ctx.Done()
		_, drained = store.Commit(context.WithoutCancel(ctx), lease, journal.Cursor{}, journal.Entry{Kind: journal.Reset})
		return nil
	}, "a")
	awaitShares(t, []*pool{p}, 1)
	stop()
	testbed.Check(t, drained)
	successor, _ := start(t, store, time.Hour, idle, "a")
	awaitShares(t, []*pool{successor}, 1)
}

func TestAFailingModelIsRetriedAndStopsNoOther(t *testing.T) {
	var goodRuns, badRuns atomic.Int32
	began := time.Now()
	start(t, newStore(t), time.Hour, func(ctx context.Context, lease journal.Lease) error {
		if lease.Journal == "good" {
			goodRuns.Add(1)
			return idle(ctx, lease)
		}
		if badRuns.Add(1)%2 == 0 {
			panic("a bug")
		}
		return errors.New("a failure")
	}, "good", "bad")
	testbed.Eventually(t, "five attempts", func() error {
		if badRuns.Load() < 5 || goodRuns.Load() != 1 {
			return fmt.Errorf("bad ran %d times and good %d", badRuns.Load(), goodRuns.Load())
		}
		return nil
	})
	if elapsed := time.Since(began); elapsed < (1+2+4+8)*restarts.First*3/4 {
		t.Fatalf("five attempts in %v: there was no back-off", elapsed)
	}
}

func TestALostLeaseStopsTheWorkAndIsTakenAgain(t *testing.T) {
	store, leases := newStore(t), make(chan journal.Lease, 100)
	start(t, store, time.Second, func(ctx context.Context, lease journal.Lease) error {
		leases <- lease
		return idle(ctx, lease)
	}, "a")
	first := <-leases
	testbed.Check(t, store.Release(t.Context(), first))
	if second := <-leases; second.Fence == first.Fence {
		t.Fatal("the work ran again with the lost lease")
	}
}

func TestFailingWorkIsReportedUntilItGoesOn(t *testing.T) {
	var runs atomic.Int32
	reports := make(chan error, 10)
	p := newPool(newStore(t), "stage", slog.New(slog.DiscardHandler), func(ctx context.Context, lease journal.Lease) error {
		if runs.Add(1) == 1 {
			panic("a bug")
		}
		return idle(ctx, lease)
	})
	p.report = func(_ context.Context, _ string, err error) { reports <- err }
	p.Set([]string{"a"})
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { p.Run(ctx) })
	defer running.Wait()
	defer cancel()
	if first, second := <-reports, <-reports; !strings.HasPrefix(fmt.Sprint(first), "panic: a bug") || second != nil {
		t.Errorf("the reports are %v and %v", first, second)
	}
}
