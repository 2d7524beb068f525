// Package load is what `brink load` does: it sends a log to a model so that
// each transition counts once, however often the load is cut short or repeated.
package load

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"time"

	"github.com/brink-rl/brink/internal/console"
	"github.com/brink-rl/brink/internal/present"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/client"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/logfile"
	"github.com/brink-rl/brink/pkg/model"
)

// A Job says what to send.
type Job struct {
	Log   *logfile.Log
	Mode  episode.Mode
	Agent string // "" for each file's own
}

// A Result counts a log's transitions.
type Result struct {
	Sent int64 `json:"sent_transitions"`
	// Held were not sent, because the model had them from an earlier load.
	Held int64 `json:"held_transitions"`
}

func (r Result) String() string {
	sent, held := present.Count(r.Sent, "transition", "transitions"), present.Count(r.Held, "transition", "transitions")
	switch {
	case r.Held == 0:
		return "Sent " + sent + "."
	case r.Sent == 0:
		return "Sent nothing: the model already holds these " + held + "."
	}
	return "Sent " + sent + "; the model already held the other " + held + "."
}

// Check returns the first fault for which a model would refuse a part of the
// log. A log that has been read can have one only in the features derived from
// it, or in a column that the risky rule needs.
func Check(log *logfile.Log, settings model.Settings) error {
	schema, err := model.Compile(settings)
	if err != nil || len(settings.Derived) == 0 && settings.Risky == "" {
		return err
	}
	return log.Source()(func(_ uint64, batch *episode.Batch) error { return schema.Check(batch) })
}

// Send sends the batches that the model lacks, in order, and returns once they are on disk.
func (j Job) Send(ctx context.Context, m *client.Model) (Result, error) {
	bar := console.Progress("sending", j.Log.Steps())
	defer func() { _ = bar.Finish() }()

	var result Result
	var held uint64 // of the current file's batches
	err := j.Log.Source()(func(_ uint64, batch *episode.Batch) (err error) {
		batch.Mode, batch.Agent = j.Mode, cmp.Or(j.Agent, batch.Agent)
		if !j.Mode.Learns() {
			// To watch a log is not to learn it, so neither makes the other a repeat.
			batch.Producer += "-monitor"
		}
		if batch.Sequence == 1 {
			if held, err = m.Held(ctx, batch.Producer); err != nil {
				return err
			}
		}
		steps := int64(batch.Steps())
		if batch.Sequence <= held {
			result.Held += steps
		} else if _, err = m.Ingest(ctx, batch); err == nil {
			result.Sent += steps
		}
		_ = bar.Add64(steps)
		return err
	})
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	if err != nil && result.Sent > 0 {
		err = fmt.Errorf("%w. The model keeps the %s sent so far; run the same command again to finish", err, present.Count(result.Sent, "transition", "transitions"))
	}
	return result, err
}

// Wait is the model's Wait, with a sign of life on a terminal. It does not give
// up on a stage that has stopped, but says so now and then.
func Wait(ctx context.Context, m *client.Model, position uint64) (api.Status, error) {
	const noticeEvery = 20 * time.Second
	bar := console.Progress("building", -1)
	defer func() { _ = bar.Finish() }()
	_ = bar.RenderBlank()

	waiting, done := context.WithCancel(ctx)
	defer done()
	go func() {
		for ticks := time.Tick(noticeEvery); ; {
			select {
			case <-waiting.Done():
				return
			case <-ticks:
			}
			if s, err := m.Status(waiting); err == nil && s.Stale {
				fmt.Fprintf(os.Stderr, "\rstill waiting: %s (lag: graph %d, risk %d, explain %d)\n", console.Text(s.StaleReason), s.Lag.Graph, s.Lag.Risk, s.Lag.Explain)
			}
		}
	}()
	return m.Wait(ctx, position)
}
