package lease

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"sync"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/brink-rl/brink/internal/pipeline/journal"
)

const (
	firstDelay   = 50 * time.Millisecond
	longestDelay = 10 * time.Second
)

// A writer runs the work for one journal for as long as one lease lasts. It
// keeps the lease while the work fails, since the fault would most likely
// follow the model to the next replica.
type writer struct {
	pool  *Pool
	lease journal.Lease
	since time.Time
	log   *slog.Logger
	ctx   context.Context
	stop  context.CancelFunc
}

func (w *writer) stopping() bool { return w.ctx.Err() != nil }

func (w *writer) run() {
	defer w.stop()
	w.log.Debug("lease taken")
	meter, stage := otel.Meter("brink/lease"), metric.WithAttributes(attribute.String("stage", w.pool.group))
	// The names are valid, and an instrument is usable even with an error.
	leases, _ := meter.Int64UpDownCounter("brink.leases", metric.WithDescription("Models that this replica writes"))
	failures, _ := meter.Int64Counter("brink.writer.failures", metric.WithDescription("Times that a model's writer failed and was started again"))

	// The lease outlasts the work's context, so that the work can drain.
	lasting := context.WithoutCancel(w.ctx)
	leases.Add(lasting, 1, stage)
	failures.Add(lasting, 0, stage)
	defer leases.Add(lasting, -1, stage)

	renewing, stopRenewing := context.WithCancel(lasting)
	var renewer sync.WaitGroup
	renewer.Go(func() { w.renew(renewing) })
	w.retry(func() { failures.Add(lasting, 1, stage) })
	stopRenewing()
	renewer.Wait()

	call, cancel := context.WithTimeout(lasting, w.pool.TTL/2)
	defer cancel()
	w.log.Debug("lease given up", "error", w.pool.store.Release(call, w.lease))
}

func (w *writer) retry(failed func()) {
	for delay := firstDelay; ; delay = min(2*delay, longestDelay) {
		started := time.Now()
		err := w.attempt()
		if w.stopping() || errors.Is(err, journal.ErrFenced) {
			return
		}
		if err == nil || time.Since(started) > longestDelay {
			delay = firstDelay
		}
		if err != nil {
			failed()
			w.log.Error("writer failed; it will start again", "delay", delay.String(), "error", err)
		}
		select {
		case <-time.After(delay):
		case <-w.ctx.Done():
			return
		}
	}
}

func (w *writer) attempt() (err error) {
	ctx, cancel := context.WithCancel(w.ctx)
	defer cancel()
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
	}()
	return w.pool.work(ctx, w.lease)
}

// renew stops the writer only once the store says that the lease has ended.
// While the store cannot be reached nothing can be committed either.
func (w *writer) renew(ctx context.Context) {
	tick := time.NewTicker(w.pool.TTL / 5)
	defer tick.Stop()
	for {
		select {
		case <-tick.C:
		case <-ctx.Done():
			return
		}
		call, cancel := context.WithTimeout(ctx, w.pool.TTL/2)
		err := w.pool.store.Renew(call, w.lease, w.pool.TTL)
		cancel()
		if errors.Is(err, journal.ErrFenced) {
			if !w.stopping() {
				w.log.Info("lease ended; stopping the writer")
			}
			w.stop()
			return
		}
	}
}
