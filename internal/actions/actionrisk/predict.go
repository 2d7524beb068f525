package actionrisk

import (
	"cmp"
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/brink-rl/brink/internal/actions/dynamics"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/forecast"
)

const (
	// An answer lists the agent's mean action, one to either side along the slope of risk, and the one that was taken.
	continuousActions = 4
	// reach is how far those two lie from the mean, in deviations of the agent's noise. The log shows little beyond it.
	reach = 2
)

// predict judges states by the forecast of where each action leads.
func (a *Account) predict(ctx context.Context, states forecast.States, taken episode.Rows) ([]judgement, error) {
	own, err := a.forecast.Explain(ctx, states, forecast.ExplainOptions{RisksOnly: true})
	if err != nil || len(own) == 0 {
		return nil, err
	}
	if taken.Width != a.model.Actions.Width() {
		taken = episode.Rows{}
	}
	judged, usual := make([]judgement, len(own)), a.model.Usual(ctx, states.Rows)
	for i := range judged {
		judged[i].Risk, judged[i].taken = own[i].Risk, -1
	}
	if a.model.Actions.Discrete() {
		err = a.listChoices(ctx, judged, states, usual, taken)
	} else {
		err = a.listMoves(ctx, judged, states, usual, taken)
	}
	if err != nil {
		return nil, err
	}
	for i := range judged {
		j := &judged[i]
		if !own[i].Familiar {
			*j = judgement{api.ActionAnswer{Verdict: api.ActionsUnfamiliar, Actions: []api.ActionRisk{}, Untried: len(a.model.Actions.Choices)}, -1}
			continue
		}
		j.Lowest = j.Risk
		for _, action := range j.Actions {
			if action.Risk != nil && *action.Risk < *j.Lowest && action.Role != api.TakenAction {
				j.Lowest = action.Risk
			}
		}
		j.Verdict = verdictOf(*j.Risk, *j.Lowest)
	}
	return judged, nil
}

func (a *Account) listChoices(ctx context.Context, judged []judgement, states forecast.States, shares, taken episode.Rows) error {
	actions := &a.model.Actions
	ahead, err := a.model.Ahead(ctx, a.forecast, states, shares.Width, dynamics.EachChoice)
	if err != nil {
		return err
	}
	baselines := dynamics.Weigh(ahead, shares)
	for i := range judged {
		j := &judged[i]
		for k, share := range shares.Row(i) {
			action := api.ActionRisk{Action: actions.Choices[k], Share: new(float64(share))}
			if share >= actions.LeastShare() {
				action.Risk = new(dynamics.Anchor(*j.Risk, ahead[i*shares.Width+k], baselines[i]))
				action.Lowest = action.Risk
			} else {
				j.Untried++
			}
			j.Actions = append(j.Actions, action)
		}
		if taken.Len() > 0 {
			if k, known := actions.Choice(taken.Row(i)); known {
				j.taken = k
			}
		}
	}
	return nil
}

func (a *Account) listMoves(ctx context.Context, judged []judgement, states forecast.States, usual, taken episode.Rows) error {
	actions := &a.model.Actions
	moves, err := a.steepestMoves(ctx, states, usual)
	if err != nil {
		return err
	}
	const mean, down, up, own = 0, 1, 2, 3
	each := own + min(taken.Len(), 1)
	code := func(i, k int, into []float32) {
		if k == own {
			actions.Encode(into, taken.Row(i))
			return
		}
		for j, value := range usual.Row(i) {
			into[j] = min(max(value+[]float32{mean: 0, down: -1, up: 1}[k]*moves.Row(i)[j], -1), 1)
		}
	}
	ahead, err := a.model.Ahead(ctx, a.forecast, states, each, code)
	if err != nil {
		return err
	}
	values := make([]float32, usual.Width)
	for i := range judged {
		j := &judged[i]
		for k := range each {
			code(i, k, values)
			risk := new(dynamics.Anchor(*j.Risk, ahead[i*each+k], ahead[i*each+mean]))
			action := api.ActionRisk{Action: actions.Decode(values), Risk: risk, Lowest: risk}
			switch {
			case k == mean:
				action.Role = api.UsualAction
			case k == own:
				action.Action, action.Role, j.taken = slices.Clone(taken.Row(i)), api.TakenAction, len(j.Actions)
				if !actions.Supports(values, usual.Row(i)) {
					action.Risk, action.Lowest = nil, nil
				}
			case slices.Equal(values, usual.Row(i)):
				continue
			}
			j.Actions = append(j.Actions, action)
		}
		slices.SortStableFunc(j.Actions[:len(j.Actions)-(each-own)], func(a, b api.ActionRisk) int { return cmp.Compare(*a.Risk, *b.Risk) })
	}
	return nil
}

// steepestMoves returns for each state the move of the code, as long as the reach, along which the risk ahead rises most.
func (a *Account) steepestMoves(ctx context.Context, states forecast.States, usual episode.Rows) (episode.Rows, error) {
	noise := a.model.Actions.Noise
	ahead, err := a.model.Ahead(ctx, a.forecast, states, 2*len(noise), func(i, k int, into []float32) {
		copy(into, usual.Row(i))
		into[k/2] = min(max(into[k/2]+float32(2*(k%2)-1)*noise[k/2], -1), 1)
	})
	if err != nil {
		return episode.Rows{}, err
	}
	moves, slope := episode.Rows{Width: len(noise)}, make([]float64, len(noise))
	for sides := range slices.Chunk(ahead, 2*len(noise)) {
		for j := range slope {
			slope[j] = sides[2*j+1] - sides[2*j]
		}
		length := math.Max(floats.Norm(slope, 2), math.SmallestNonzeroFloat64)
		for j, rise := range slope {
			moves.Values = append(moves.Values, reach*noise[j]*float32(rise/length))
		}
	}
	return moves, nil
}
