package risk

import (
	"context"

	"github.com/brink-rl/brink/internal/actions/actionrisk"
	"github.com/brink-rl/brink/internal/actions/experience"
	"github.com/brink-rl/brink/internal/actions/prototype"
	"github.com/brink-rl/brink/internal/actions/repair"
	"github.com/brink-rl/brink/internal/pipeline/replica"
	"github.com/brink-rl/brink/internal/pipeline/study"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/forecast"
	"github.com/brink-rl/brink/pkg/guard"
)

// studyActions answers a question that needs the log's steps in memory.
func studyActions(ctx context.Context, q study.Question, loaded *replica.Version, source episode.Source) (answer any, encodedAccount []byte, err error) {
	schema := loaded.Model.Schema()
	log, err := experience.Load(ctx, schema, source, experience.Options{Agent: q.Agent, Mean: q.Mean, IgnoreFailures: q.Kind == study.Rules})
	if err != nil {
		return nil, nil, err
	}
	makeGuard := func() (*guard.Guard, error) {
		f, err := forecastFor(log, loaded)
		if err != nil {
			return nil, err
		}
		return guard.Fit(ctx, f, source, guard.Options{Agent: q.Agent, Mean: q.Mean})
	}
	switch q.Kind {
	case study.Rules:
		answer, err = prototype.Find(ctx, log, q.Rules)
	case study.Repair:
		answer, err = repair.Run(ctx, log, q.Repair, makeGuard)
	case study.Guard:
		answer, err = guardAnswer(makeGuard)
	case study.Actions:
		return accountFor(ctx, log, loaded)
	default:
		err = api.Errorf(api.Unavailable, "this release of risk has no study %q: ask again once it is upgraded", q.Kind)
	}
	return answer, nil, err
}

// forecastFor returns the model's forecast, or why the log or the model has none.
func forecastFor(log *experience.Log, loaded *replica.Version) (*forecast.Forecast, error) {
	switch published, noFailure := loaded.Published, log.CheckFailures(); {
	case noFailure != nil:
		return nil, noFailure
	case published == nil:
		return nil, api.Errorf(api.Unavailable, "the model's first forecast is still being fitted: ask again")
	case published.Predictor == nil:
		return nil, experience.Unsuitedf("the model has no forecast: %s", published.Note)
	default:
		return published.Predictor, nil
	}
}

func guardAnswer(makeGuard repair.MakeGuard) (*api.GuardAnswer, error) {
	g, err := makeGuard()
	if err != nil {
		return nil, err
	}
	file, err := g.MarshalBinary()
	return &api.GuardAnswer{Guard: g.Info(), File: file}, err
}

func accountFor(ctx context.Context, log *experience.Log, loaded *replica.Version) (summary *api.ActionSummary, encoded []byte, err error) {
	f, err := forecastFor(log, loaded)
	if err != nil {
		return nil, nil, err
	}
	account, err := actionrisk.New(ctx, log, f, f.Schema().Settings().Seed)
	if err != nil {
		return nil, nil, err
	}
	if summary, err = account.Summary(ctx, log, log); err != nil {
		return nil, nil, err
	}
	encoded, err = account.MarshalBinary()
	return summary, encoded, err
}
