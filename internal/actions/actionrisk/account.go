// Package actionrisk says which action is dangerous in a state, how low the risk
// could be with the best known action, and where a fatal episode was lost.
//
// In a discrete model it counts what followed each action in each state, and solves
// the decision process that those counts make. In any other, the risk of an action
// is the forecast of the state that it leads to.
package actionrisk

import (
	"context"

	"github.com/brink-rl/brink/internal/actions/dynamics"
	"github.com/brink-rl/brink/internal/actions/experience"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/dataset"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/forecast"
)

// A Forecaster is what an account needs of a forecast.
type Forecaster interface {
	dynamics.Forecaster
	Info() api.Forecast
	Explain(context.Context, forecast.States, forecast.ExplainOptions) ([]api.Explanation, error)
}

// An Account answers for the actions of one log. It never changes, so goroutines may share it.
type Account struct {
	about
	// It has a table, or else a model and a forecast.
	table    *table
	model    *dynamics.Model
	forecast Forecaster
}

type about struct {
	Features []string
	Space    api.ActionSpace
	Horizon  int
	Extent   api.Extent
}

// New learns a log's actions. The forecast is that of its model. It returns an experience.Unsuited for a log that cannot tell.
func New(ctx context.Context, log *experience.Log, f Forecaster, seed uint64) (*Account, error) {
	if err := log.CheckFailures(); err != nil {
		return nil, err
	}
	a := &Account{about: about{log.Features, log.Space.ActionSpace, f.Info().Horizon, log.Extent}, forecast: f}
	var err error
	if f.Info().Kind == api.Chain {
		a.table, err = newTable(ctx, log, a.Horizon)
	} else {
		a.model, err = dynamics.Fit(ctx, log, seed)
	}
	return a, err
}

// With returns the account with a later forecast of the same model, so that its risks stay the model's.
func (a *Account) With(f Forecaster) *Account {
	changed := *a
	changed.forecast = f
	return &changed
}

// Listed returns the number of actions that an answer may list.
func (a *Account) Listed() int {
	if a.table != nil {
		return a.table.bins.len()
	}
	return max(len(a.model.Actions.Choices), continuousActions)
}

// Answers returns an answer for each state, as it is logged.
func (a *Account) Answers(ctx context.Context, states episode.Rows) ([]api.ActionAnswer, error) {
	if err := episode.CheckStates(states, a.Features); err != nil {
		return nil, err
	}
	judged, err := a.judge(ctx, forecast.States{Rows: states}, episode.Rows{})
	answers := make([]api.ActionAnswer, len(judged))
	for i := range judged {
		answers[i] = judged[i].ActionAnswer
	}
	return answers, err
}

// A judgement is the answer for a state, with the place among its actions of the one that was taken, or -1.
type judgement struct {
	api.ActionAnswer
	taken int
}

// judge answers for each state. There is a taken action for each, or for none.
func (a *Account) judge(ctx context.Context, states forecast.States, taken episode.Rows) ([]judgement, error) {
	if a.table != nil {
		return a.table.judge(states.Rows, taken), nil
	}
	return a.predict(ctx, states, taken)
}

// judgeSteps is judge for an episode's steps from first up to end.
func (a *Account) judgeSteps(ctx context.Context, e *dataset.Episode, first, end int) ([]judgement, error) {
	states := forecast.States{Rows: e.States.Slice(first, end), Past: func(i int) episode.Rows { return e.Before(first+i, a.forecast.Info().History) }}
	var taken episode.Rows
	if e.Actions.Len() >= end {
		taken = e.Actions.Slice(first, end)
	}
	return a.judge(ctx, states, taken)
}

// Follow answers for an episode's last steps before its first failure, or before its end if it has none.
func (a *Account) Follow(ctx context.Context, e *dataset.Episode, steps int) (c api.EpisodeActions, err error) {
	last := e.Steps()
	if c.Loss, err = a.loss(ctx, e); err != nil {
		return c, err
	} else if c.Loss != nil {
		last = int(c.Loss.FailedAt - e.FirstStep)
	}
	first, listed := max(0, last-steps), map[int32]int{}
	c.FirstStep = e.FirstStep + int64(first)
	judged, err := a.judgeSteps(ctx, e, first, last)
	for _, j := range judged {
		at, isListed := len(c.Answers), false
		if j.Node != nil {
			if _, isListed = listed[*j.Node]; !isListed {
				listed[*j.Node] = at
			}
			at = listed[*j.Node]
		}
		if !isListed {
			c.Answers = append(c.Answers, j.ActionAnswer)
		}
		c.Steps = append(c.Steps, at)
	}
	return c, err
}

func verdictOf(risk, lowest float64) api.ActionVerdict {
	switch {
	case lowest >= 0.9:
		return api.ActionsDeadEnd
	case risk < 0.05:
		return api.ActionsLow
	case lowest <= risk/2:
		return api.ActionsAvoidable
	}
	return api.ActionsHard
}
