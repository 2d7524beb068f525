package model

import (
	"slices"

	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/ledger"
	"github.com/brink-rl/brink/pkg/stategraph"
)

// Merge takes the next batch of the log, which the stream holds at the given
// position. It scores what is monitored before it learns anything, and returns
// the alerts. A batch that fails the schema's check is counted as rejected and
// changes nothing else; the error says why.
func (m *Model) Merge(position uint64, batch *episode.Batch) ([]Alert, error) {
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

func (m *Model) merge(position uint64, batch *episode.Batch, alerting bool) ([]Alert, error) {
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
		if p.End != episode.Open {
			delete(m.open, p.Ordinal)
		}
	}
	for _, ordinal := range abandoned {
		delete(m.open, ordinal)
		m.unsaved[ordinal] = struct{}{}
	}
	return alerts, nil
}

// prepare scales the runs' fresh states into m.scaled, one after another.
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

// learn merges pieces into the graph, as far as the sample and the node budget allow.
func (m *Model) learn(pieces []piece) {
	states := len(m.scaled) / m.graph.Width()
	before := m.counts.offered
	m.counts.offered += int64(states)
	if m.counts.fullAt > 0 || m.Outgrown() {
		m.skip(pieces)
		return
	}
	placed := make([]stategraph.NodeID, states)
	placed = placed[:m.graph.Place(m.scaled, m.Epsilon, m.Settings().MaxNodes, placed, m.catchUp)]
	if len(placed) < states {
		m.counts.fullAt = before + int64(len(placed)) + 1
	}
	if len(pieces) > 0 {
		m.counts.version = m.counts.position
	}
	m.behind.pieces, m.behind.nodes = pieces, placed
	m.scaled, m.behind.scaled = m.behind.scaled, m.scaled
	if !m.behind.allowed {
		m.catchUp()
	}
}

// behind holds the pieces that have been placed and not yet walked.
type behind struct {
	// allowed lets them wait for the next batch, so that one core walks them while
	// the others place that. Nothing may read the graph until catchUp.
	allowed bool
	pieces  []piece
	nodes   []stategraph.NodeID
	scaled  []float32 // which the pieces alias
}

func (m *Model) catchUp() {
	pieces, nodes := m.behind.pieces, m.behind.nodes
	m.behind.pieces, m.behind.nodes = nil, nil
	for i, p := range pieces {
		fresh := len(p.z) / m.graph.Width()
		m.walk(p, nodes[:min(fresh, len(nodes))])
		if fresh > len(nodes) {
			m.skip(pieces[i+1:])
			return
		}
		nodes = nodes[fresh:]
	}
}

func (m *Model) skip(pieces []piece) {
	for _, p := range pieces {
		m.counts.unmerged += int64(p.Steps())
	}
}

// walk takes a piece's fresh states through their nodes, of which there may be too few.
func (m *Model) walk(p piece, nodes []stategraph.NodeID) {
	g, w, width := m.graph, &p.walk, m.graph.Width()
	if !p.Continues {
		*w = stategraph.Walk{Episode: w.Episode}
	}
	var before []stategraph.NodeID // the node that the piece goes on from, if any
	if p.Continues && len(nodes) > 0 {
		before = append(before, w.Last())
	}
	failures := p.failures[p.Fresh():]
	for k := 0; k < len(nodes); {
		// One visit goes as far as the next survey or failure.
		end := k + int(min(m.surveyor.Watch(g), int64(len(nodes)-k)))
		if failure := slices.Index(failures[k:end], true); failure >= 0 {
			end = k + failure + 1
		}
		g.Visit(w, nodes[k:end], p.z[k*width:], p.FirstStep+int64(p.Fresh()+k))
		if k = end; failures[k-1] {
			g.Fail(w)
		}
	}
	for c, name := range m.schema.columns {
		if values := p.Column(name); len(values) > 0 && len(nodes) > 0 {
			g.Log(c, before, values)
			g.Log(c, nodes[:len(nodes)-1], values[len(before):])
		}
	}

	if len(nodes) > 0 && !p.counted {
		p.counted = true
		m.counts.episodes++
	}
	steps := max(len(nodes)+p.Fresh()-1, 0)
	m.counts.transitions += int64(steps)
	m.counts.unmerged += int64(p.Steps() - steps)
	switch {
	case len(nodes)*width < len(p.z):
	case p.End == episode.Fatal:
		// The end may come in a segment of its own, after the final state was placed.
		g.Fail(w)
		m.counts.fatalEpisodes++
	case p.End == episode.Safe:
		g.EndSafely(w)
	}
}
