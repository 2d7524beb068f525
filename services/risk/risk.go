// Package risk follows each model's graph journal, relabels the region that has
// changed, and commits the labels to the model's risk journal. Replicas share
// the models as those of graph do.
//
// Labels are a function of the graph alone, so a writer reads nothing back from
// its own journal: it starts from the graph's snapshot and writes them whole.
package risk

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/brink-rl/brink/internal/engine"
	"github.com/brink-rl/brink/internal/pipeline/bus"
	"github.com/brink-rl/brink/internal/pipeline/envelope"
	"github.com/brink-rl/brink/internal/pipeline/journal"
	"github.com/brink-rl/brink/internal/pipeline/lease"
	"github.com/brink-rl/brink/internal/pipeline/stage"
	"github.com/brink-rl/brink/internal/platform/instrument"
	"github.com/brink-rl/brink/internal/platform/telemetry"
)

const (
	// maxChanges bounds the records after a snapshot. Each costs a follower a
	// refit, so one that starts or falls behind is better off with a snapshot.
	maxChanges = 32

	longestRest = 250 * time.Millisecond
)

// A Service is one replica of risk.
type Service struct {
	bus     *bus.Bus
	store   *journal.Store
	log     *slog.Logger
	seconds metric.Float64Histogram
}

func New(b *bus.Bus, store *journal.Store, log *slog.Logger) *Service {
	return &Service{b, store, log, instrument.Seconds("brink.risk.relabel.duration", "The time to relabel and commit")}
}

// Run labels this replica's share of the models until ctx ends, and returns once their leases are free.
func (s *Service) Run(ctx context.Context) {
	pool := lease.NewPool(s.store, "risk", s.log, s.write)
	var running sync.WaitGroup
	running.Go(func() { pool.Run(ctx) })
	s.bus.OnChange(ctx, func(models []*bus.Model) { pool.Set(envelope.Journals(models, envelope.RiskJournal)) })
	running.Wait()
}

// Ready returns an error while the replica cannot work.
func (s *Service) Ready(ctx context.Context) error { return s.store.Ping(ctx) }

type writer struct {
	*Service
	id, name string
	journal  *stage.Writer

	labeller *engine.Labeller // nil before the graph's first snapshot
	graph    journal.Cursor   // the record that the labeller has reached
	catchUp  uint64           // the number of the record to reach before the next commit
	whole    bool             // the next commit must hold all the labels
	changes  int              // committed since the last that did
	spans    []trace.Span
}

func (s *Service) write(ctx context.Context, lease journal.Lease) error {
	m := s.bus.ByID(envelope.ModelID(lease.Journal))
	if m == nil { // deleted; the pool is about to hear of it
		<-ctx.Done()
		return nil
	}
	log := s.log.With("model", m.Name)
	w := &writer{Service: s, id: m.ID, name: m.Name, journal: stage.NewWriter(s.store, lease, log)}
	for failing := false; ctx.Err() == nil; {
		records, err := stage.Next(ctx, s.store, envelope.GraphJournal(w.id), w.graph)
		switch {
		case err == nil:
			if err := w.step(ctx, records); err != nil {
				return err
			}
		case ctx.Err() != nil:
		case stage.Damaged(err): // graph mends its own journal
			w.labeller, w.graph = nil, journal.Cursor{}
			fallthrough
		default:
			if !failing && s.bus.ByID(m.ID) != nil {
				log.Warn("waiting for the graph journal", "error", err)
			}
			bus.Await(ctx, nil, 200*time.Millisecond)
		}
		failing = err != nil
	}
	return nil
}

// step takes a run of records into one commit.
func (w *writer) step(ctx context.Context, records []journal.Record) error {
	started := time.Now()
	for _, record := range records {
		if err := w.apply(ctx, record); err != nil {
			return err
		}
	}
	if len(records) > 0 && records[0].Snapshot {
		// Labels of a graph that explain has moved past would make it load the whole model again.
		head, _ := w.store.Head(ctx, envelope.GraphJournal(w.id)) // the next read meets any error
		w.catchUp = head.Cursor.Number
	}
	if w.labeller == nil || w.graph.Number < w.catchUp {
		return nil
	}
	var err error
	if len(records) > 0 {
		err = w.commit(ctx)
		w.seconds.Record(ctx, time.Since(started).Seconds())
	} else {
		err = w.journal.Verify(ctx)
	}
	if stage.Damaged(err) {
		w.log.Warn("writing the risk journal anew", "model", w.name, "error", err)
		w.whole = true
		err = w.commit(ctx)
	}
	if err != nil {
		return err
	}
	w.bus.Announce(bus.Risk, w.id, w.graph.Offset)
	w.rest(ctx, time.Since(started))
	return nil
}

// rest lets records gather, since graded risk costs about the same for one batch
// as for many. It lasts as long as the work did, or longer while graph needs the cores.
func (w *writer) rest(ctx context.Context, worked time.Duration) {
	const mostRests = 8
	for range mostRests {
		m := w.bus.ByID(w.id)
		if !bus.Await(ctx, nil, min(worked, longestRest)) || m == nil {
			return
		}
		if acknowledged, merged, _ := m.Positions(); acknowledged <= merged+stage.Backlog {
			return
		}
	}
}

func (w *writer) apply(ctx context.Context, record journal.Record) error {
	header, body, err := envelope.Open[envelope.Graph](record.Data)
	switch {
	case err != nil:
	case record.Snapshot:
		w.labeller, err = engine.OpenLabeller(body)
	case w.labeller == nil:
		err = errors.New("the graph journal does not begin with a snapshot")
	default:
		err = w.labeller.Apply(body)
	}
	w.graph, w.whole = record.Cursor, w.whole || record.Snapshot || header.Compacts
	for _, traceparent := range header.Traces {
		_, span := otel.Tracer("brink").Start(telemetry.WithTraceparent(ctx, traceparent), "risk", stage.Span(w.name, record.Cursor.Offset)...)
		w.spans = append(w.spans, span)
	}
	return err
}

func (w *writer) commit(ctx context.Context) error {
	kind, encode := journal.Change, w.labeller.Changes
	if w.changes++; w.whole || w.changes > maxChanges || w.journal.Head().CompactionDue() {
		kind, encode, w.changes = journal.Reset, w.labeller.Snapshot, 0
	}
	data, err := envelope.Seal(envelope.Risk{Graph: w.graph}, encode())
	if err == nil {
		err = w.journal.Commit(ctx, journal.Entry{Kind: kind, Offset: w.graph.Offset, Data: data})
	}
	if err != nil {
		return err
	}
	for _, span := range w.spans {
		span.End()
	}
	w.spans, w.whole = nil, false
	return nil
}
