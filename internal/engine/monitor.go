package engine

import (
	"hash/crc32"
	"math"
	"slices"

	"github.com/brink-rl/brink/internal/kernel/parallel"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/spec"
)

// staleShare is how much the graph may grow before scoring fits the forecaster again.
const staleShare = 0.02

// matureAfter is how many episodes without a fatal end a model must have learned
// before its scores calibrate anything. Until then it takes most states for doomed.
const matureAfter = 10

func (m *Model) mature() bool {
	m.catchUp()
	return m.counts.episodes-m.counts.fatalEpisodes >= matureAfter
}

// isCandidate reports whether an episode is scored. Every monitored one is. Of
// the others a hash picks a share that falls as the log grows, because scoring
// a state costs many times more than learning it.
func isCandidate(batch *episode.Batch, name string, ordinal int64) bool {
	if batch.Mode.Monitors() {
		return true
	}
	oneIn := uint32(64)
	if ordinal < 256 {
		oneIn = 4
	} else if ordinal < 4096 {
		oneIn = 16
	}
	// The high bits of a multiplicative hash, since names differ in few bits.
	hash := crc32.ChecksumIEEE([]byte(batch.Producer+"\x00"+name)) * 2654435761
	return hash < (1<<32-1)/oneIn
}

// A score is the risk of one state, or -1 where the model cannot tell.
type score struct {
	piece *piece
	state int // its index in the segment
	risk  float64
}

// monitor scores the pieces that are monitored or sampled, follows their
// excursions, and calibrates on the episodes that end.
func (m *Model) monitor(batch *episode.Batch, pieces []piece, alerting bool) []api.Alert {
	scores := m.score(batch, pieces, alerting)
	var alerts []api.Alert
	for i := range pieces {
		p := &pieces[i]
		level := m.calibration.Level(batch.Agent)
		for ; len(scores) > 0 && scores[0].piece == p; scores = scores[1:] {
			s := scores[0]
			if s.risk < 0 {
				p.scored = false
			} else if p.watch.Observe(s.risk, level.Threshold, m.Settings().Horizon) && alerting && batch.Mode.Monitors() {
				alerts = append(alerts, m.raise(batch, s, level))
			}
		}
		p.failed = p.failed || slices.Contains(p.failures, true)
		switch {
		case p.End == episode.Open || !p.scored:
		case batch.Mode.Monitors():
			m.calibration.Finish(batch.Agent, p.watch, p.failed)
		case !p.failed:
			m.calibration.AddTraining(p.watch.Peak)
		}
		// An episode that was cut and goes on calibrates once.
		p.scored = p.scored && p.End == episode.Open
	}
	if len(alerts) > 0 {
		m.explainAlerts(alerts)
	}
	return alerts
}

// score returns the risks of the fresh states that need one, in order. A final
// state needs none: it is too late to warn.
func (m *Model) score(batch *episode.Batch, pieces []piece, alerting bool) []score {
	var scores []score
	for i := range pieces {
		p := &pieces[i]
		candidate := isCandidate(batch, p.Episode, p.Ordinal)
		if p.first {
			p.scored = candidate && m.counts.candidates >= m.scoreFrom && (batch.Mode.Monitors() || m.mature())
		}
		if candidate {
			m.counts.candidates += int64(p.States.Len() - p.Fresh())
		}
		if batch.Mode.Monitors() {
			m.counts.monitored += int64(p.Steps())
		} else if m.Outgrown() {
			p.scored = false // its successor will
		}
		if !p.scored && (!alerting || !batch.Mode.Monitors()) {
			continue
		}
		for state := p.Fresh(); state < p.Steps() || state == p.Steps() && p.End == episode.Open; state++ {
			scores = append(scores, score{p, state, -1})
		}
	}
	if len(scores) == 0 {
		return nil
	}
	if m.catchUp(); m.graph.Len() == 0 {
		return scores
	}
	m.refit(staleShare)
	width := m.graph.Width()
	parallel.For(len(scores), 16, func(i int) {
		s := &scores[i]
		if s.piece.failures[s.state] {
			s.risk = 1
		} else if risk, known := m.forecaster.Risk(s.piece.z[(s.state-s.piece.Fresh())*width:][:width]); known {
			s.risk = risk
		}
	})
	return scores
}

func (m *Model) raise(batch *episode.Batch, s score, level api.Level) api.Alert {
	return api.Alert{
		Producer: batch.Producer,
		Episode:  s.piece.Episode,
		Step:     s.piece.FirstStep + int64(s.state),
		Ordinal:  s.piece.Ordinal,
		Agent:    batch.Agent,
		Position: m.counts.position,
		Risk:     s.risk,
		Level:    level,
		State:    slices.Clone(s.piece.States.Row(s.state)),
		Features: m.schema.Features(),
	}
}

func (m *Model) explainAlerts(alerts []api.Alert) {
	m.relabel()
	query := m.schema.WithDefaults(spec.Query{})
	parallel.For(len(alerts), 4, func(i int) {
		state := episode.Rows{Width: len(alerts[i].State), Values: alerts[i].State}
		alerts[i].Explanation = m.explain(m.schema.Extend(state).Values, query, math.MaxInt)
	})
}

// Inherit takes over from the model that this one succeeds, once both have seen
// the same batches, so that no excursion under way alerts again or is missed.
func (m *Model) Inherit(old *Model) {
	sameRisk := m.Settings().SameRisk(old.Settings())
	if sameRisk {
		m.calibration.Inherit(old.calibration)
	}
	type key struct{ producer, name string }
	before := map[key]*progress{}
	for ordinal, p := range old.open {
		if e, _ := old.ledger.Episode(ordinal); e.Mode.Monitors() {
			before[key{e.Producer, e.Name}] = p
		}
	}
	for ordinal, p := range m.open {
		if was := before[key{p.walk.Episode.Producer, p.walk.Episode.Name}]; was != nil {
			p.watch, p.scored = was.watch, was.scored && sameRisk
			m.unsaved[ordinal] = struct{}{}
		}
	}
}
