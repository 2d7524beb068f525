package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/gofrs/flock"
	"github.com/nats-io/nats.go"

	"github.com/brink-rl/brink/internal/pipeline/bus"
	"github.com/brink-rl/brink/internal/pipeline/journal"
	"github.com/brink-rl/brink/internal/platform/config"
	"github.com/brink-rl/brink/internal/retry"
)

// DefaultData is the folder of the embedded stores unless another is named.
const DefaultData = "brink-data"

// natsPatience is how long a replica waits at its start for NATS to listen, and then to elect its leaders.
const natsPatience = 2 * time.Minute

// stores are a server's connections, embedded or not.
type stores struct {
	folder   string // locked; "" where nothing is embedded
	bus      *bus.Bus
	journals *journal.Store // nil for ingest alone
	closers  []func() error
}

// lock takes the data folder, if any store is embedded.
func (s *stores) lock(o Options) error {
	hasNATS, hasRedis := o.NATS.URL != "", o.Redis.URL != ""
	switch {
	case hasNATS && (hasRedis || o.Service == "ingest"):
		return nil
	case o.Service != "":
		return fmt.Errorf("%s on its own reaches the other services through NATS and Redis: set BRINK_NATS_URL and BRINK_REDIS_URL, or run all four with `brink serve`", o.Service)
	case hasNATS || hasRedis:
		// Two such processes would each take itself for a model's only writer.
		return errors.New("set both BRINK_NATS_URL and BRINK_REDIS_URL, or neither to keep everything under --data")
	}
	s.folder = cmp.Or(o.Data, DefaultData)
	if err := os.MkdirAll(s.folder, 0o700); err != nil {
		return fmt.Errorf("%w: choose another folder with --data", err)
	}
	lock := flock.New(filepath.Join(s.folder, "lock"), flock.SetPermissions(0o600))
	locked, err := lock.TryLock()
	if err != nil {
		return fmt.Errorf("lock the data folder: %w: choose another with --data", err)
	}
	if !locked {
		return fmt.Errorf("the data folder %s is in use by another `brink serve`: stop that one, or choose another folder with --data", s.folder)
	}
	s.closers = append(s.closers, lock.Unlock)
	return nil
}

func (s *stores) open(ctx context.Context, o Options) error {
	options := bus.Options{Replicas: o.Stream.Replicas, MaxBytes: int64(o.Stream.MaxBytes)}
	connect := s.connect
	if s.folder != "" {
		connect, options.Replicas, options.Room = s.embed, 1, room(s.folder, uint64(o.MinFreeBytes))
	}
	conn, err := connect(ctx, o)
	if s.journals != nil {
		s.closers = append(s.closers, s.journals.Close)
	}
	if err != nil {
		return err
	}
	err = awaitNATS(ctx, o, func() (passing bool, err error) {
		if s.bus, err = bus.Open(ctx, conn, options, o.Logger); err != nil {
			err = fmt.Errorf("open the registry of models (NATS needs JetStream, and as many servers as BRINK_STREAM_REPLICAS): %w", err)
		}
		return s.folder == "" && !errors.Is(err, bus.ErrRefused), err
	})
	if err == nil {
		s.closers = append(s.closers, func() error { s.bus.Close(); return nil })
	}
	return err
}

// awaitNATS repeats an attempt while its failure may pass, so that a fleet can start in any order.
func awaitNATS(ctx context.Context, o Options, attempt func() (passing bool, err error)) error {
	var last retry.LastError
	return retry.Policy{First: 50 * time.Millisecond, Longest: time.Second / 2, Patience: natsPatience}.Do(ctx, func() error {
		passing, err := attempt()
		if err == nil || !passing {
			return retry.Final(err)
		}
		if last.Changed(err) {
			o.Logger.Warn("waiting for NATS", "at_most", natsPatience.String(), "error", err)
		}
		return err
	})
}

func (s *stores) embed(_ context.Context, o Options) (*nats.Conn, error) {
	// NATS would make its own folders readable by the group.
	streams := filepath.Join(s.folder, "streams")
	if err := os.MkdirAll(streams, 0o700); err != nil {
		return nil, err
	}
	embedded, err := bus.Embed(streams, o.Logger)
	if err != nil {
		return nil, err
	}
	s.closers = append(s.closers, func() error { embedded.Close(); return nil })
	s.journals, err = journal.OpenEmbedded(filepath.Join(s.folder, "journals.db"))
	return embedded.Conn, err
}

func (s *stores) connect(ctx context.Context, o Options) (*nats.Conn, error) {
	var conn *nats.Conn
	err := awaitNATS(ctx, o, func() (passing bool, err error) {
		conn, err = o.NATS.Connect("brink " + o.Service)
		return config.Unreachable(err), err
	})
	if err != nil {
		return nil, err
	}
	s.closers = append(s.closers, func() error { conn.Close(); return nil })
	if o.Service != "ingest" {
		s.journals, err = o.Redis.Open(ctx, o.Logger)
	}
	return conn, err
}

func (s *stores) close() error {
	var failures error
	for _, closer := range slices.Backward(s.closers) {
		failures = errors.Join(failures, closer())
	}
	return failures
}

// room refuses batches while the folder's disk is nearly full. What is left
// lets the journals catch up and a model be deleted, and keeps NATS from
// meeting a full disk, on which it stops JetStream until it is restarted.
func room(folder string, reserve uint64) func() error {
	return func() error {
		if free, err := freeBytes(folder); err == nil && free < reserve {
			return fmt.Errorf("%w: the disk has %s free, and BRINK_MIN_FREE_BYTES keeps %s", bus.ErrFull, humanize.IBytes(free), humanize.IBytes(reserve))
		}
		return nil
	}
}
