package actionrisk

import (
	"cmp"
	"slices"

	"github.com/brink-rl/brink/internal/actions/experience"
	"github.com/brink-rl/brink/pkg/api"
)

// How many places and losses a Summary lists.
const (
	ListedPlaces = 20
	ListedLosses = 1000
)

// Summary describes the table, and the losses of a log with its features.
func (t *Table) Summary(log *experience.Log) *api.ActionSummary {
	s := &api.ActionSummary{
		Features: t.features, Actions: t.bins.space, Log: t.extent, Notes: t.extent.Notes(), Horizon: t.horizon,
		MinCount: MinCount, Nodes: len(t.nodes), Verdicts: map[api.ActionVerdict]api.ActionShare{}, Causes: map[api.LossCause]int{},
	}
	if !t.cover.exact {
		s.Notes = append(s.Notes, "A node lumps nearby states together, so an action may look dangerous only because the agent takes it in the worse of them.")
	}
	for _, n := range t.nodes {
		share := s.Verdicts[n.verdict()]
		s.Verdicts[n.verdict()] = api.ActionShare{Nodes: share.Nodes + 1, Steps: share.Steps + n.visits}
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
		if n.verdict() != api.ActionsDeadEnd {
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
func (t *Table) foremost(score func(*node) float64) []api.ActionPlace {
	var ids []int32
	scores := make([]float64, len(t.nodes))
	for i := range t.nodes {
		scores[i] = score(&t.nodes[i])
		if scores[i] > 0 {
			ids = append(ids, int32(i))
		}
	}
	slices.SortStableFunc(ids, func(a, b int32) int { return cmp.Compare(scores[b], scores[a]) })
	places := []api.ActionPlace{}
	for _, id := range ids[:min(len(ids), ListedPlaces)] {
		places = append(places, t.place(id))
	}
	return places
}
