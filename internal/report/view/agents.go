package view

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/brink-rl/brink/internal/engine/alert"
	"github.com/brink-rl/brink/internal/engine/ledger"
	"github.com/brink-rl/brink/pkg/compare"
	"github.com/brink-rl/brink/pkg/evaluate"
)

const (
	curvePoints = 41
	endHorizons = 4 // how far before the end a curve starts
	// A run with one agent is cut into so many stretches, of at least so many episodes.
	stretches, leastStretch = 10, 10
)

// Agents sets agents side by side.
type Agents struct {
	Agents  []Agent `json:"agents"`
	LeftOut int     `json:"left_out"`
	// Stretches says that these are successive parts of one agent's episodes.
	Stretches bool `json:"stretches,omitempty"`
	// Progress is the x axis of each Along curve, from 0 to 1, and StepsLeft that of each Ending, down to 0.
	Progress  Series  `json:"progress"`
	StepsLeft []int64 `json:"steps_left"`
}

// An Agent sums up the episodes of one. Its standing, its risks and its curves of risk rest on all of them.
type Agent struct {
	compare.Standing
	Fatal        int     `json:"fatal_episodes"`
	Learned      int     `json:"learned_episodes"`
	MedianSteps  int64   `json:"median_steps"`
	MedianReturn float64 `json:"median_return"`

	// These are over the states that an evaluation scores. They are nil without a forecast.
	MeanRisk         *float64           `json:"mean_risk"`
	MeanRiskInterval *evaluate.Interval `json:"mean_risk_interval"`
	Unfamiliar       *float64           `json:"unfamiliar_share"`
	Along            Curves             `json:"along"`
	Ending           Curves             `json:"ending"`

	// The features and the curves of hops come from so many episodes, at evenly spaced steps.
	Sampled  int      `json:"sampled_episodes"`
	Features []Weight `json:"top_features"`
}

// Curves hold means over the ended episodes that have a value at each point.
type Curves struct {
	Risk Series `json:"risk"`
	Hops Series `json:"hops"`
}

// A group is some episodes that are summed up together.
type group struct {
	name     string
	episodes []ledger.Episode
}

// Agents sums up the agents with the latest episodes, by name.
func (s Subject) Agents(ctx context.Context) (Agents, error) {
	agents := s.byName()
	err := s.sumUp(ctx, agents)
	return agents.Agents, err
}

// Run sums up a training run: its agents in the order in which they first appear or, where only one was learned, successive stretches of it.
func (s Subject) Run(ctx context.Context) (Agents, error) {
	run := s.inOrder()
	err := s.sumUp(ctx, run)
	return run.Agents, err
}

// AgentsAndRun gives both views for the price of one, which is mostly the risk of each state.
func (s Subject) AgentsAndRun(ctx context.Context) (agents, run Agents, err error) {
	named, ordered := s.byName(), s.inOrder()
	err = s.sumUp(ctx, named, ordered)
	return named.Agents, ordered.Agents, err
}

// A grouping is a view in the making.
type grouping struct {
	Agents
	groups   []group
	profiles []*profile // of the groups
}

func (s Subject) byName() *grouping {
	groups, leftOut := s.byAgent()
	slices.SortFunc(groups, func(a, b group) int { return cmp.Compare(a.name, b.name) })
	return &grouping{Agents: Agents{LeftOut: leftOut}, groups: groups}
}

func (s Subject) inOrder() *grouping {
	groups, leftOut := s.byAgent()
	learned := slices.DeleteFunc(slices.Clone(groups), func(g group) bool { return !g.episodes[0].Mode.Learns() })
	if len(groups) == 1 {
		learned = groups
	}
	if len(learned) != 1 || len(learned[0].episodes) < 2*leastStretch {
		return &grouping{Agents: Agents{LeftOut: leftOut}, groups: groups}
	}
	all := learned[0].episodes
	parts := make([]group, min(stretches, len(all)/leastStretch))
	for i := range parts {
		first, end := i*len(all)/len(parts), (i+1)*len(all)/len(parts)
		parts[i] = group{fmt.Sprintf("episodes %d to %d", first+1, end), all[first:end]}
	}
	return &grouping{Agents: Agents{Stretches: true}, groups: parts}
}

// byAgent returns the agents with the latest episodes, in the order in which they first appear.
func (s Subject) byAgent() (groups []group, leftOut int) {
	byName := map[string][]ledger.Episode{}
	for _, e := range s.Episodes {
		byName[e.Agent] = append(byName[e.Agent], e)
	}
	latest := func(name string) int64 { return byName[name][len(byName[name])-1].Ordinal }
	names := slices.SortedFunc(maps.Keys(byName), func(a, b string) int { return cmp.Compare(latest(b), latest(a)) })
	for _, name := range names[:min(alert.MaxAgents, len(names))] {
		groups = append(groups, group{name, byName[name]})
	}
	slices.SortFunc(groups, func(a, b group) int { return cmp.Compare(a.episodes[0].Ordinal, b.episodes[0].Ordinal) })
	return groups, len(names) - len(groups)
}

// sumUp fills the views of some groupings, in one pass over the log.
func (s Subject) sumUp(ctx context.Context, groupings ...*grouping) error {
	var axes Agents
	for i := range curvePoints {
		axes.Progress = append(axes.Progress, float32(i)/(curvePoints-1))
	}
	axes.StepsLeft = stepsBetween(0, int64(endHorizons*s.Schema.Settings().Horizon), curvePoints)
	slices.Reverse(axes.StepsLeft)
	if err := s.profile(ctx, groupings, axes); err != nil {
		return err
	}
	for _, g := range groupings {
		g.Progress, g.StepsLeft, g.Agents.Agents = axes.Progress, axes.StepsLeft, s.agentsOf(g.profiles)
	}
	return nil
}

func (s Subject) agentsOf(profiles []*profile) []Agent {
	profiles = slices.DeleteFunc(profiles, func(p *profile) bool { return len(p.outcomes) == 0 })
	var agents []compare.Agent
	for _, p := range profiles {
		agents = append(agents, compare.Agent{Name: p.name, Episodes: p.outcomes})
	}
	summed := []Agent{}
	for i, standing := range compare.Standings(agents) {
		p := profiles[i]
		agent := Agent{
			Standing: standing, Fatal: len(where(p.episodes, isFatal)),
			Learned:      len(where(p.episodes, func(e ledger.Episode) bool { return e.Mode.Learns() })),
			MedianSteps:  median(p.episodes, func(e ledger.Episode) int64 { return e.Steps }),
			MedianReturn: median(p.episodes, func(e ledger.Episode) float64 { return e.Return }),
			Unfamiliar:   p.unfamiliar.orNil(), Along: p.along.curves(), Ending: p.ending.curves(),
			Sampled: len(p.sampled), Features: s.topWeights(p.direction),
		}
		if agent.Unfamiliar != nil {
			mean, interval := evaluate.MeanRisk(p.sums())
			agent.MeanRisk, agent.MeanRiskInterval = &mean, interval
		}
		summed = append(summed, agent)
	}
	return summed
}
