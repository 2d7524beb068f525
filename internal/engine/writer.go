package engine

import (
	"slices"

	"github.com/brink-rl/brink/internal/engine/inspect"
	"github.com/brink-rl/brink/internal/engine/ledger"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/spec"
)

// A Writer merges batches into a graph. Build makes one from a log, and
// Replica.Promote from the records of another.
type Writer struct {
	state
	unsaved   map[int64]struct{} // the ordinals whose progress has changed or ended since Changes
	scaled    []float32          // scratch
	backlog   backlog
	inspector *inspect.Inspector
}

// newWriter returns a writer. With audit, it gives each producer the checks that a file gets when it is read.
func newWriter(s state, audit bool) *Writer {
	return &Writer{state: s, unsaved: map[int64]struct{}{}, inspector: inspect.New(s.schema, s.Usual, s.ledger, audit)}
}

// A piece is a run, ready to be learned.
type piece struct {
	ledger.Run
	*progress
	failures []spec.Failure
	z        []float32 // the fresh states, scaled
}

// Merge takes the next batch of the log, which the stream holds at the given
// position. A batch that fails the schema's check is counted as rejected and
// changes nothing else; the error says why.
func (w *Writer) Merge(position uint64, batch *episode.Batch) error {
	if err := w.schema.Check(batch); err != nil {
		w.Reject(position, err)
		return err
	}
	w.counts.position = position
	runs, abandoned := w.ledger.Admit(position, batch)
	if batch.Mode.Learns() {
		w.learn(w.prepare(batch, runs))
	}
	if !w.Outgrown() { // otherwise what is usual is not known yet, and the successor will look
		w.inspector.Watch(batch, runs, abandoned)
	}
	for _, run := range runs {
		if batch.Mode.Monitors() {
			w.counts.monitored, w.counts.watched = w.counts.monitored+int64(run.Steps()), position
		}
		if run.IsLast() {
			w.close(run.Ordinal)
		}
	}
	for _, ordinal := range abandoned {
		w.close(ordinal)
	}
	return nil
}

// Reject counts a message of the stream that could not be read as a batch.
func (w *Writer) Reject(position uint64, reason error) {
	w.counts.position, w.counts.rejection = position, reason.Error()
	w.counts.rejected++
}

func (w *Writer) close(ordinal int64) {
	if w.open[ordinal] != nil {
		delete(w.open, ordinal)
		w.unsaved[ordinal] = struct{}{}
	}
}

// prepare scales the runs' fresh states into w.scaled.
func (w *Writer) prepare(batch *episode.Batch, runs []ledger.Run) []piece {
	pieces := make([]piece, len(runs))
	w.scaled = slices.Grow(w.scaled[:0], (batch.Steps()+len(runs))*w.graph.Width())
	for i, run := range runs {
		p := piece{Run: run, progress: w.open[run.Ordinal], failures: w.schema.FindFailures(run.Segment)}
		if p.progress == nil {
			p.progress = &progress{}
			p.walk.Ordinal = run.Ordinal
			w.open[run.Ordinal] = p.progress
		}
		w.unsaved[run.Ordinal] = struct{}{}
		start := len(w.scaled)
		w.scaled = w.Append(w.scaled, w.schema.Extend(run.FreshStates()).Values)
		p.z = w.scaled[start:]
		pieces[i] = p
	}
	return pieces
}
