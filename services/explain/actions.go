package explain

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/semaphore"

	"github.com/brink-rl/brink/internal/actions/actionrisk"
	"github.com/brink-rl/brink/internal/actions/experience"
	"github.com/brink-rl/brink/internal/actions/prototype"
	"github.com/brink-rl/brink/internal/engine"
	"github.com/brink-rl/brink/internal/engine/ledger"
	"github.com/brink-rl/brink/internal/pipeline/study"
	"github.com/brink-rl/brink/internal/platform/httpapi"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/episode"
)

// actions answers the questions about what an agent did, from the results of studies.
type actions struct {
	service      *Service
	episodeSlots *semaphore.Weighted // bounds the single episodes that are read at once
}

func (s *Service) registerActions(routes *httpapi.API) {
	a := &actions{s, semaphore.NewWeighted(viewsAtOnce)}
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
	}, suited(a.followEpisode))
	httpapi.Register(routes, httpapi.Route{
		Pattern: "GET /v1/models/{model}/rules",
		ID:      "rules", Summary: "Sum the logged agent up as prototype rules." + slow,
	}, suited(a.rules))
	httpapi.Register(routes, httpapi.Route{
		Pattern: "GET /v1/models/{model}/repair",
		ID:      "repair", Summary: "Find an overlay that makes the logged agent fail less, or refuse to." + slow,
	}, suited(a.repair))
	httpapi.Register(routes, httpapi.Route{
		Pattern: "GET /v1/models/{model}/guard",
		ID:      "guard", Summary: "Make an untried guard, which steers a policy's actions away from failure." + slow,
	}, suited(a.guard))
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

// suited turns an api.UnsuitedLog into an answer for the dashboard, to which it is something to show, and no error.
func suited[I interface{ fromDashboard() bool }, O any](handler func(context.Context, *I) (O, error)) func(context.Context, *I) (O, error) {
	return func(ctx context.Context, in *I) (O, error) {
		answer, err := handler(ctx, in)
		if api.CodeOf(err) == api.UnsuitedLog && (*in).fromDashboard() {
			err = httpapi.Instead{Status: http.StatusOK, Body: map[string]any{"unsuited": err.Error()}}
		}
		return answer, err
	}
}

// An actionStudy is the result of an Actions study.
type actionStudy struct {
	account *actionrisk.Account
	summary api.ActionSummary
}

func decodeActions(stored *study.Result) (actionStudy, error) {
	s := actionStudy{account: &actionrisk.Account{}}
	err := errors.Join(s.account.UnmarshalBinary(stored.Account), json.Unmarshal(stored.Answer, &s.summary))
	return s, err
}

// studied returns the study with the forecast that the model answers with now, so that a state has one risk.
func (a *actions) studied(ctx context.Context, name, agent string) (actionStudy, error) {
	found, version, err := a.service.studies.get(ctx, name, study.Question{Kind: study.Actions, Agent: agent})
	if err != nil {
		return actionStudy{}, err
	}
	s, err := found.actions()
	if err != nil {
		return s, err
	}
	s.summary.Studied = version
	err = a.service.glance(ctx, name, func(v View) error {
		if v.Model.Forecast == nil || !slices.Equal(v.Model.Settings().Features, s.summary.Features) {
			return api.Errorf(api.Unavailable, "the model has just been replaced, or its forecast is not here yet: ask again")
		}
		s.account = s.account.With(v.Model.Forecast)
		return nil
	})
	return s, err
}

// decodeAnswer fills in an answer, and the Studied within it, from the result of a study.
func (a *actions) decodeAnswer(ctx context.Context, name string, q study.Question, answer any, studied *api.Studied) error {
	found, version, err := a.service.studies.get(ctx, name, q)
	if err != nil {
		return err
	}
	err = json.Unmarshal(found.Answer, answer)
	*studied = version
	return err
}

func (a *actions) summary(ctx context.Context, in *AgentInput) (*api.ActionSummary, error) {
	s, err := a.studied(ctx, in.Model, in.Agent)
	return &s.summary, err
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
	s, err := a.studied(ctx, in.Model, query.Agent)
	if err != nil {
		return nil, err
	}
	const actionBytes = 48
	if err := httpapi.Reserve(ctx, int64(query.States.Len()*s.account.Listed()*actionBytes)); err != nil {
		return nil, err
	}
	answers, err := s.account.Answers(ctx, query.States)
	if err != nil {
		return nil, api.Errorf(api.InvalidQuery, "%v", err)
	}
	return &api.ActionAnswers{Answers: answers, Horizon: s.summary.Horizon, Studied: s.summary.Studied}, nil
}

type episodeInput struct {
	AgentInput
	Ordinal string `path:"ordinal"`
}

func (a *actions) followEpisode(ctx context.Context, in *episodeInput) (*api.EpisodeActions, error) {
	s, err := a.studied(ctx, in.Model, in.Agent)
	if err != nil {
		return nil, err
	}
	if err := a.episodeSlots.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer a.episodeSlots.Release(1)
	subject, err := a.service.subject(ctx, in.Model)
	if err != nil {
		return nil, err
	}
	ordinal, unreadable := strconv.ParseInt(in.Ordinal, 10, 64)
	e, found := subject.Episode(ordinal)
	if unreadable != nil || !found {
		return nil, api.Errorf(api.NotFound, "the model has no record of episode number %.20q", in.Ordinal)
	}
	if !slices.Equal(subject.Schema.Settings().Features, s.summary.Features) {
		return nil, api.Errorf(api.Unavailable, "the model has just been replaced: ask again")
	}
	all, err := subject.Follow(ctx, s.account, []ledger.Episode{e}, api.MaxFollowedSteps)
	if unsuited, ok := errors.AsType[experience.Unsuited](err); ok {
		return nil, api.Errorf(api.UnsuitedLog, "%v", unsuited)
	} else if err != nil {
		return nil, err
	}
	followed, found := all[ordinal]
	if !found {
		return nil, api.Errorf(api.UnsuitedLog, "the episode has no steps yet")
	}
	followed.Studied = s.summary.Studied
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
	var rules api.Rules
	question := study.Question{Kind: study.Rules, Agent: in.Agent, Rules: options}
	if err := a.decodeAnswer(ctx, in.Model, question, &rules, &rules.Studied); err != nil {
		return nil, err
	}
	err = a.service.read(ctx, in.Model, func(v View) error { return prototype.Explain(ctx, &rules, v.Model) })
	if errors.Is(err, engine.ErrEmpty) {
		return nil, api.Errorf(api.EmptyModel, "the model has learned no transitions yet, so it cannot give the rules' risks")
	}
	return &rules, err
}

func (a *actions) guard(ctx context.Context, in *AgentInput) (*api.GuardAnswer, error) {
	var answer api.GuardAnswer
	return &answer, a.decodeAnswer(ctx, in.Model, study.Question{Kind: study.Guard, Agent: in.Agent}, &answer, &answer.Studied)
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
	mean := strings.FieldsFunc(in.Mean, func(r rune) bool { return r == ',' })
	if len(mean) > episode.MaxColumns {
		return nil, api.Errorf(api.InvalidQuery, "mean names more than the %d columns that a step can have", episode.MaxColumns)
	}
	var report api.Repair
	question := study.Question{Kind: study.Repair, Agent: in.Agent, Mean: mean, Repair: options}
	return &report, a.decodeAnswer(ctx, in.Model, question, &report, &report.Studied)
}
