package explain

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/brink-rl/brink/internal/actions/actionrisk"
	"github.com/brink-rl/brink/internal/actions/experience"
	"github.com/brink-rl/brink/internal/actions/prototype"
	"github.com/brink-rl/brink/internal/actions/repair"
	"github.com/brink-rl/brink/internal/engine"
	"github.com/brink-rl/brink/internal/engine/ledger"
	"github.com/brink-rl/brink/internal/platform/httpapi"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/spec"
)

// actions answers the questions about what an agent did.
type actions struct {
	studies
	courses *semaphore.Weighted // bounds the single episodes that are read at once
}

func newActions(s *Service, patience time.Duration) *actions {
	return &actions{studies{service: s, patience: patience}, semaphore.NewWeighted(viewsAtOnce)}
}

func (s *Service) registerActions(a *httpapi.API) { newActions(s, firstPatience).register(a) }

func (a *actions) register(routes *httpapi.API) {
	const slow = " While the log is being read the answer is 202: ask again."
	httpapi.Register(routes, httpapi.Route{
		Pattern: "GET /v1/models/{model}/actions",
		ID:      "summariseActions", Summary: "List the riskiest choices, the dead ends, and where episodes were lost." + slow,
	}, suited(a.summary))
	httpapi.Register(routes, httpapi.Route{
		Pattern: "POST /v1/models/{model}/actions", MaxBytes: api.MaxQueryBytes,
		ID: "actionRisks", Summary: "Give the risk of each action in up to 1,000 states." + slow,
	}, suited(a.risks))
	httpapi.Register(routes, httpapi.Route{
		Pattern: "GET /v1/models/{model}/actions/episodes/{ordinal}",
		ID:      "followEpisode", Summary: "Give the risk of each action along an episode, and the step where it was lost." + slow,
	}, suited(a.course))
	httpapi.Register(routes, httpapi.Route{
		Pattern: "GET /v1/models/{model}/rules",
		ID:      "rules", Summary: "Sum the logged agent up as prototype rules." + slow,
	}, suited(a.rules))
	httpapi.Register(routes, httpapi.Route{
		Pattern: "GET /v1/models/{model}/repair",
		ID:      "repair", Summary: "Find an overlay that makes the logged agent fail less, or refuse to." + slow,
	}, suited(a.repair))
}

// StudyInput is what every question about actions has.
type StudyInput struct {
	ModelPath
	Dashboard bool `query:"dashboard" hidden:"true"`
}

func (in StudyInput) fromDashboard() bool { return in.Dashboard }

// AgentInput is the input of a question that may be about one agent.
type AgentInput struct {
	StudyInput
	Agent string `query:"agent" doc:"Use this agent's episodes alone, even those that were only monitored."`
}

// suited gives a handler's experience.Unsuited its code. To the dashboard it is something to show, and no error.
func suited[I interface{ fromDashboard() bool }, O any](handler func(context.Context, *I) (O, error)) func(context.Context, *I) (O, error) {
	return func(ctx context.Context, in *I) (O, error) {
		answer, err := handler(ctx, in)
		unsuited, ok := errors.AsType[experience.Unsuited](err)
		if !ok {
			return answer, err
		}
		if (*in).fromDashboard() {
			return answer, httpapi.Instead{Status: http.StatusOK, Body: map[string]any{"unsuited": unsuited}}
		}
		return answer, api.Errorf(api.UnsuitedLog, "%v", unsuited)
	}
}

type summarisedTable struct {
	*actionrisk.Table
	summary *api.ActionSummary
}

func (a *actions) table(ctx context.Context, name, agent string) (summarisedTable, api.Studied, error) {
	answer, version, err := a.get(ctx, name, topic{"actions " + agent, experience.Options{Agent: agent},
		func(ctx context.Context, log *experience.Log, schema *spec.Schema) (any, error) {
			table, err := actionrisk.New(ctx, log, schema.Settings().Horizon)
			if err != nil {
				return nil, err
			}
			return summarisedTable{table, table.Summary(log)}, nil
		}})
	table, _ := answer.(summarisedTable)
	return table, version, err
}

func (a *actions) summary(ctx context.Context, in *AgentInput) (*api.ActionSummary, error) {
	table, version, err := a.table(ctx, in.Model, in.Agent)
	if err != nil {
		return nil, err
	}
	summary := *table.summary
	summary.Studied = version
	return &summary, nil
}

type risksInput struct {
	StudyInput
	Body api.ActionQuery
}

func (a *actions) risks(ctx context.Context, in *risksInput) (*api.ActionAnswers, error) {
	query := in.Body
	if count := query.States.Len(); count > api.MaxActionStates {
		return nil, api.Errorf(api.TooLarge, "the query has %d states; the limit is %d: ask in several parts", count, api.MaxActionStates)
	}
	table, version, err := a.table(ctx, in.Model, query.Agent)
	if err != nil {
		return nil, err
	}
	const actionBytes = 48
	if err := httpapi.Reserve(ctx, int64(query.States.Len()*table.Bins()*actionBytes)); err != nil {
		return nil, err
	}
	answers, err := table.Answers(query.States)
	if err != nil {
		return nil, api.Errorf(api.InvalidQuery, "%v", err)
	}
	return &api.ActionAnswers{Answers: answers, Horizon: table.summary.Horizon, Studied: version}, nil
}

type courseInput struct {
	AgentInput
	Ordinal string `path:"ordinal"`
}

func (a *actions) course(ctx context.Context, in *courseInput) (*api.EpisodeActions, error) {
	table, version, err := a.table(ctx, in.Model, in.Agent)
	if err != nil {
		return nil, err
	}
	if err := a.courses.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer a.courses.Release(1)
	subject, _, err := a.service.subject(ctx, in.Model)
	if err != nil {
		return nil, err
	}
	ordinal, unreadable := strconv.ParseInt(in.Ordinal, 10, 64)
	e, found := subject.Episode(ordinal)
	if unreadable != nil || !found {
		return nil, api.Errorf(api.NotFound, "the model has no record of episode number %.20q", in.Ordinal)
	}
	if !slices.Equal(subject.Schema.Settings().Features, table.summary.Features) {
		return nil, api.Errorf(api.Unavailable, "the model has just been replaced: ask again")
	}
	all, err := subject.Follow(ctx, table.Table, []ledger.Episode{e}, api.MaxCourseSteps)
	if err != nil {
		return nil, err
	}
	followed, found := all[ordinal]
	if !found {
		return nil, experience.Unsuited("the episode has no steps yet")
	}
	followed.Studied = version
	return &followed, nil
}

type rulesInput struct {
	AgentInput
	Seed  uint64 `query:"seed" doc:"Decides which episodes are held out."`
	Count uint   `query:"count" maximum:"100" doc:"How many rules: 10 by default."`
}

func (a *actions) rules(ctx context.Context, in *rulesInput) (*api.Rules, error) {
	options, err := api.RuleOptions{Count: int(in.Count), Seed: in.Seed}.WithDefaults()
	if err != nil {
		return nil, api.Errorf(api.InvalidQuery, "%v", err)
	}
	load := experience.Options{Agent: in.Agent}
	answer, version, err := a.get(ctx, in.Model, topic{fmt.Sprintf("rules %q %v", load.Agent, options), load,
		func(ctx context.Context, log *experience.Log, _ *spec.Schema) (any, error) {
			return prototype.Find(ctx, log, options)
		}})
	if err != nil {
		return nil, err
	}
	rules := *answer.(*api.Rules)
	rules.Studied = version
	rules.Rules = slices.Clone(rules.Rules)
	err = a.service.read(ctx, in.Model, func(v View) error { return prototype.Explain(ctx, &rules, v.Model) })
	if errors.Is(err, engine.ErrEmpty) {
		return nil, api.Errorf(api.EmptyModel, "the model has learned no transitions yet, so it cannot give the rules' risks")
	}
	return &rules, err
}

type repairInput struct {
	AgentInput
	Seed     uint64  `query:"seed" doc:"Decides which episodes are held out."`
	KL       float64 `query:"kl" doc:"The budget of mean KL for a step: 0.02 by default."`
	Entropy  float64 `query:"entropy" doc:"The share of the agent's entropy to keep: 0.75 by default."`
	MinCount uint    `query:"min_count" maximum:"2147483647" doc:"How often an action must have been taken at a node: 10 by default."`
	Mean     string  `query:"mean" doc:"The columns that hold the mean of a continuous action, with commas between."`
	Force    bool    `query:"force" doc:"Include the overlay though its gain cannot be told from noise."`
}

func (a *actions) repair(ctx context.Context, in *repairInput) (*api.Repair, error) {
	options, err := api.RepairOptions{KL: in.KL, Entropy: in.Entropy, MinCount: int(in.MinCount), Seed: in.Seed, Force: in.Force}.WithDefaults()
	if err != nil {
		return nil, api.Errorf(api.InvalidQuery, "%v", err)
	}
	load := experience.Options{Agent: in.Agent, Mean: strings.FieldsFunc(in.Mean, func(r rune) bool { return r == ',' })}
	if len(load.Mean) > episode.MaxColumns {
		return nil, api.Errorf(api.InvalidQuery, "mean names more than the %d columns that a step can have", episode.MaxColumns)
	}
	answer, version, err := a.get(ctx, in.Model, topic{fmt.Sprintf("repair %q %q %v", load.Agent, load.Mean, options), load,
		func(ctx context.Context, log *experience.Log, _ *spec.Schema) (any, error) {
			return repair.Run(ctx, log, options)
		}})
	if err != nil {
		return nil, err
	}
	report := *answer.(*api.Repair)
	report.Studied = version
	return &report, nil
}
