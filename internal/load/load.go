// Package load is what `brink load` does: it sends a log to a model so that
// each transition counts once, however often the load is cut short or repeated,
// and however the log has grown meanwhile.
package load

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/brink-rl/brink/internal/platform/console"
	"github.com/brink-rl/brink/internal/report/present"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/client"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/logfile"
	"github.com/brink-rl/brink/pkg/spec"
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
func Check(log *logfile.Log, settings spec.Settings) error {
	schema, err := spec.Compile(settings)
	if err != nil || len(settings.Derived) == 0 && settings.Risky == "" {
		return err
	}
	return log.Source()(func(_ uint64, batch *episode.Batch) error { return schema.Check(batch) })
}

// monitorSuffix ends the producers of logs that are only watched. To watch a
// log is not to learn it, so neither makes the other a repeat.
const monitorSuffix = "-monitor"

// Send sends what the model lacks of the log, in order, and returns once it is on disk.
func (j Job) Send(ctx context.Context, m *client.Model) (Result, error) {
	var result Result
	err := j.complete(ctx, m, &result)
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	if err != nil && result.Sent > 0 {
		err = fmt.Errorf("%w. The model keeps the %s sent so far; run the same command again to finish", err, present.Count(result.Sent, "transition", "transitions"))
	}
	result.Sent = min(result.Sent, j.Log.Steps())
	result.Held = j.Log.Steps() - result.Sent
	return result, err
}

// complete sends the rest of the log. Where that extends a held log, another load
// may have done so first, and the model has then ignored this one: so it asks again.
func (j Job) complete(ctx context.Context, m *client.Model, result *Result) error {
	var before []api.Log
	for {
		rest, err := j.rest(ctx, m)
		if err != nil || rest.IsEmpty() {
			return err
		}
		if before != nil && reflect.DeepEqual(rest.Grown, before) {
			return fmt.Errorf("the model did not take what was sent: see `brink status %s`", m.Name())
		}
		if err := j.send(ctx, m, rest, result); err != nil || rest.Grown == nil {
			return err
		}
		before = rest.Grown
	}
}

// rest returns what the model lacks. It takes up an unfinished load only once
// that has stopped, since one that is still running would lose its later batches.
func (j Job) rest(ctx context.Context, m *client.Model) (*logfile.Rest, error) {
	const stoppedAfter = 2 * time.Second
	suffix := ""
	if !j.Mode.Learns() {
		suffix = monitorSuffix
	}
	var before []api.Log
	for {
		held, err := heldLogs(ctx, m)
		if err != nil {
			return nil, err
		}
		held = slices.DeleteFunc(held, func(h api.Log) bool { return strings.HasSuffix(h.Producer, monitorSuffix) == j.Mode.Learns() })
		rest, err := j.Log.Beyond(held, suffix)
		if err != nil {
			return nil, err
		}
		isUnfinished := func(h api.Log) bool { return !slices.Contains(h.Versions, h.Digest) }
		if !slices.ContainsFunc(rest.Grown, isUnfinished) || reflect.DeepEqual(rest.Grown, before) {
			return rest, nil
		}
		before = rest.Grown
		time.Sleep(stoppedAfter)
	}
}

// heldLogs returns the model's logs, once it has taken in every batch that it has acknowledged.
func heldLogs(ctx context.Context, m *client.Model) ([]api.Log, error) {
	status, err := m.Status(ctx)
	if err != nil || status.Position == 0 {
		return nil, err
	}
	if _, err := Wait(ctx, m, status.Position); err != nil {
		return nil, err
	}
	return m.Logs(ctx)
}

func (j Job) send(ctx context.Context, m *client.Model, rest *logfile.Rest, result *Result) error {
	bar := console.Progress("sending", j.Log.Steps())
	defer func() { _ = bar.Finish() }()
	return rest.Each(func(batch *episode.Batch) error {
		batch.Mode, batch.Agent = j.Mode, cmp.Or(j.Agent, batch.Agent)
		if _, err := m.Ingest(ctx, batch); err != nil {
			return err
		}
		result.Sent += int64(batch.Steps())
		_ = bar.Add(batch.Steps())
		return nil
	})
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
