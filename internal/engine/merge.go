package engine

import (
	"slices"

	"github.com/brink-rl/brink/internal/engine/ledger"
	"github.com/brink-rl/brink/internal/engine/stategraph"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/episode"
)

// Merge takes the next batch of the log, which the stream holds at the given
// position. It scores what is monitored before it learns anything, and returns
// the alerts. A batch that fails the schema's check is counted as rejected and
// changes nothing else; the error says why.
func (m *Model) Merge(position uint64, batch *episode.Batch) ([]api.Alert, error) {
	return m.merge(position, batch, true)
}

// Replay is Merge for a batch that has been merged before, so it raises no alerts.
func (m *Model) Replay(position uint64, batch *episode.Batch) error {
	_, err := m.merge(position, batch, false)
	return err
}

// Reject counts a message of the stream that could not be read as a batch.
func (m *Model) Reject(position uint64, reason error) {
	m.counts.position, m.counts.rejection = position, reason.Error()
	m.counts.rejected++
}

// A piece is a run, ready to be scored and learned.
type piece struct {
	ledger.Run
	*progress
	first    bool      // of its episode
	failures []bool    // for each state
	z        []float32 // the fresh states, scaled
}

func (m *Model) merge(position uint64, batch *episode.Batch, alerting bool) ([]api.Alert, error) {
	if err := m.schema.Check(batch); err != nil {
		m.Reject(position, err)
		return nil, err
	}
	m.counts.position = position
	runs, abandoned := m.ledger.Admit(position, batch)
	pieces := m.prepare(batch, runs)
	alerts := m.monitor(batch, pieces, alerting)
	if batch.Mode.Learns() {
		m.learn(pieces)
	}
	for _, p := range pieces {
		if p.IsLast() {
			delete(m.open, p.Ordinal)
		}
	}
	for _, ordinal := range abandoned {
		delete(m.open, ordinal)
		m.unsaved[ordinal] = struct{}{}
	}
	return alerts, nil
}

// prepare scales the runs' fresh states into m.scaled.
func (m *Model) prepare(batch *episode.Batch, runs []ledger.Run) []piece {
	width := m.graph.Width()
	pieces := make([]piece, len(runs))
	m.scaled = slices.Grow(m.scaled[:0], (batch.Steps()+len(runs))*width)
	for i, run := range runs {
		p := piece{Run: run, progress: m.open[run.Ordinal], failures: m.schema.Failures(run.Segment)}
		if p.first = p.progress == nil; p.first {
			p.progress = &progress{}
			p.walk.Episode = stategraph.Episode{Producer: batch.Producer, Name: run.Episode, Ordinal: run.Ordinal}
			m.open[run.Ordinal] = p.progress
		}
		m.unsaved[run.Ordinal] = struct{}{}
		start := len(m.scaled)
		m.scaled = m.Scale().Append(m.scaled, m.schema.Extend(run.FreshStates()).Values)
		p.z = m.scaled[start:]
		pieces[i] = p
	}
	return pieces
}
