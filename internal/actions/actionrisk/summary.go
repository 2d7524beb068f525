package actionrisk

import (
	"cmp"
	"slices"

	"github.com/brink-rl/brink/internal/actions/experience"
)

// How many places and losses a Summary lists.
const (
	ListedPlaces = 20
	ListedLosses = 1000
)

// A Summary says where in a log the choice of action matters.
type Summary struct {
	Features []string          `json:"features"`
	Actions  experience.Space  `json:"actions"`
	Log      experience.Extent `json:"log"`
	Notes    []string          `json:"notes"`
	Horizon  int               `json:"horizon"`
	MinCount int               `json:"min_count"`
	Nodes    int               `json:"nodes"`
	// Verdicts counts the nodes and the logged steps with each verdict.
	Verdicts map[Verdict]Share `json:"verdicts"`

	// Choices lists the nodes where the agent adds most risk by not taking the safest known action.
	Choices []Place `json:"choices"`
	// DeadEnds lists the most visited.
	DeadEnds []Place `json:"dead_ends"`

	// Causes counts the episodes that failed, and Losses lists the latest of them.
	Causes map[Cause]int `json:"causes"`
	Losses []Loss        `json:"losses"`
}

// A Share is a part of the table.
type Share struct {
	Nodes int `json:"nodes"`
	Steps int `json:"steps"`
}

// Summary describes the table, and the losses of a log with its features.
func (t *Table) Summary(log *experience.Log) *Summary {
	s := &Summary{
		Features: t.features, Actions: t.bins.space, Log: t.extent, Notes: t.extent.Notes(), Horizon: t.horizon,
		MinCount: MinCount, Nodes: len(t.nodes), Verdicts: map[Verdict]Share{}, Causes: map[Cause]int{},
	}
	if !t.cover.exact {
		s.Notes = append(s.Notes, "A node lumps nearby states together, so an action may look dangerous only because the agent takes it in the worse of them.")
	}
	for _, n := range t.nodes {
		share := s.Verdicts[n.verdict()]
		s.Verdicts[n.verdict()] = Share{share.Nodes + 1, share.Steps + n.visits}
	}
	s.Choices = t.foremost(func(n *node) float64 {
		safest, added := 1.0, 0.0
		known := slices.DeleteFunc(slices.Clone(n.actions), func(a action) bool { return !a.known() })
		for _, a := range known {
			safest = min(safest, a.risk)
		}
		// Smaller differences are mostly noise, and at a busy node would add up to more than the large ones.
		const notable = 0.05
		for _, a := range known {
			if a.risk >= safest+notable {
				added += float64(a.count) * (a.risk - safest)
			}
		}
		return added
	})
	s.DeadEnds = t.foremost(func(n *node) float64 {
		if n.verdict() != DeadEnd {
			return 0
		}
		return float64(n.visits)
	})
	s.Losses = t.Losses(log)
	for _, loss := range s.Losses {
		s.Causes[loss.Cause]++
	}
	s.Losses = slices.Clone(s.Losses[max(0, len(s.Losses)-ListedLosses):])
	return s
}

// foremost lists the nodes with the highest positive scores.
func (t *Table) foremost(score func(*node) float64) []Place {
	var ids []int32
	scores := make([]float64, len(t.nodes))
	for i := range t.nodes {
		if scores[i] = score(&t.nodes[i]); scores[i] > 0 {
			ids = append(ids, int32(i))
		}
	}
	slices.SortStableFunc(ids, func(a, b int32) int { return cmp.Compare(scores[b], scores[a]) })
	places := []Place{}
	for _, id := range ids[:min(len(ids), ListedPlaces)] {
		places = append(places, t.place(id))
	}
	return places
}
