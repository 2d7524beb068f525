package risk

import (
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/trace"
	"golang.org/x/sync/errgroup"

	"github.com/brink-rl/brink/internal/engine"
	"github.com/brink-rl/brink/internal/pipeline/bus"
	"github.com/brink-rl/brink/internal/pipeline/envelope"
	"github.com/brink-rl/brink/internal/pipeline/journal"
	"github.com/brink-rl/brink/internal/pipeline/stage"
	"github.com/brink-rl/brink/internal/platform/telemetry"
)

const (
	// maxChanges bounds the records after a snapshot. A follower
	// that starts, or falls further behind, is better off with a snapshot.
	maxChanges = 32

	longestRest = 250 * time.Millisecond
)

// A labeller follows a model's graph journal, relabels the region that has
// changed, and commits the labels to the risk journal. Labels are a function of
// the graph alone, so it reads nothing back: it starts by writing them whole.
type labeller struct {
	*Service
	model   *bus.Model
	journal *stage.Writer
	fitter  *fitter

	labels  *engine.Labeller // nil before the graph's first snapshot
	header  envelope.Graph
	graph   journal.Cursor // the record that the labels have reached
	catchUp uint64         // the number of the record to reach before the next commit
	whole   bool           // the next commit must hold all the labels
	changes int            // committed since the last that did
	spans   []trace.Span
}

// labelAndFit runs a model's labeller, and beside it the fitter, which it tells how far the graph has come.
func (s *Service) labelAndFit(ctx context.Context, m *bus.Model, lease journal.Lease) error {
	l := &labeller{Service: s, model: m, journal: stage.NewWriter(s.bus, s.store, lease)}
	l.fitter = &fitter{Service: s, model: m, hold: l.journal.Hold}
	running, ctx := errgroup.WithContext(ctx)
	for _, run := range []func(context.Context) error{l.run, l.fitter.run} {
		running.Go(func() (err error) {
			defer stage.Catch(&err)
			return run(ctx)
		})
	}
	return running.Wait()
}

func (l *labeller) run(ctx context.Context) error {
	for ctx.Err() == nil {
		var records []journal.Record
		err := l.bus.Retry(ctx, l.model.ID, "risk", func() (err error) {
			records, err = stage.Read(ctx, l.store, envelope.GraphJournal(l.model.ID), l.graph)
			if stage.Damaged(err) { // graph mends its own journal
				l.labels, l.graph = nil, journal.Cursor{}
			}
			return err
		})
		if err == nil && len(records) == 0 && !l.idle(ctx) {
			continue
		}
		if err == nil {
			err = l.step(ctx, records)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// idle waits for the graph journal to move, or returns true if the labeller's own may have been damaged.
func (l *labeller) idle(ctx context.Context) (suspect bool) {
	if l.labels == nil || l.graph.Number < l.catchUp {
		l.store.Wait(ctx, envelope.GraphJournal(l.model.ID), l.graph, nil)
		return false
	}
	waiting, stop := context.WithCancel(ctx)
	defer stop()
	go func(graph journal.Cursor) {
		defer stop()
		l.store.Wait(waiting, envelope.GraphJournal(l.model.ID), graph, nil)
	}(l.graph)
	return l.journal.Idle(waiting, nil)
}

// step takes a run of records into one commit.
func (l *labeller) step(ctx context.Context, records []journal.Record) error {
	started := time.Now()
	for _, record := range records {
		if err := l.apply(ctx, record); err != nil {
			return err
		}
	}
	if len(records) > 0 && records[0].Snapshot {
		// Labels of a graph that explain has moved past would make it load the whole model again.
		head, _ := l.store.Head(ctx, envelope.GraphJournal(l.model.ID)) // the next read meets any error
		l.catchUp = head.Cursor.Number
	}
	if l.labels == nil || l.graph.Number < l.catchUp {
		return nil
	}
	var err error
	if len(records) > 0 {
		err = l.commit(ctx)
		l.relabelSeconds.Record(ctx, time.Since(started).Seconds())
	} else {
		err = l.journal.Verify(ctx)
	}
	if stage.Damaged(err) {
		l.log.Warn("writing the risk journal anew", "model", l.model.Name, "error", err)
		l.whole = true
		err = l.commit(ctx)
	}
	if err != nil {
		return err
	}
	l.bus.Announce(bus.Risk, l.model.ID, l.graph.Offset)
	l.fitter.aim(&target{l.header, l.labels.Schema(), l.labels.Discrete(), l.labels.Failures()})
	l.rest(ctx, time.Since(started))
	return nil
}

// rest lets records gather, since graded risk costs about the same for one batch
// as for many. It lasts as long as the work did, or longer while graph needs the cores.
func (l *labeller) rest(ctx context.Context, worked time.Duration) {
	const mostRests = 8
	for range mostRests {
		if !bus.Await(ctx, nil, min(worked, longestRest)) {
			return
		}
		if acknowledged, merged, _ := l.model.Positions(); acknowledged <= merged+stage.Backlog {
			return
		}
	}
}

func (l *labeller) apply(ctx context.Context, record journal.Record) error {
	header, body, err := envelope.Open[envelope.Graph](record.Data)
	switch {
	case err != nil:
	case record.Snapshot:
		l.labels, err = engine.OpenLabeller(body)
	case l.labels == nil:
		err = errors.New("the graph journal does not begin with a snapshot")
	default:
		err = l.labels.Apply(body)
	}
	l.header, l.graph, l.whole = header, record.Cursor, l.whole || record.Snapshot || header.Compacts
	for _, traceparent := range header.Traces {
		_, span := otel.Tracer("brink").Start(telemetry.WithTraceparent(ctx, traceparent), "risk", stage.Span(l.model.Name, record.Cursor.Offset)...)
		l.spans = append(l.spans, span)
	}
	return err
}

func (l *labeller) commit(ctx context.Context) error {
	kind, encode := journal.Change, l.labels.Changes
	l.changes++
	if l.whole || l.changes > maxChanges || l.journal.Head().CompactionDue() {
		kind, encode, l.changes = journal.Reset, l.labels.Snapshot, 0
	}
	data, err := envelope.Seal(envelope.Risk{Graph: l.graph}, encode())
	if err == nil {
		err = l.journal.Commit(ctx, journal.Entry{Kind: kind, Offset: l.graph.Offset, Data: data})
	}
	if err != nil {
		return err
	}
	for _, span := range l.spans {
		span.End()
	}
	l.spans, l.whole = nil, false
	return nil
}
