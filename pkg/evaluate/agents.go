package evaluate

import (
	"cmp"
	"context"
	"slices"

	"gonum.org/v1/gonum/floats"
)

// rankAgents sums up each agent, the highest mean risk first. judged says
// whether the traces have the outcomes of alerts.
func rankAgents(ctx context.Context, traces []*episodeTrace, judged bool, options Options) []Agent {
	byAgent := map[string][]*episodeTrace{}
	for _, t := range traces {
		byAgent[t.agent] = append(byAgent[t.agent], t)
	}
	var agents []Agent
	for name, own := range byAgent {
		agent := sumUp(ctx, own, options)
		agent.Agent = name
		if judged {
			agent.Outcomes = outcomes(own)
		}
		agents = append(agents, agent)
	}
	slices.SortFunc(agents, func(a, b Agent) int {
		return cmp.Or(cmp.Compare(b.MeanRisk, a.MeanRisk), cmp.Compare(a.Agent, b.Agent))
	})
	return agents
}

func sumUp(ctx context.Context, traces []*episodeTrace, options Options) Agent {
	agent := Agent{Counts: count(traces)}
	risks, states := make([]float64, len(traces)), make([]float64, len(traces))
	for i, t := range traces {
		peak := 0.0
		for _, s := range t.states {
			risks[i] += s.risk
			peak = max(peak, s.risk)
		}
		states[i] = float64(len(t.states))
		agent.MeanPeakRisk += peak / float64(len(traces))
	}
	agent.MeanRisk = floats.Sum(risks) / floats.Sum(states)
	if len(traces) > 1 {
		agent.MeanRiskInterval = bootstrap(ctx, len(traces), options, func(copies []float64) []float64 {
			return []float64{floats.Dot(copies, risks) / floats.Dot(copies, states)}
		})[0]
	}
	return agent
}
