package journal

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/brink-rl/brink/internal/testkit/testbed"
)

func TestRecordsComeBackInOrder(t *testing.T) {
	onEachStore(t, func(t *testing.T, f *fixture) {
		f.expect("j", Cursor{}, "")
		w := f.writer("j", "")
		first := w.commit(Change, "a")
		w.commit(Change, "")
		for range 2 * readLimit {
			w.commit(Change, "b")
		}
		f.expect("j", Cursor{}, "[]a"+strings.Repeat("b", 2*readLimit))
		f.expect("j", first, strings.Repeat("b", 2*readLimit))
		f.expect("j", w.at, "")

		head, err := f.Head(t.Context(), "j")
		if err != nil || head.Cursor != w.at || head.Cursor.Offset != 10*(3+2*readLimit) {
			t.Fatalf("head is %+v, %v; want %+v", head, err, w.at)
		}
	})
}

func TestOnlyTheLeaseHolderWrites(t *testing.T) {
	onEachStore(t, func(t *testing.T, f *fixture) {
		ctx := t.Context()
		old := f.writer("j", "s")
		wantError(t, errorOf(f.Acquire(ctx, "j", time.Hour)), ErrHeld)

		testbed.Check(t, f.Renew(ctx, old.lease, time.Millisecond))
		next := &testWriter{f: f, at: old.at}
		testbed.Eventually(t, "the lease to expire", func() (err error) {
			next.lease, err = f.Acquire(ctx, "j", time.Hour)
			return err
		})
		wantError(t, f.Renew(ctx, old.lease, time.Hour), ErrFenced)
		testbed.Check(t, f.Release(ctx, old.lease))
		next.commit(Change, "a")
		for _, old.at = range []Cursor{old.at, next.at} {
			for _, kind := range []Kind{Change, Compaction, Reset} {
				wantError(t, errorOf(old.try(kind, "stale")), ErrFenced)
			}
		}
		f.expect("j", Cursor{}, "[s]a")

		testbed.Check(t, f.Release(ctx, next.lease))
		wantError(t, errorOf(next.try(Change, "late")), ErrFenced)
		testbed.Check(t, errorOf(f.Acquire(ctx, "j", time.Hour)))
	})
}

func TestCommitChecksThePreviousRecordAndMayBeRepeated(t *testing.T) {
	onEachStore(t, func(t *testing.T, f *fixture) {
		w := f.writer("j", "s")
		for _, kind := range []Kind{Change, Compaction, Reset, Change} {
			first, err := w.try(kind, "a")
			testbed.Check(t, err)
			if again, err := w.try(kind, "a"); err != nil || again != first {
				t.Fatalf("kind %d gave %+v and then %+v, %v", kind, first, again, err)
			}
			if kind != Compaction {
				wantError(t, errorOf(w.try(kind, "other")), ErrDiverged)
			}
			w.at = first.Cursor
		}
		f.expect("j", Cursor{}, "[a]a")
	})
}

func TestCompactionSparesFollowersAndResetDoesNot(t *testing.T) {
	onEachStore(t, func(t *testing.T, f *fixture) {
		w := f.writer("j", "s")
		far := w.commit(Change, "a")
		near := w.commit(Change, "b")
		w.commit(Compaction, "sab")
		f.expect("j", far, "b")
		f.expect("j", near, "")

		w.commit(Change, "c")
		w.commit(Compaction, "sabc")
		current := w.commit(Change, "d")
		f.expect("j", near, "cd")
		f.expect("j", far, "[sabc]d")
		f.expect("j", Cursor{}, "[sabc]d")

		w.commit(Reset, "new")
		w.commit(Change, "e")
		f.expect("j", current, "[new]e")
	})
}

func TestSnapshotsSpanChunks(t *testing.T) {
	onEachStore(t, func(t *testing.T, f *fixture) {
		w := f.writer("j", "")
		for _, size := range []int{3*chunkBytes + 7, chunkBytes, chunkBytes - 1} {
			data := make([]byte, size)
			testbed.Check(t, errorOf(rand.NewChaCha8([32]byte{byte(size)}).Read(data)))
			w.commit(Reset, string(data))
			f.expect("j", Cursor{}, "["+string(data)+"]")
		}
	})
}

func TestCursorRevealsLostData(t *testing.T) {
	onEachStore(t, func(t *testing.T, f *fixture) {
		empty := f.save()
		w := f.writer("j", "s")
		early := w.commit(Change, "a")
		rewind := f.save()
		late := w.commit(Change, "b")

		rewind()
		wantError(t, f.Verify(t.Context(), "j", late), ErrDiverged)
		wantError(t, errorOf(w.try(Change, "c")), ErrDiverged)
		w.at = early
		for range 3 { // the head is behind the cursor, level with it, then past it
			wantError(t, errorOf(f.readAll("j", late)), ErrDiverged)
			w.commit(Change, "x")
		}
		f.expect("j", early, "xxx")

		empty()
		wantError(t, errorOf(f.Next(t.Context(), "j", early)), ErrDiverged)
		testbed.Check(t, f.Release(t.Context(), w.lease))
		w = f.writer("j", "other")
		w.commit(Change, "a")
		w.commit(Change, "b")
		wantError(t, errorOf(f.readAll("j", early)), ErrDiverged)
	})
}

func TestDamageReachesTheWriterAndAResetMendsIt(t *testing.T) {
	flip := func(value []byte) []byte { value[len(value)/2] ^= 1; return value }
	cut := func(value []byte) []byte { return value[:3] }
	remove := func([]byte) []byte { return nil }
	onEachStore(t, func(t *testing.T, f *fixture) {
		for i, c := range []struct {
			part   string
			number uint64
			edit   func([]byte) []byte
		}{
			{"change", 2, flip}, {"change", 3, cut}, {"change", 3, remove}, {"change", 4, remove},
			{"chunk", 0, flip}, {"chunk", 0, remove}, {"manifest", 0, flip}, {"manifest", 0, cut},
		} {
			name := fmt.Sprint("j", i)
			w := f.writer(name, "snapshot")
			for range 3 {
				w.commit(Change, "a")
			}
			f.tamper(name, c.part, c.number, c.edit)
			wantError(t, errorOf(f.readAll(name, Cursor{})), ErrCorrupt)
			wantError(t, f.Verify(t.Context(), name, w.at), ErrCorrupt)
			wantError(t, errorOf(w.try(Change, "b")), ErrCorrupt)

			w.at = Cursor{}
			w.commit(Reset, "mended")
			w.commit(Change, "b")
			f.expect(name, Cursor{}, "[mended]b")
		}

		w := f.writer("behind", "s")
		start := w.at
		w.commit(Change, "a")
		w.commit(Compaction, "sa")
		f.tamper("behind", "change", 2, flip)
		f.expect("behind", start, "[sa]")
	})
}

func TestAnotherFormatIsNotTakenForDamage(t *testing.T) {
	onEachStore(t, func(t *testing.T, f *fixture) {
		w := f.writer("j", "s")
		f.tamper("j", "manifest", 0, func(value []byte) []byte {
			body := value[:len(value)-sumBytes]
			body[0]++
			return order.AppendUint64(body, checksum("j", body))
		})
		if _, err := w.try(Reset, "s"); err == nil || !strings.Contains(err.Error(), "format 2") {
			t.Fatalf("got %v", err)
		}
	})
}

// A follower's state is the text so far. Whichever snapshots overtake it, it
// must only ever hold a text that the writer held at the same cursor.
func TestFollowersAgreeWithTheWriter(t *testing.T) {
	onEachStore(t, func(t *testing.T, f *fixture) {
		ctx, cancel := context.WithTimeout(t.Context(), testbed.Patience)
		defer cancel()
		var held [4]map[Cursor]string
		var followers sync.WaitGroup
		for i := range held {
			held[i] = map[Cursor]string{}
			followers.Go(func() {
				for at, text := (Cursor{}), ""; text != "end"; time.Sleep(time.Duration(i*i) * time.Millisecond) {
					records, err := f.Next(ctx, "j", at)
					if err != nil {
						t.Error(err)
						return
					}
					for _, record := range records {
						if record.Snapshot {
							text = ""
						}
						at, text = record.Cursor, text+string(record.Data)
						held[i][at] = text
					}
				}
			})
		}

		random := rand.New(rand.NewPCG(1, 2))
		w, text := f.writer("j", ""), ""
		truth := map[Cursor]string{w.at: text}
		for i := range 600 {
			switch piece := fmt.Sprint(i, " "); random.IntN(12) {
			case 0:
				text = piece
				w.commit(Reset, text)
			case 1, 2, 3:
				w.commit(Compaction, text)
			default:
				text += piece
				w.commit(Change, piece)
			}
			truth[w.at] = text
		}
		truth[w.commit(Reset, "end")] = "end"
		followers.Wait()
		for _, states := range held {
			for at, text := range states {
				if text != truth[at] {
					t.Fatalf("at record %d a follower held %q and the writer %q", at.Number, text, truth[at])
				}
			}
		}
	})
}

func TestACommitSignalsFollowers(t *testing.T) {
	onEachStore(t, func(t *testing.T, f *fixture) { expectSignal(f, f.writer("j", "s")) })
}

// expectSignal shows that followers do not depend on polling.
func expectSignal(f *fixture, w *testWriter) {
	changed, stop := f.commits.watch(w.lease.Journal, w.at)
	defer stop()
	testbed.Eventually(f.t, "a signal", func() error {
		if len(changed) > 0 {
			return nil
		}
		w.commit(Change, "")
		return errors.New("none yet")
	})
}

func TestDelete(t *testing.T) {
	onEachStore(t, func(t *testing.T, f *fixture) {
		ctx := t.Context()
		doomed := f.writer("a", "1")
		f.writer("a:manifest", "2")
		f.writer("b", "3")
		testbed.Check(t, errors.Join(f.Delete(ctx, "a"), f.Delete(ctx, "absent")))
		wantError(t, errorOf(doomed.try(Reset, "back")), ErrFenced)
		f.expect("a", Cursor{}, "")
		f.expect("a:manifest", Cursor{}, "[2]")
		f.expect("b", Cursor{}, "[3]")
		for _, name := range []string{"", "b}:manifest", "*", "a b", "b\n"} {
			if errorOf(f.Acquire(ctx, name, time.Hour)) == nil || f.Delete(ctx, name) == nil || errorOf(f.Read(ctx, name, Cursor{})) == nil {
				t.Errorf("the name %q was accepted", name)
			}
		}
	})
}

func TestMembersExpireAndLeave(t *testing.T) {
	onEachStore(t, func(t *testing.T, f *fixture) {
		attend := func(group, member string, ttl time.Duration, want ...string) error {
			if got, err := f.Attend(t.Context(), group, member, ttl); err != nil || !slices.Equal(got, want) {
				return fmt.Errorf("members are %q, %w; want %q", got, err, want)
			}
			return nil
		}
		testbed.Check(t, attend("g", "b", time.Hour, "b"))
		testbed.Check(t, attend("g", "a", time.Hour, "a", "b"))
		testbed.Check(t, attend("other", "c", time.Hour, "c"))
		testbed.Check(t, errorOf(f.Attend(t.Context(), "g", "b", time.Millisecond)))
		testbed.Eventually(t, "b to expire", func() error { return attend("g", "a", time.Hour, "a") })
		testbed.Check(t, attend("g", "a", 0))
	})
}
