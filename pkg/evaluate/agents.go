package evaluate

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/brink-rl/brink/pkg/compare"
)

// rankAgents sums up each agent, the one that fails soonest first. Alerts may be nil.
func rankAgents(traces []*episodeTrace, episodes []*compare.Episode, alerts *replay) []Agent {
	places := map[string][]int{}
	for i, t := range traces {
		places[t.agent] = append(places[t.agent], i)
	}
	var agents []Agent
	for _, standing := range compare.Standings(compare.ByAgent(episodes)) {
		var own []*episodeTrace
		var judged []replayed
		for _, i := range places[standing.Agent] {
			if own = append(own, traces[i]); alerts != nil {
				judged = append(judged, alerts.episodes[i])
			}
		}
		if len(own) > 0 {
			agent := sumUp(own)
			agent.Agent, agent.Standing, agent.Outcomes = standing.Agent, standing, outcomes(judged)
			agents = append(agents, agent)
		}
	}
	slices.SortFunc(agents, func(a, b Agent) int { return cmp.Compare(b.Standing.Rank, a.Standing.Rank) })
	return agents
}

func sumUp(traces []*episodeTrace) Agent {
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
	agent.MeanRisk, agent.MeanRiskInterval = MeanRisk(risks, states)
	return agent
}

// MeanRisk returns the mean over states, given each episode's sum of risks and its number of states.
// The interval is over episodes, and nil for a single one.
func MeanRisk(sums, states []float64) (float64, *Interval) {
	n, total := float64(len(sums)), floats.Sum(states)
	mean := floats.Sum(sums) / total
	if n < 2 {
		return mean, nil
	}
	residuals := floats.AddScaledTo(make([]float64, len(sums)), sums, -mean, states)
	half := deviations * floats.Norm(residuals, 2) * math.Sqrt(n/(n-1)) / total
	return mean, &Interval{max(mean-half, 0), min(mean+half, 1)}
}
