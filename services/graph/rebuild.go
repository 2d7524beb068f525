package graph

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v7"
	"go.opentelemetry.io/otel/attribute"

	"github.com/brink-rl/brink/internal/engine/stategraph"
	"github.com/brink-rl/brink/internal/pipeline/bus"
	"github.com/brink-rl/brink/internal/pipeline/stage"
	"github.com/brink-rl/brink/internal/platform/instrument"
	"github.com/brink-rl/brink/internal/retry"
	"github.com/brink-rl/brink/pkg/api"
)

const (
	// An outgrown model is rebuilt once its stream has been quiet for a moment,
	// or after a longer one regardless. A load passes several sample sizes within it.
	quietFor    = 60 * time.Millisecond
	outgrownFor = time.Second

	// Every batch outgrows a log that is shorter than the first sample. Such a
	// model rests this many times as long as its last rebuild took.
	restFactor  = 3
	longestRest = 5 * time.Second

	// A rebuild waits for a free slot for about as long as it will take, at this many
	// bytes of its stream a second. So a small model never waits for a large one.
	buildRate = 50 << 20
)

// retryRebuild spaces out the attempts to rebuild an outgrown model.
var retryRebuild = retry.Policy{First: time.Second, Longest: 10 * time.Minute}

// rebuilder is the part of a writer that decides on rebuilds and runs them.
type rebuilder struct {
	running *rebuild

	mergedAt, outgrownAt, restUntil time.Time
	pauses                          backoff.BackOff // nil unless the last rebuild of an outgrown model failed
}

// A rebuild makes the next generation in the background.
type rebuild struct {
	record  bus.Record
	started time.Time
	*stage.Task[generation]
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

// tendRebuild asks for, starts or finishes a rebuild, and returns the time after
// which it must be called again, or 0. All that has been merged must be committed.
func (w *writer) tendRebuild(ctx context.Context, m *bus.Model) (due time.Duration, err error) {
	if w.running != nil && w.running.record.Generation != m.Generation {
		w.stopRebuild()
	}
	switch {
	case w.running != nil && w.running.Ended():
		return commitGap, w.finishRebuild(ctx, m)
	case w.running != nil:
		return 0, nil
	case w.wanted(m):
		if m, err = w.latestRecord(ctx); err != nil || !w.wanted(m) {
			return 0, err
		}
		return 0, w.startRebuild(ctx, m)
	case !w.graph.Outgrown():
		w.outgrownAt = time.Time{}
		return 0, nil
	case w.outgrownAt.IsZero():
		w.outgrownAt = time.Now()
	}
	if rest := time.Until(w.restUntil); rest > 0 {
		return rest, nil
	}
	if w.quiet(m) < quietFor && time.Since(w.outgrownAt) < w.patience(outgrownFor) {
		return commitGap, nil
	}
	record := m.Record
	record.Generation, record.Reason, record.Failure = record.Generation+1, api.Outgrown, ""
	err = w.bus.Update(ctx, record)
	if errors.Is(err, bus.ErrFull) && m.KeepBytes() > 0 && m.Failure == "" {
		// Only a model that has been rebuilt can be trimmed, and only trimming makes room for a new generation's number.
		return 0, w.startRebuild(ctx, m)
	}
	return commitGap, err
}

func (w *writer) startRebuild(ctx context.Context, m *bus.Model) error {
	state, err := w.stream.State(ctx)
	if err != nil {
		return err
	}
	end, patience := w.Reached, time.Duration(float64(state.Bytes)/buildRate*float64(time.Second))
	w.running = &rebuild{m.Record, time.Now(), stage.StartLong(ctx, m.Work.Notify, func(ctx context.Context) (generation, error) {
		return w.buildSuccessor(ctx, m.Record, end, patience)
	})}
	return nil
}

// buildSuccessor runs beside the writer, and comes close to it, so that little is left for the writer to do.
func (w *writer) buildSuccessor(ctx context.Context, record bus.Record, end bus.Anchor, patience time.Duration) (generation, error) {
	const rounds = 3
	select {
	case w.builds <- struct{}{}:
		defer func() { <-w.builds }()
	case <-time.After(patience):
	case <-ctx.Done():
		return generation{}, ctx.Err()
	}
	successor, err := build(ctx, w.stream, record, end)
	for round := 0; err == nil && round < rounds; round++ {
		err = successor.catchUp(ctx, w.stream, record, w.reached.Load())
	}
	return successor, err
}

func (w *writer) stopRebuild() {
	if w.running != nil {
		w.running.Stop()
		w.running = nil
	}
}

func (w *writer) finishRebuild(ctx context.Context, m *bus.Model) error {
	r := w.running
	w.stopRebuild()
	successor, err := r.Result()
	if err == nil {
		err = successor.catchUp(ctx, w.stream, r.record, w.Reached.Position)
	}
	if errors.Is(err, bus.ErrUnavailable) || errors.Is(err, bus.ErrRewound) || ctx.Err() != nil {
		return err // it starts again
	}
	if err == nil && successor.graph.Summary().Rejected-successor.damaged > w.graph.Summary().Rejected {
		err = fmt.Errorf("the new settings do not fit the log: a batch would be left out because %s", successor.graph.Rejection())
	}
	if err != nil {
		return w.failRebuild(ctx, m.Record, err)
	}

	w.adopt(successor)
	took, report := time.Since(r.started), w.log.Info
	w.outgrownAt, w.restUntil, w.pauses = time.Time{}, time.Time{}, nil
	if w.graph.Graph().States() < stategraph.SampleSize {
		w.restUntil, report = time.Now().Add(min(max(restFactor*took, quietFor), longestRest)), w.log.Debug
	}
	report("rebuilt", "generation", w.Generation, "reason", r.record.Reason, "nodes", w.graph.Graph().Len(), "took", took.Round(time.Millisecond).String())
	w.rebuilds.Add(ctx, 1, instrument.Model(w.name, attribute.String("outcome", "done")))
	return w.commit(ctx, true)
}

// failRebuild puts the answering generation's settings back in the registry, with the reason.
func (w *writer) failRebuild(ctx context.Context, record bus.Record, cause error) error {
	w.log.Error("a rebuild failed; the old generation stays", "generation", record.Generation, "error", cause)
	w.rebuilds.Add(ctx, 1, instrument.Model(w.name, attribute.String("outcome", "failed")))
	if record.Reason == api.Outgrown {
		w.pauses = cmp.Or(w.pauses, retryRebuild.Pauses())
		w.restUntil = time.Now().Add(w.pauses.NextBackOff())
	}
	record.Settings.Settings, record.From, record.Failure = w.graph.Settings(), w.From, whyFailed(cause)
	return w.bus.Update(ctx, record)
}

func whyFailed(cause error) string {
	if errors.Is(cause, bus.ErrTrimmed) {
		return fmt.Sprintf("%v. To build from what is left, run `brink rebuild --from-remainder` or send %q", cause, api.FromRemainder)
	}
	firstLine, _, _ := strings.Cut(cause.Error(), "\n")
	return firstLine
}
