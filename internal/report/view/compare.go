package view

import (
	"context"
	"maps"
	"slices"

	"github.com/brink-rl/brink/internal/engine/ledger"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/compare"
	"github.com/brink-rl/brink/pkg/dataset"
)

// CheckAgents returns an error that names the first of some agents that has no recorded episode.
func (s Subject) CheckAgents(names ...string) error {
	for _, name := range names {
		if slices.ContainsFunc(s.Episodes, func(e ledger.Episode) bool { return api.IsAgent(name, e.Agent) }) {
			continue
		}
		const listed = 20
		known := map[string]bool{}
		for _, e := range s.Episodes {
			known[e.Agent] = true
		}
		agents := slices.Sorted(maps.Keys(known))
		if len(agents) > 0 && agents[0] == "" {
			agents[0] = api.Unnamed
		}
		return api.Errorf(api.NotFound, "the model has no episode of the agent %.80q. Its agents include %q", name, agents[:min(listed, len(agents))])
	}
	return nil
}

// Compare compares two agents by all their recorded episodes, running ones included.
func (s Subject) Compare(ctx context.Context, baseline, candidate string) (api.Compared, error) {
	if err := s.CheckAgents(baseline, candidate); err != nil {
		return api.Compared{}, err
	}
	wanted := where(s.Episodes, func(e ledger.Episode) bool { return api.IsAgent(baseline, e.Agent) || api.IsAgent(candidate, e.Agent) })
	all, err := s.outcomes(ctx, wanted)
	if err != nil {
		return api.Compared{}, err
	}
	var agents [2]compare.Agent
	for i, name := range []string{baseline, candidate} {
		agents[i] = compare.Agent{Name: name, Episodes: slices.DeleteFunc(slices.Clone(all), func(e *compare.Episode) bool { return !api.IsAgent(name, e.Agent) })}
		if len(agents[i].Episodes) == 0 {
			return api.Compared{}, api.Errorf(api.UnsuitedLog, "the stream holds no episode of the agent %.80q that can be read", name)
		}
	}
	return compare.Two(agents[0], agents[1], s.Schema.Features()), nil
}

// Pairs returns the comparisons that a report holds: every pair of a few agents, or else each with the one before.
func (s Subject) Pairs(ctx context.Context) ([]api.Compared, error) {
	const few = 6
	groups, _ := s.byAgent()
	all, err := s.outcomes(ctx, s.Episodes)
	byName := map[string]compare.Agent{}
	for _, agent := range compare.ByAgent(all) {
		byName[agent.Name] = agent
	}
	pairs := []api.Compared{}
	for i := 0; i < len(groups) && err == nil; i++ {
		for j := range groups {
			if i != j && (len(groups) <= few || j == i+1) {
				pairs = append(pairs, compare.Two(byName[groups[i].name], byName[groups[j].name], s.Schema.Features()))
			}
		}
	}
	return pairs, err
}

func (s Subject) outcomes(ctx context.Context, episodes []ledger.Episode) ([]*compare.Episode, error) {
	outcomes := compare.NewCollector(s.Schema)
	err := s.read(ctx, episodes, func(e *dataset.Episode) error {
		outcomes.Add(e)
		return nil
	})
	return outcomes.Episodes(), err
}
