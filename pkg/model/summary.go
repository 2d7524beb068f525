package model

import (
	"fmt"

	"github.com/brink-rl/brink/pkg/alert"
	"github.com/brink-rl/brink/pkg/ledger"
)

// A Summary describes a model.
type Summary struct {
	Features []string `json:"features"` // logged, then derived
	Epsilon  float64  `json:"epsilon"`
	Discrete bool     `json:"discrete"`

	// What the graph has learned. Failures counts fatal ends and states that match the risky rule.
	Transitions   int64 `json:"transitions"`
	Episodes      int64 `json:"episodes"`
	FatalEpisodes int64 `json:"fatal_episodes"`
	Failures      int64 `json:"failures"`

	Nodes      int   `json:"nodes"`
	Edges      int64 `json:"edges"`
	FatalNodes int   `json:"fatal_nodes"`
	RiskyNodes int   `json:"risky_nodes"`

	ledger.Counts
	Rejected  int64 `json:"rejected_batches"`
	Unmerged  int64 `json:"unmerged_transitions"` // sent to be learned, and not in the graph
	Monitored int64 `json:"monitored_transitions"`

	// Alerting is the threshold of an agent that has none of its own yet.
	Alerting alert.Level         `json:"alerting"`
	Agents   []alert.AgentReport `json:"agents"`

	Warnings []string `json:"warnings"`
	// Version is the stream position of the last batch that the graph has learned from.
	Version uint64 `json:"version"`
}

// Summary describes the model. The labels must be up to date.
func (m *Model) Summary() Summary {
	return Summary{
		Features:      m.schema.features,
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
