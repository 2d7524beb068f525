// Package load is what `brink load` does: it sends a log to a model so that each
// step counts once. A log that the model holds is not sent again, one that has
// grown at its end goes on, and one that overlaps a held log in any other way is refused.
package load

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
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

	// Replace makes the model forget the logs that this one overlaps. AsNew keeps them, and sends this one too.
	Replace, AsNew bool
}

// A Result counts a log's transitions.
type Result struct {
	Sent int64 `json:"sent_transitions"`
	// Held were not sent, because the model had them from an earlier load.
	Held int64 `json:"held_transitions"`
	// Replaced were in earlier versions of the log, which the model has forgotten.
	Replaced int64 `json:"replaced_transitions"`
}

func (r Result) String() string {
	sent := "Sent " + transitions(r.Sent)
	if r.Replaced > 0 {
		sent += " in place of the " + transitions(r.Replaced) + " loaded before"
	}
	switch {
	case r.Held == 0:
		return sent + "."
	case r.Sent == 0 && r.Replaced == 0:
		return "Sent nothing: the model already holds these " + transitions(r.Held) + "."
	}
	return sent + "; the model already held the other " + transitions(r.Held) + "."
}

func transitions(count int64) string { return present.Count(count, "transition", "transitions") }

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

// Send sends what the model lacks of the log, in order, and returns once it is on disk.
func (j Job) Send(ctx context.Context, m *client.Model) (Result, error) {
	l := &loader{Job: j, model: m}
	err := l.complete(ctx)
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	if api.CodeOf(err) == api.UnknownModel {
		err = api.Errorf(api.UnknownModel, "model %q was deleted during the load", m.Name())
	} else if err != nil && l.Sent > 0 {
		err = fmt.Errorf("%w. The model keeps the %s sent so far; run the same command again to finish", err, transitions(l.Sent))
	}
	l.Sent = min(l.Sent, j.Log.Steps())
	l.Held = j.Log.Steps() - l.Sent
	return l.Result, err
}

// A loader is one run of a job.
type loader struct {
	Job
	Result
	model *client.Model
}

// complete sends the rest of the log. Another load may be running at the same
// time, so it checks afterwards what it checked before.
func (l *loader) complete(ctx context.Context) error {
	const attempts = 20
	var before []api.Log
	for range attempts {
		rest, err := l.rest(ctx)
		if err != nil {
			return err
		}
		forgot, err := l.clear(ctx, rest)
		switch {
		case err != nil:
			return err
		case forgot:
			continue
		case rest.IsEmpty():
			return nil
		case before != nil && reflect.DeepEqual(rest.Grown, before):
			return fmt.Errorf("the model did not take what was sent: see `brink status %s`", l.model.Name())
		}
		if err := l.send(ctx, rest); err != nil {
			return err
		}
		withdrew, err := l.withdrawFromRace(ctx, rest)
		switch {
		case err != nil:
			return err
		case withdrew:
			before = nil
		case rest.Grown == nil:
			return nil
		default: // another load may have extended a held log first, and the model has then ignored this one
			before = rest.Grown
		}
	}
	return errors.New("other loads keep bringing versions of this log: run one load at a time")
}

// withdrawFromRace takes back the logs that it has begun if an overlapping one
// has arrived meanwhile. Of two loads that race, the later to finish always sees the other.
func (l *loader) withdrawFromRace(ctx context.Context, rest *logfile.Rest) (bool, error) {
	if len(rest.Begun) == 0 {
		return false, nil
	}
	found, err := l.conflicts(ctx, rest.Unmatched(), slices.Concat(rest.Matched, rest.Begun))
	if err != nil || len(found) == 0 {
		return false, err
	}
	if _, err := Forget(ctx, l.model, api.Forget{Producers: rest.Begun}); err != nil && api.CodeOf(err) != api.NotFound {
		return false, fmt.Errorf("%s overlaps a log that was loaded at the same time, and cannot be taken back: %w", found[0].file.Path, err)
	}
	l.Sent = 0
	time.Sleep(rand.N(time.Second)) // the other may have withdrawn too
	return true, nil
}

// rest returns what the model lacks. It takes up an unfinished load only once
// that has stopped, since one that is still running would lose its later batches.
func (l *loader) rest(ctx context.Context) (*logfile.Rest, error) {
	const stoppedAfter = 2 * time.Second
	suffix := ""
	if !l.Mode.Learns() {
		suffix = api.MonitorSuffix
	}
	var before []api.Log
	for {
		held, err := heldLogs(ctx, l.model)
		if err != nil {
			return nil, err
		}
		held = ofMode(held, !l.Mode.Learns())
		if l.Replace { // an older version is then no longer taken for held
			for i, h := range held {
				held[i].Versions = slices.DeleteFunc(h.Versions, func(version uint64) bool { return version != h.Digest })
			}
		}
		rest, err := l.Log.Beyond(held, suffix)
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
	if _, err := await(ctx, m, status.Position, m.WaitVisible); err != nil {
		return nil, err
	}
	return m.Logs(ctx)
}

func (l *loader) send(ctx context.Context, rest *logfile.Rest) error {
	bar := console.Progress("sending", l.Log.Steps())
	defer func() { _ = bar.Finish() }()
	return rest.Each(func(batch *episode.Batch) error {
		batch.Mode, batch.Agent = l.Mode, cmp.Or(l.Agent, batch.Agent)
		if _, err := l.model.Ingest(ctx, batch); err != nil {
			return err
		}
		l.Sent += int64(batch.Steps())
		_ = bar.Add(batch.Steps())
		return nil
	})
}
