// Package bus is all that Brink keeps in NATS JetStream: the registry of
// models, each model's stream of batches and stream of alerts, and the
// checkpoints of trimmed models. It is the truth from which the rest is derived.
//
// Streams are read by sequence, with no consumer, so a reader's place is only
// ever what it has committed itself. Small notices wake readers up and spread
// each stage's progress; a lost notice costs time and nothing else.
package bus

import (
	"context"
	"fmt"
	"log/slog"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// callTimeout bounds one request to NATS.
const callTimeout = 5 * time.Second

// Options shape the streams that a Bus creates.
type Options struct {
	Replicas int   // copies of each stream; 0 means three on a cluster, and one elsewhere
	MaxBytes int64 // of each model's stream of batches; 0 means the server's limit
	// Room, if set, is asked before each batch is written, and may refuse it.
	Room func() error
}

// A Bus is safe for concurrent use.
type Bus struct {
	conn    *nats.Conn
	js      jetstream.JetStream
	bucket  jetstream.KeyValue
	options Options
	log     *slog.Logger

	// fetches bounds the bytes on their way to this connection, which the
	// server would otherwise close as a slow consumer.
	fetches chan struct{}

	refreshing chan struct{} // a lock on the next four fields
	read       Anchor        // the last entry read from the registry's stream
	count      int           // how many entries it held
	reconnects uint64        // the connection's count by then
	entries    map[string]Record
	registry   atomic.Pointer[registry]
	outdated   Signal // another process has written to the registry
	changed    Signal

	stalling sync.Mutex
	stalls   map[stallKey]*ownStall

	reconnected Signal       // the registry has been read on a new connection
	created     atomic.Int64 // when the registry was, in Unix nanoseconds
	lostRecords atomic.Int64
	unread      atomic.Int32 // how many times in a row the registry could not be read
	storeDownAt atomic.Int64 // Unix nanoseconds

	stop    context.CancelFunc
	running sync.WaitGroup
}

// Open creates the registry if need be, reads it, and follows it until Close.
// The connection stays the caller's.
func Open(ctx context.Context, conn *nats.Conn, options Options, log *slog.Logger) (*Bus, error) {
	js, err := jetstream.New(conn, jetstream.WithDefaultTimeout(callTimeout))
	if err != nil {
		return nil, err
	}
	b := &Bus{
		conn: conn, js: js, options: options, log: log,
		fetches: make(chan struct{}, 4), refreshing: make(chan struct{}, 1), entries: map[string]Record{},
		stalls: map[stallKey]*ownStall{},
	}
	b.registry.Store(&registry{})
	if err := b.openBucket(ctx); err != nil {
		return nil, err
	}
	if err := b.Refresh(ctx); err != nil {
		return nil, err
	}
	notices, err := conn.Subscribe(noticeSubject, b.hear)
	if err != nil {
		return nil, classify(err)
	}
	ctx, b.stop = context.WithCancel(context.WithoutCancel(ctx))
	b.running.Go(func() {
		defer notices.Unsubscribe() //nolint:errcheck // the connection may be closed already
		b.followRegistry(ctx)
	})
	b.running.Go(func() { b.sweep(ctx) })
	return b, nil
}

// Close stops following the registry.
func (b *Bus) Close() {
	b.stop()
	b.running.Wait()
}

// Installation returns a name that all the processes on this registry share, and no others.
func (b *Bus) Installation() string { return strconv.FormatInt(b.created.Load(), 36) }

// Connected returns an error while there is no connection to NATS.
func (b *Bus) Connected() error {
	if !b.conn.IsConnected() {
		return fmt.Errorf("%w: not connected", ErrUnavailable)
	}
	return nil
}

// Ready is like Connected, but also returns an error while JetStream keeps
// failing behind the connection, as it does in a cluster that has no majority.
func (b *Bus) Ready() error {
	if b.unread.Load() >= 2 {
		return fmt.Errorf("%w: JetStream does not answer", ErrUnavailable)
	}
	return b.Connected()
}

// call runs one request under the timeout, and classifies its error.
func (b *Bus) call(ctx context.Context, request func(context.Context) error) error {
	if err := b.Connected(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return classify(request(ctx))
}
