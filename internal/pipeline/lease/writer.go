package lease

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"runtime/debug"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/brink-rl/brink/internal/pipeline/bus"
	"github.com/brink-rl/brink/internal/pipeline/journal"
	"github.com/brink-rl/brink/internal/retry"
)

// restarts are the pauses before work that has failed is started again.
var restarts = retry.Policy{First: 50 * time.Millisecond, Longest: 10 * time.Second}

// A writer runs the work for one journal for as long as one lease lasts. It
// keeps the lease while the work fails, since the fault would most likely
// follow the model to the next replica.
type writer struct {
	pool  *pool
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

	lasting := context.WithoutCancel(w.ctx)
	leases.Add(lasting, 1, stage)
	failures.Add(lasting, 0, stage)
	defer leases.Add(lasting, -1, stage)

	w.retry(func() { failures.Add(lasting, 1, stage) })

	call, cancel := context.WithTimeout(lasting, w.pool.TTL/2)
	defer cancel()
	w.log.Debug("lease given up", "error", w.pool.store.Release(call, w.lease))
}

// retry runs the work until the lease ends. Work counts as going on again once
// it has run for longer than it took to fail the last time.
func (w *writer) retry(failed func()) {
	report := func(err error) { w.pool.report(w.ctx, w.lease.Journal, err) }
	pauses := restarts.Pauses()
	for recovered := time.Duration(math.MaxInt64); ; {
		started := time.Now()
		recovery := time.AfterFunc(recovered, func() { report(nil) })
		err := w.attempt()
		recovery.Stop()
		if w.stopping() || errors.Is(err, journal.ErrFenced) {
			return
		}
		ran := time.Since(started)
		if err == nil || ran > restarts.Longest {
			pauses.Reset()
		}
		if err != nil {
			failed()
		}
		report(err)
		recovered = min(2*ran, time.Minute) + time.Second/2
		if !bus.Await(w.ctx, nil, pauses.NextBackOff()) {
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
