package engine

import (
	"fmt"

	"github.com/brink-rl/brink/internal/engine/alert"
	"github.com/brink-rl/brink/internal/engine/ledger"
	"github.com/brink-rl/brink/pkg/api"
)

// Summary describes the graph, without its labels and with no forecast.
func (s *state) Summary() api.Summary {
	return api.Summary{
		Features:      s.schema.Features(),
		Epsilon:       s.Epsilon,
		Discrete:      s.Discrete(),
		Transitions:   s.counts.transitions,
		Episodes:      s.counts.episodes,
		FatalEpisodes: s.counts.fatalEpisodes,
		Failures:      s.graph.Failures(),
		Nodes:         s.graph.Len(),
		Edges:         s.graph.Edges(),
		Counts:        s.ledger.Counts(),
		Rejected:      s.counts.rejected,
		Unmerged:      s.counts.unmerged,
		Monitored:     s.counts.monitored,
		Alerting:      api.Level{Threshold: alert.Uncalibrated, CalibratedOn: api.OnNothing},
		Agents:        []api.AgentReport{},
		Damage:        s.ledger.Damage(),
		Warnings:      s.warnings(),
		Version:       s.counts.version,
	}
}

// Rejection says why the latest batch that was left out could not be taken.
func (s *state) Rejection() string { return s.counts.rejection }

func (s *state) warnings() []string {
	warnings := []string{}
	if s.counts.fullAt > 0 && s.Settings().Epsilon.Fixed {
		warnings = append(warnings, fmt.Sprintf(
			"the graph has reached its budget of %d nodes and stopped learning, with %d transitions left out: "+
				"build it again with a larger epsilon, an automatic one, or more nodes", s.Settings().MaxNodes, s.counts.unmerged))
	}
	if s.counts.rejected > 0 {
		warnings = append(warnings, fmt.Sprintf("%d batches were left out; the latest because %s", s.counts.rejected, s.counts.rejection))
	}
	if evicted := s.ledger.Evicted(); evicted > 0 {
		warnings = append(warnings, fmt.Sprintf("%d open episodes were given up on, since more were open at once than fit in %d MiB. "+
			"They count as truncated, and what follows as new episodes: end each episode, or spread the environments over several models", evicted, ledger.MaxOpenBytes>>20))
	}
	for _, sign := range s.ledger.Damage() {
		warnings = append(warnings, sign.String())
	}
	return warnings
}

// Summary describes the graph, its labels and the forecast.
func (e *Explainer) Summary() api.Summary {
	summary := e.state.Summary()
	summary.FatalNodes, summary.RiskyNodes = e.labels.FatalNodes(), e.labels.RiskyNodes()
	switch {
	case e.Forecast != nil:
		info := e.Forecast.Info()
		summary.Forecast, summary.Alerting = &info, info.Alerting
	case summary.Monitored > 0:
		summary.Warnings = append(summary.Warnings, "no alert can be raised: "+e.whyUnknown())
	case summary.Nodes > 0:
		summary.Warnings = append(summary.Warnings, e.whyUnknown())
	}
	if e.Forecast != nil && e.Note != "" {
		summary.Warnings = append(summary.Warnings, e.Note)
	}
	return summary
}
