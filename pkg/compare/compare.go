// Package compare says whether one agent is safer than another. It rests on
// what happened to their episodes, and needs no forecast.
//
// An episode counts up to its first failure. One that ended safely never fails,
// and one that was truncated or is still running is censored at its last step.
// docs/compare.md has the method.
package compare

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/dataset"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/spec"
)

// An Episode is the outcome of one.
type Episode struct {
	api.Origin // with the step of its failure
	// Steps counts those up to its first failure, or else all of them.
	Steps int64
	// End is Fatal where it has a failure of any kind.
	End   episode.End
	Cause string
	State []float32 // at the failure, with the derived features
	// Return is nil unless the episode has ended, and has rewards.
	Return *float64

	rewards  float64
	rewarded bool
}

func (e *Episode) failed() bool { return e.End == episode.Fatal }

// A Collector finds the outcomes of the episodes that package dataset reads.
type Collector struct {
	schema   *spec.Schema
	episodes map[int64]*Episode
}

// NewCollector returns one that has no episodes.
func NewCollector(schema *spec.Schema) *Collector { return &Collector{schema, map[int64]*Episode{}} }

// Add takes an episode, or its next part.
func (c *Collector) Add(part *dataset.Episode) {
	e := c.episodes[part.Ordinal]
	if e == nil {
		e = &Episode{Origin: api.Origin{Producer: part.Producer, Agent: part.Agent, Episode: part.Episode, Ordinal: part.Ordinal}}
		c.episodes[part.Ordinal] = e
	}
	for _, reward := range part.Rewards {
		e.rewards, e.rewarded = e.rewards+float64(reward), true
	}
	if e.rewarded && part.End != episode.Open {
		e.Return = &e.rewards
	}
	switch {
	case e.failed():
	case part.Failed():
		first := part.Failures[0]
		e.Steps, e.Step = e.Steps+int64(first.At), part.FirstStep+int64(first.At)
		e.End, e.Cause = episode.Fatal, cmp.Or(first.Cause, spec.UnnamedCause)
		e.State = slices.Clone(c.schema.Extend(part.States.Slice(first.At, first.At+1)).Values)
	default:
		e.Steps, e.End = e.Steps+int64(part.Steps()), part.End
	}
}

// Episodes returns the outcomes so far, by ordinal.
func (c *Collector) Episodes() []*Episode {
	return slices.SortedFunc(maps.Values(c.episodes), func(a, b *Episode) int { return cmp.Compare(a.Ordinal, b.Ordinal) })
}

// Read returns the outcomes of a log's episodes. A batch that fails the schema's check is an error.
func Read(ctx context.Context, schema *spec.Schema, log episode.Source) ([]*Episode, error) {
	const partValues = 4_000_000
	c := NewCollector(schema)
	err := dataset.Read(ctx, schema, log, dataset.Options{Strict: true, MaxSteps: partValues / len(schema.Features())}, func(e *dataset.Episode) error {
		c.Add(e)
		return nil
	})
	return c.Episodes(), err
}

// An Agent is a name for some episodes, of which there must be at least one.
type Agent struct {
	Name     string
	Episodes []*Episode
}

// ByAgent divides episodes by their agent, in the order in which the agents first appear.
func ByAgent(episodes []*Episode) (agents []Agent) {
	places := map[string]int{}
	for _, e := range episodes {
		if _, known := places[e.Agent]; !known {
			places[e.Agent], agents = len(agents), append(agents, Agent{Name: e.Agent})
		}
		own := &agents[places[e.Agent]]
		own.Episodes = append(own.Episodes, e)
	}
	return agents
}

// Two compares a candidate with a baseline. Features names the values of a failure's state.
// The order of the episodes changes nothing but the examples.
func Two(baseline, candidate Agent, features []string) api.Compared {
	old, next := newLifeTable(baseline), newLifeTable(candidate)
	test, within := newTest(old, next), min(old.followed, next.followed, max(old.longest, next.longest))
	c := api.Compared{
		Verdict: test.verdict(), HazardRatio: test.ratio(), Baseline: old.outcomes(within), Candidate: next.outcomes(within),
		Regressions: regressions(baseline.Episodes, candidate.Episodes, features),
	}
	if c.Verdict == api.Undecided {
		c.Needed = test.needed(c.Baseline, c.Candidate)
	}
	c.Difference = api.Difference{
		FailureRate: *difference(&c.Candidate.FailureRate, &c.Baseline.FailureRate),
		PerThousand: difference(c.Candidate.PerThousand, c.Baseline.PerThousand),
		Return:      difference(c.Candidate.Return, c.Baseline.Return),
	}
	return c
}

// A Standing is an agent's outcomes among those of others.
type Standing struct {
	api.Outcomes
	// Rank is 1 for the agent whose episodes go longest without a failure.
	Rank int `json:"rank"`
	// Verdict compares it with that one, for which it is empty.
	Verdict api.Safety `json:"verdict,omitempty"`
}

// Standings returns one for each agent, in their order. A failure rate is over as many steps as the agent was followed for.
func Standings(agents []Agent) []Standing {
	tables, standings, order := make([]*lifeTable, len(agents)), make([]Standing, len(agents)), make([]int, len(agents))
	var longest int64
	for i, agent := range agents {
		tables[i], order[i] = newLifeTable(agent), i
		longest = max(longest, tables[i].longest)
	}
	lasted := make([]float64, len(agents))
	for i, t := range tables {
		standings[i].Outcomes, lasted[i] = t.outcomes(min(t.followed, longest)), t.meanLife(longest+1)
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(lasted[b], lasted[a]) })
	for rank, i := range order {
		standings[i].Rank = rank + 1
		if rank > 0 {
			standings[i].Verdict = newTest(tables[order[0]], tables[i]).verdict()
		}
	}
	return standings
}
