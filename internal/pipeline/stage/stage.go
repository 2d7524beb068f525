// Package stage holds what the stages do alike: following a journal, writing a
// leased one through an outage of its store, and tracing a batch.
package stage

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/brink-rl/brink/internal/pipeline/bus"
	"github.com/brink-rl/brink/internal/pipeline/journal"
	"github.com/brink-rl/brink/internal/pipeline/lease"
)

const (
	callTimeout  = time.Minute // enough for a large snapshot
	drainTimeout = 5 * time.Second
	retryAfter   = 200 * time.Millisecond
)

// Backlog is the number of positions that a stage can be behind under steady
// traffic. Past it, throughput matters more than latency.
const Backlog = 16

// Damaged reports whether an error says that a journal has to be written anew.
func Damaged(err error) bool {
	return errors.Is(err, journal.ErrCorrupt) || errors.Is(err, journal.ErrDiverged)
}

// Next returns a journal's records after the cursor, or none if it has been
// idle for a second, which lets a follower see to other things.
func Next(ctx context.Context, store *journal.Store, name string, after journal.Cursor) ([]journal.Record, error) {
	// Not a deadline: that would pass to Redis's socket, and cut off a read before idle has ended.
	idle, cancel := context.WithCancel(ctx)
	defer cancel()
	defer time.AfterFunc(time.Second, cancel).Stop()
	if records, err := store.Next(idle, name, after); err == nil || idle.Err() == nil {
		return records, err
	}
	// The time may have run out on a large snapshot rather than on silence.
	return Read(ctx, store, name, after)
}

// Read returns a journal's records after the cursor, or none at its end.
func Read(ctx context.Context, store *journal.Store, name string, after journal.Cursor) ([]journal.Record, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return store.Read(ctx, name, after)
}

// A Writer commits to one leased journal, and remembers where it ends.
type Writer struct {
	store *journal.Store
	lease journal.Lease
	log   *slog.Logger
	head  journal.Head
}

func NewWriter(store *journal.Store, lease journal.Lease, log *slog.Logger) *Writer {
	return &Writer{store: store, lease: lease, log: log}
}

// Head returns the end of the journal, as of the last Load or Commit.
func (w *Writer) Head() journal.Head { return w.head }

// Load calls each with every record from the latest snapshot on.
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
			if err := each(record); err != nil {
				return err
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
	for failing := false; ; failing = true {
		attempt, cancel := context.WithTimeout(context.WithoutCancel(ctx), callTimeout)
		stop := context.AfterFunc(ctx, func() { time.AfterFunc(drainTimeout, cancel) })
		err := call(attempt)
		stop()
		cancel()
		if err == nil || Damaged(err) || errors.Is(err, journal.ErrFenced) {
			return err
		}
		if !failing && ctx.Err() == nil {
			w.log.Warn("waiting for the journal's store", "journal", w.lease.Journal, "error", err)
		}
		if !bus.Await(ctx, nil, retryAfter) {
			return err
		}
	}
}

// Span describes the span in which a stage handles a batch.
func Span(model string, position uint64) []trace.SpanStartOption {
	return []trace.SpanStartOption{
		trace.WithSpanKind(trace.SpanKindConsumer),
		trace.WithAttributes(attribute.String("brink.model", model), attribute.Int64("brink.position", int64(position))),
	}
}
