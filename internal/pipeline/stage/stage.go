// Package stage holds what the stages do alike: following a journal, writing a
// leased one through an outage of its store, and tracing a batch.
package stage

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/brink-rl/brink/internal/engine"
	"github.com/brink-rl/brink/internal/pipeline/bus"
	"github.com/brink-rl/brink/internal/pipeline/journal"
	"github.com/brink-rl/brink/internal/pipeline/lease"
	"github.com/brink-rl/brink/internal/retry"
)

const (
	callTimeout  = time.Minute // enough for a large snapshot
	drainTimeout = 5 * time.Second
)

// Backlog is the number of positions that a stage can be behind under steady
// traffic. Past it, throughput matters more than latency.
const Backlog = 16

// Damaged reports whether an error says that a journal has to be written anew.
func Damaged(err error) bool {
	return errors.Is(err, journal.ErrCorrupt) || errors.Is(err, journal.ErrDiverged)
}

// Read returns a journal's records after the cursor, or none at its end.
func Read(ctx context.Context, store *journal.Store, name string, after journal.Cursor) ([]journal.Record, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return store.Read(ctx, name, after)
}

// Batches returns those of a message's batches that the record keeps. Where the
// message is lost or damaged it returns none, and the damage. An error means
// that a newer release wrote it, so that it must not be skipped.
func Batches(record bus.Record, message bus.Message) (kept []bus.Traced, damage, err error) {
	batches, damage := message.Batches()
	if errors.Is(damage, bus.ErrNewerFormat) {
		return nil, nil, damage
	}
	return slices.DeleteFunc(batches, func(b bus.Traced) bool { return !record.Keeps(message.Position, b.Batch) }), damage, nil
}

// Persevere repeats a step while NATS is away, full, refusing or contended, which leaves a writer's memory as committed.
func Persevere(ctx context.Context, b *bus.Bus, id, work string, step func() error) error {
	return b.Retry(ctx, id, work, func() error {
		err := step()
		if errors.Is(err, bus.ErrUnavailable) || bus.LacksRoom(err) || errors.Is(err, bus.ErrRaced) {
			return err
		}
		return retry.Final(err)
	})
}

// A Writer commits to one leased journal, and remembers where it ends.
type Writer struct {
	bus   *bus.Bus
	store *journal.Store
	lease journal.Lease
	head  journal.Head
}

// NewWriter returns a writer for a lease that lease.Run has given out.
func NewWriter(b *bus.Bus, store *journal.Store, lease journal.Lease) *Writer {
	return &Writer{bus: b, store: store, lease: lease}
}

// Head returns the end of the journal, as of the last Load or Commit.
func (w *Writer) Head() journal.Head { return w.head }

// Load calls each with every record from the latest snapshot on. Unless a newer
// release wrote the record, an error of each means that the journal is damaged.
func (w *Writer) Load(ctx context.Context, each func(journal.Record) error) error {
	for cursor := (journal.Cursor{}); ; {
		var records []journal.Record
		err := w.persist(ctx, func(ctx context.Context) (err error) {
			if records, err = w.store.Read(ctx, w.lease.Journal, cursor); err == nil && len(records) == 0 {
				w.head, err = w.store.Head(ctx, w.lease.Journal)
				w.head.Cursor = cursor // if they differ, the next commit says so
			}
			return err
		})
		if err != nil || len(records) == 0 {
			return err
		}
		for _, record := range records {
			if err := each(record); errors.Is(err, engine.ErrNewerFormat) {
				return err
			} else if err != nil {
				return fmt.Errorf("%w: %w", journal.ErrCorrupt, err)
			}
			cursor = record.Cursor
		}
	}
}

// Commit commits an entry. A Reset follows whatever the journal holds.
func (w *Writer) Commit(ctx context.Context, entry journal.Entry) error {
	return w.persist(ctx, func(ctx context.Context) error {
		after := w.head
		if entry.Kind == journal.Reset {
			present, err := w.store.Head(ctx, w.lease.Journal)
			if err == nil {
				after = present
			} else if !Damaged(err) {
				return err
			}
		}
		head, err := w.store.Commit(ctx, w.lease, after.Cursor, entry)
		if err == nil {
			w.head = head
		}
		return err
	})
}

// Save commits a writer's changes, or if whole all its state. A snapshot follows
// the changes where they have outgrown the last, which encode is told by compacts.
func (w *Writer) Save(ctx context.Context, whole bool, offset uint64, encode func(whole, compacts bool) ([]byte, error)) error {
	compacts := !whole && w.head.CompactionDue()
	kinds := []journal.Kind{journal.Change}
	if whole {
		kinds = []journal.Kind{journal.Reset}
	} else if compacts {
		kinds = append(kinds, journal.Compaction)
	}
	for _, kind := range kinds {
		data, err := encode(kind != journal.Change, compacts)
		if err == nil {
			err = w.Commit(ctx, journal.Entry{Kind: kind, Offset: offset, Data: data})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Idle waits, at no cost, until wake is closed, and then returns false. It returns
// true sooner if the journal may no longer be as it was left.
func (w *Writer) Idle(ctx context.Context, wake <-chan struct{}) (suspect bool) {
	return w.store.Wait(ctx, w.lease.Journal, w.head.Cursor, wake)
}

// Verify returns an error for which Damaged holds if the journal is not as it was left.
func (w *Writer) Verify(ctx context.Context) error {
	return w.persist(ctx, func(ctx context.Context) error { return w.store.Verify(ctx, w.lease.Journal, w.head.Cursor) })
}

// Hold makes sure that the lease lasts, ahead of a step that no fence guards.
func (w *Writer) Hold(ctx context.Context) error {
	return w.persist(ctx, func(ctx context.Context) error { return w.store.Renew(ctx, w.lease, lease.DefaultTTL) })
}

// persist repeats a call until the store gives a verdict. A call under way when
// ctx ends has a little longer, so that shutting down wastes no work.
func (w *Writer) persist(ctx context.Context, call func(context.Context) error) error {
	work, id, _ := strings.Cut(w.lease.Journal, ".")
	return w.bus.Retry(ctx, id, work, func() error {
		attempt, cancel := context.WithTimeout(context.WithoutCancel(ctx), callTimeout)
		defer cancel()
		defer context.AfterFunc(ctx, func() { time.AfterFunc(drainTimeout, cancel) })()
		err := call(attempt)
		if Damaged(err) || errors.Is(err, journal.ErrFenced) {
			return retry.Final(err)
		}
		return err
	})
}

// Span describes the span in which a stage handles a batch.
func Span(model string, position uint64) []trace.SpanStartOption {
	return []trace.SpanStartOption{
		trace.WithSpanKind(trace.SpanKindConsumer),
		trace.WithAttributes(attribute.String("brink.model", model), attribute.Int64("brink.position", int64(position))),
	}
}
