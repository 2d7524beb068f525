package graph

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"github.com/brink-rl/brink/internal/engine/stategraph"
	"github.com/brink-rl/brink/internal/pipeline/bus"
	"github.com/brink-rl/brink/internal/pipeline/journal"
	"github.com/brink-rl/brink/internal/platform/instrument"
	"github.com/brink-rl/brink/pkg/api"
)

const (
	// An outgrown model is rebuilt once its stream has been quiet for a moment,
	// or after a longer one regardless. A load passes several sample sizes within it.
	quietFor    = 60 * time.Millisecond
	outgrownFor = time.Second

	// If that rebuild fails it is tried again, after a pause that doubles.
	firstRetry, longestRetry = time.Second, 10 * time.Minute

	// Every batch outgrows a log that is shorter than the first sample. Such a
	// model rests this many times as long as its last rebuild took.
	restFactor  = 3
	longestRest = 5 * time.Second
)

// rebuilder is the part of a writer that decides on rebuilds and runs them.
type rebuilder struct {
	running *rebuild
	holding bool // the queue's first message waits for the next generation

	adoptedAt, mergedAt, outgrownAt, restUntil time.Time
	retryAfter                                 time.Duration // 0 unless the last rebuild of an outgrown model failed
}

// A rebuild makes the next generation in the background.
type rebuild struct {
	record    bus.Record
	calibrate bool
	twin      bool // it is the present generation again, to calibrate it

	started time.Time
	cancel  context.CancelFunc
	done    chan struct{} // closed once the next two fields are set

	successor generation
	err       error
}

// wanted reports whether the registry asks for another generation.
func (w *writer) wanted(m *bus.Model) bool { return m.Generation != w.Generation && m.Failure == "" }

// quiet returns how long the writer has had nothing to merge.
func (w *writer) quiet(m *bus.Model) time.Duration {
	if acknowledged, _, _ := m.Positions(); acknowledged > w.Reached.Position {
		return 0
	}
	return time.Since(w.mergedAt)
}

// mustHold reports whether a message has to wait for the next generation. An
// outgrown model goes on alerting, unless it has missed most of the log, as it
// has just after a first load. Its scores would be worthless, and a batch is
// scored only once. For the same reason it waits for a threshold.
func (w *writer) mustHold(batches []bus.Traced) bool {
	if !slices.ContainsFunc(batches, monitored) {
		return false
	}
	if !w.model.Outgrown() {
		return w.Uncalibrated
	}
	m, summary := w.bus.ByID(w.id), w.model.Summary()
	return m != nil && m.Failure == "" && (w.Uncalibrated || summary.Unmerged > summary.Transitions)
}

// tendRebuild asks for, starts or finishes a rebuild, and reports whether it
// should be called again soon. All that has been merged must be committed.
func (w *writer) tendRebuild(ctx context.Context, m *bus.Model) (soon bool, err error) {
	if r := w.running; r != nil && (r.record.Generation != m.Generation || r.twin && w.model.Outgrown()) {
		w.stopRebuild()
	}
	switch {
	case w.running != nil:
		select {
		case <-w.running.done:
			return true, w.finishRebuild(ctx, m)
		default:
			return false, nil
		}
	case w.wanted(m):
		return false, w.startRebuild(ctx)
	case !w.model.Outgrown():
		w.outgrownAt = time.Time{}
		return w.tendCalibration(ctx, m), nil
	case w.outgrownAt.IsZero():
		w.outgrownAt = time.Now()
	}
	if rest := time.Until(w.restUntil); rest > 0 {
		return rest < upkeepEvery, nil
	}
	if !w.holding && w.quiet(m) < quietFor && time.Since(w.outgrownAt) < w.patience(outgrownFor) {
		return true, nil
	}
	record := m.Record
	record.Generation, record.Reason, record.Failure = record.Generation+1, api.Outgrown, ""
	return true, w.bus.Update(ctx, record)
}

func (w *writer) startRebuild(ctx context.Context) error {
	// A stale record must not bring an old generation back.
	if err := w.bus.Refresh(ctx); err != nil {
		return err
	}
	m := w.bus.ByID(w.id)
	if m != nil && w.wanted(m) {
		w.start(ctx, m, &rebuild{record: m.Record, calibrate: w.calibratesAtOnce()})
	}
	return nil
}

func (w *writer) start(ctx context.Context, m *bus.Model, r *rebuild) {
	r.started, r.done = time.Now(), make(chan struct{})
	ctx, r.cancel = context.WithCancel(ctx)
	w.running = r
	go func(end bus.Anchor) {
		defer m.Work.Notify()
		defer close(r.done)
		defer func() {
			if cause := recover(); cause != nil {
				w.log.Error("a rebuild panicked", "cause", fmt.Sprint(cause), "stack", string(debug.Stack()))
				r.err = errors.New("the server failed; its log says why")
			}
		}()
		r.successor, r.err = w.buildSuccessor(ctx, r, end)
	}(w.Reached)
}

// buildSuccessor runs beside the writer, and comes close to it, so that little is left for the writer to do.
func (w *writer) buildSuccessor(ctx context.Context, r *rebuild, end bus.Anchor) (generation, error) {
	const rounds = 3
	select {
	case w.builds <- struct{}{}:
		defer func() { <-w.builds }()
	case <-ctx.Done():
		return generation{}, ctx.Err()
	}
	successor, err := build(ctx, w.stream, r.record, end, r.calibrate)
	for round := 0; err == nil && round < rounds; round++ {
		err = successor.replay(ctx, w.stream, w.reached.Load())
	}
	return successor, err
}

func (w *writer) stopRebuild() {
	if r := w.running; r != nil {
		r.cancel()
		<-r.done
		w.running = nil
	}
}

func (w *writer) finishRebuild(ctx context.Context, m *bus.Model) error {
	r := w.running
	w.stopRebuild()
	successor, err := r.successor, r.err
	if err == nil {
		err = successor.replay(ctx, w.stream, w.Reached.Position)
	}
	if errors.Is(err, bus.ErrUnavailable) || errors.Is(err, bus.ErrRewound) || ctx.Err() != nil {
		return err // it starts again
	}
	if r.twin {
		return w.finishCalibration(ctx, successor, err)
	}
	if err == nil {
		err = w.checkSuccessor(successor)
	}
	if err != nil {
		return w.failRebuild(ctx, m.Record, err)
	}

	successor.model.Inherit(w.model)
	w.adopt(successor)
	took, report := time.Since(r.started), w.log.Info
	w.outgrownAt, w.restUntil, w.retryAfter = time.Time{}, time.Time{}, 0
	if w.model.Graph().States() < stategraph.SampleSize {
		w.restUntil, report = time.Now().Add(min(max(restFactor*took, quietFor), longestRest)), w.log.Debug
	}
	report("rebuilt", "generation", w.Generation, "reason", r.record.Reason, "nodes", w.model.Graph().Len(), "took", took.Round(time.Millisecond).String())
	w.rebuilds.Add(ctx, 1, instrument.Model(w.name, attribute.String("outcome", "done")))
	return w.commit(ctx, journal.Reset)
}

// checkSuccessor refuses settings under which acknowledged batches would be left out.
func (w *writer) checkSuccessor(successor generation) error {
	summary := successor.model.Summary()
	if summary.Rejected > w.model.Summary().Rejected {
		return fmt.Errorf("the new settings do not fit the log: %s", summary.Warnings[len(summary.Warnings)-1])
	}
	return nil
}

// failRebuild puts the answering generation's settings back in the registry, with the reason.
func (w *writer) failRebuild(ctx context.Context, record bus.Record, cause error) error {
	w.log.Error("a rebuild failed; the old generation stays", "generation", record.Generation, "error", cause)
	w.rebuilds.Add(ctx, 1, instrument.Model(w.name, attribute.String("outcome", "failed")))
	if record.Reason == api.Outgrown {
		w.retryAfter = min(max(2*w.retryAfter, firstRetry), longestRetry)
		w.restUntil = time.Now().Add(w.retryAfter)
	}
	record.Settings.Settings, record.From, record.Failure = w.model.Settings(), w.From, whyFailed(cause)
	return w.bus.Update(ctx, record)
}

func whyFailed(cause error) string {
	if errors.Is(cause, bus.ErrTrimmed) {
		return fmt.Sprintf("%v. To build from what is left, run `brink rebuild --from-remainder` or send %q", cause, api.FromRemainder)
	}
	return cause.Error()
}
