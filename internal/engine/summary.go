package engine

import (
	"fmt"

	"github.com/brink-rl/brink/pkg/api"
)

// Summary describes the model. The labels must be up to date.
func (m *Model) Summary() api.Summary {
	return api.Summary{
		Features:      m.schema.Features(),
		Epsilon:       m.Epsilon,
		Discrete:      m.graph.Len() > 0 && m.graph.Discrete(),
		Transitions:   m.counts.transitions,
		Episodes:      m.counts.episodes,
		FatalEpisodes: m.counts.fatalEpisodes,
		Failures:      m.graph.Failures(),
		Nodes:         m.graph.Len(),
		Edges:         m.graph.Edges(),
		FatalNodes:    m.labels.FatalNodes(),
		RiskyNodes:    m.labels.RiskyNodes(),
		Counts:        m.ledger.Counts(),
		Rejected:      m.counts.rejected,
		Unmerged:      m.counts.unmerged,
		Monitored:     m.counts.monitored,
		Alerting:      m.calibration.TrainingLevel(),
		Agents:        m.calibration.Agents(),
		Warnings:      m.warnings(),
		Version:       m.counts.version,
	}
}

func (m *Model) warnings() []string {
	warnings := []string{}
	if m.graph.Len() > 0 && m.graph.Failures() == 0 {
		warnings = append(warnings, noFailureSeen)
	}
	if m.counts.fullAt > 0 && m.Settings().Epsilon.Fixed {
		warnings = append(warnings, fmt.Sprintf(
			"the model has reached its budget of %d nodes and stopped learning, with %d transitions left out: "+
				"build it again with a larger epsilon, an automatic one, or more nodes", m.Settings().MaxNodes, m.counts.unmerged))
	}
	if m.counts.rejected > 0 {
		warnings = append(warnings, fmt.Sprintf("%d batches were left out; the latest because %s", m.counts.rejected, m.counts.rejection))
	}
	return warnings
}
