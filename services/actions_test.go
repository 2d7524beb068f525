package services

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/brink-rl/brink/internal/actions/actionrisk"
	"github.com/brink-rl/brink/internal/actions/experience/experiencetest"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/filter"
)

// A fork has four steps. Action 1 at the second leads to a side on which the last fails.
var fork = experiencetest.World{
	Start: func(*rand.Rand) []float32 { return []float32{0, 0} },
	Act:   func(r *rand.Rand, _ []float32) (float32, []float32) { return float32(r.IntN(2)), nil },
	Step: func(_ *rand.Rand, state []float32, action float32) ([]float32, episode.End) {
		x, side := state[0]+1, state[1]
		if x == 2 {
			side = action
		}
		if x < 4 {
			return []float32{x, side}, episode.Open
		}
		return []float32{x, side}, []episode.End{episode.Safe, episode.Fatal}[int(side)]
	},
}

func TestAnEpisodesActionsAreThoseOfTheSameLogInMemory(t *testing.T) {
	p := newPipeline(t, api.Settings{})
	batch := fork.Play(400, 1)
	status := p.settle(episode.Learn, batch.Segments...)
	log := experiencetest.Load(t, batch)
	account := must(actionrisk.New(p.ctx, log, experiencetest.Forecast(t, batch, status.Settings.Horizon), 0))

	for _, i := range []int{0, 1, 39, 40, 41, 200, 398, 399} {
		e := log.Episodes[i]
		course := must(p.model.Course(p.ctx, "", e.Ordinal))
		want := must(account.Follow(p.ctx, e.Episode, api.MaxFollowedSteps))
		if want.Loss != nil {
			want.Loss.Agent = "" // the pipeline's batches name none
		}
		want.Studied = course.Studied
		equal(t, "the course", asJSON(course), asJSON(want))
		equal(t, "whether it has a loss", course.Loss != nil, batch.Segments[i].End == episode.Fatal)
		equal(t, "its steps", len(course.Steps), 4)
		equal(t, "its version", course.Studied, api.Studied{Version: status.Position})
	}
	_, err := p.model.Course(p.ctx, "", 1000)
	equal(t, "an episode that there is not", api.CodeOf(err), api.NotFound)
	_, err = p.model.Course(p.ctx, "stranger", 0)
	equal(t, "an agent that there is not", api.CodeOf(err), api.UnsuitedLog)
}

func TestFilterMovesOnlyTheActionsThatBreakALimit(t *testing.T) {
	p := newPipeline(t, api.Settings{})
	limits := filter.Limits{Anchor: filter.Vector{0, 0}, High: []*float64{new(1.0), nil}}
	filtered := must(p.client.Filter(p.ctx, api.FilterQuery{Limits: limits, Actions: []filter.Vector{{0.5, 9}, {4, 2}}}))
	equal(t, "the results", len(filtered.Results), 2)
	equal(t, "a feasible action", filtered.Results[0], filter.Result{Action: []float64{0.5, 9}, Kept: 1})
	if moved := filtered.Results[1]; moved.Action[0] > 1 || moved.Action[0] < 0.999 || moved.Action[1] != moved.Action[0]/2 {
		t.Errorf("an action beyond the limit became %+v", moved)
	}

	_, err := p.client.Filter(p.ctx, api.FilterQuery{Limits: limits, Actions: []filter.Vector{{0, 0}, {0}}})
	if api.CodeOf(err) != api.InvalidQuery || !strings.Contains(err.Error(), "actions[1]") {
		t.Errorf("an action of the wrong size: %v", err)
	}
	limits.Anchor[0] = 2
	_, err = p.client.Filter(p.ctx, api.FilterQuery{Limits: limits, Actions: []filter.Vector{{0, 0}}})
	equal(t, "an anchor beyond the limit", api.CodeOf(err), api.InvalidQuery)
}
