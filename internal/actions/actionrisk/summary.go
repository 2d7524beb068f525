package actionrisk

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"sort"

	"github.com/brink-rl/brink/internal/actions/experience"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/forecast"
)

// How many places and losses a Summary lists.
const (
	ListedPlaces = 20
	ListedLosses = 1000
)

// notable is the least difference in risk that counts. Smaller ones are mostly noise, and at a busy node would add up to more than the large ones.
const notable = 0.05

// A place is a state that a summary may list.
type place struct {
	api.ActionPlace
	steps   float64 // that it stands for
	added   float64 // the risk that the agent adds there, by not taking the safest known action
	episode int     // places of one episode are much alike, so one is listed
}

// Summary describes the log that the account has learned, and the losses of any log with its features.
func (a *Account) Summary(ctx context.Context, learned, traced *experience.Log) (*api.ActionSummary, error) {
	s := &api.ActionSummary{
		Features: a.Features, Actions: a.Space, Log: a.Extent, Notes: a.Extent.Notes(), Horizon: a.Horizon,
		Verdicts: map[api.ActionVerdict]api.ActionShare{}, Causes: map[api.LossCause]int{}, Losses: []api.Loss{},
	}
	places, err := a.places(ctx, learned, s)
	if err != nil {
		return nil, err
	}
	steps := map[api.ActionVerdict]float64{}
	for _, p := range places {
		steps[p.Verdict] += p.steps
		share := api.ActionShare{Nodes: s.Verdicts[p.Verdict].Nodes, Steps: int(math.Round(steps[p.Verdict]))}
		if p.Node != nil {
			share.Nodes++
		}
		s.Verdicts[p.Verdict] = share
	}
	s.Choices = foremost(places, func(p *place) float64 { return p.added })
	s.DeadEnds = foremost(places, func(p *place) float64 {
		if p.Verdict != api.ActionsDeadEnd {
			return 0
		}
		return p.steps
	})
	for _, e := range traced.Episodes {
		loss, err := a.loss(ctx, e.Episode)
		if err != nil {
			return nil, err
		}
		if loss != nil {
			s.Causes[loss.Cause]++
			s.Losses = append(s.Losses, *loss)
		}
	}
	s.Losses = slices.Clone(s.Losses[max(0, len(s.Losses)-ListedLosses):])
	return s, ctx.Err()
}

// places returns a table's nodes or else a sample of the steps, and says in the summary which.
func (a *Account) places(ctx context.Context, log *experience.Log, s *api.ActionSummary) ([]place, error) {
	if a.table != nil {
		s.MinCount, s.Nodes = MinCount, len(a.table.nodes)
		return a.table.places(), nil
	}
	const mostSteps, mostPredictions = 10_000, 150_000
	all := log.StepRows()
	var rows []int
	for _, i := range experience.Sample(len(all), min(mostSteps, mostPredictions/(2*a.model.Actions.CodeSize())), 0) {
		rows = append(rows, all[i])
	}
	slices.Sort(rows)
	s.Forecast = a.forecast.Info().ID
	if len(rows) < len(all) {
		s.Notes = append(s.Notes, fmt.Sprintf("The shares and the listed states come from a random %d of the steps, so a share is good to about %.1f points.", len(rows), 98/math.Sqrt(float64(len(rows)))))
	}
	episodeOf := func(i int) int {
		return sort.Search(len(log.Episodes), func(e int) bool { return log.Episodes[e].Last > rows[i] })
	}
	states := forecast.States{Rows: episode.Rows{Width: log.States.Width, Values: experience.Gather(log.States, rows)}, Past: func(i int) episode.Rows {
		e := log.Episodes[episodeOf(i)]
		return e.Before(rows[i]-e.First, a.forecast.Info().History)
	}}
	judged, err := a.judge(ctx, states, episode.Rows{})
	places := make([]place, len(judged))
	for i, j := range judged {
		places[i] = place{api.ActionPlace{State: states.Row(i), ActionAnswer: j.ActionAnswer}, float64(len(all)) / float64(len(rows)), 0, episodeOf(i)}
		if j.Risk != nil && *j.Risk >= *j.Lowest+notable {
			places[i].added = *j.Risk - *j.Lowest
		}
	}
	return places, err
}

// foremost lists the places with the highest positive scores.
func foremost(places []place, score func(*place) float64) []api.ActionPlace {
	var scored []*place
	for i := range places {
		if score(&places[i]) > 0 {
			scored = append(scored, &places[i])
		}
	}
	slices.SortStableFunc(scored, func(a, b *place) int { return cmp.Compare(score(b), score(a)) })
	listed, episodes := []api.ActionPlace{}, map[int]bool{}
	for _, p := range scored {
		if len(listed) < ListedPlaces && (p.Node != nil || !episodes[p.episode]) {
			listed, episodes[p.episode] = append(listed, p.ActionPlace), true
		}
	}
	return listed
}
