package explain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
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
	"github.com/brink-rl/brink/internal/report/view"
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

func (s *Service) actionRoutes() []httpapi.Route { return newActions(s, firstPatience).routes() }

func (a *actions) routes() []httpapi.Route {
	const slow = " While the log is being read the answer is 202: ask again."
	agent := httpapi.Parameter{Name: "agent", Type: "string", Description: "Use this agent's episodes alone, even those that were only monitored."}
	seed := httpapi.Parameter{Name: "seed", Type: "integer", Description: "Decides which episodes are held out."}
	return []httpapi.Route{{
		Pattern: "GET /v1/models/{model}/actions", Handle: whenReady(a.summary),
		ID: "summariseActions", Summary: "List the riskiest choices, the dead ends, and where episodes were lost." + slow,
		Parameters: []httpapi.Parameter{agent}, Response: api.ActionSummary{},
	}, {
		Pattern: "POST /v1/models/{model}/actions", Handle: whenReady(a.risks),
		ID: "actionRisks", Summary: "Give the risk of each action in up to 1,000 states." + slow,
		Request: api.ActionQuery{}, Response: api.ActionAnswers{},
	}, {
		Pattern: "GET /v1/models/{model}/actions/episodes/{ordinal}", Handle: whenReady(a.course),
		ID: "followEpisode", Summary: "Give the risk of each action along an episode, and the step where it was lost." + slow,
		Parameters: []httpapi.Parameter{agent}, Response: api.EpisodeActions{},
	}, {
		Pattern: "GET /v1/models/{model}/rules", Handle: whenReady(a.rules),
		ID: "rules", Summary: "Sum the logged agent up as prototype rules." + slow, Response: api.Rules{},
		Parameters: []httpapi.Parameter{agent, seed, {Name: "count", Type: "integer", Description: "How many rules: 10 by default, and at most 100."}},
	}, {
		Pattern: "GET /v1/models/{model}/repair", Handle: whenReady(a.repair),
		ID: "repair", Summary: "Find an overlay that makes the logged agent fail less, or refuse to." + slow, Response: api.Repair{},
		Parameters: []httpapi.Parameter{
			agent, seed,
			{Name: "kl", Type: "number", Description: "The budget of mean KL for a step: 0.02 by default."},
			{Name: "entropy", Type: "number", Description: "The share of the agent's entropy to keep: 0.75 by default."},
			{Name: "min_count", Type: "integer", Description: "How often an action must have been taken at a node: 10 by default."},
			{Name: "mean", Type: "string", Description: "The columns that hold the mean of a continuous action, with commas between."},
			{Name: "force", Type: "boolean", Description: "Include the overlay though its gain cannot be told from noise."},
		},
	}}
}

// whenReady makes a handler of a function that calls studies.get.
func whenReady(answer func(http.ResponseWriter, *http.Request) (any, error)) func(http.ResponseWriter, *http.Request) error {
	return func(w http.ResponseWriter, r *http.Request) error {
		value, err := answer(w, r)
		if unsuited, ok := errors.AsType[experience.Unsuited](err); ok {
			if r.URL.Query().Has("dashboard") { // to which this is something to show, and no error
				return httpapi.JSON(w, http.StatusOK, map[string]any{"unsuited": unsuited})
			}
			return api.Errorf(api.UnsuitedLog, "%v", unsuited)
		}
		switch {
		case errors.Is(err, errPending):
			return nil
		case err != nil:
			return err
		}
		return httpapi.JSON(w, http.StatusOK, value)
	}
}

type summarisedTable struct {
	*actionrisk.Table
	summary *api.ActionSummary
}

func (a *actions) table(w http.ResponseWriter, r *http.Request, agent string) (summarisedTable, api.Studied, error) {
	answer, version, err := a.get(w, r, topic{"actions " + agent, experience.Options{Agent: agent},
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

func (a *actions) summary(w http.ResponseWriter, r *http.Request) (any, error) {
	table, version, err := a.table(w, r, r.URL.Query().Get("agent"))
	if err != nil {
		return nil, err
	}
	summary := *table.summary
	summary.Studied = version
	return summary, nil
}

func (a *actions) risks(w http.ResponseWriter, r *http.Request) (any, error) {
	release, err := a.service.budget.Admit(w, r, api.MaxQueryBytes)
	if err != nil {
		return nil, err
	}
	defer release()
	var query api.ActionQuery
	if err := httpapi.Decode(w, r, api.MaxQueryBytes, api.InvalidQuery, &query); err != nil {
		return nil, err
	}
	if count := query.States.Len(); count > api.MaxActionStates {
		return nil, api.Errorf(api.TooLarge, "the query has %d states; the limit is %d: ask in several parts", count, api.MaxActionStates)
	}
	table, version, err := a.table(w, r, query.Agent)
	if err != nil {
		return nil, err
	}
	const actionBytes = 48
	releaseAnswer, err := a.service.budget.Reserve(int64(query.States.Len() * table.Bins() * actionBytes))
	if err != nil {
		return nil, err
	}
	defer releaseAnswer()
	answers, err := table.Answers(query.States)
	if err != nil {
		return nil, api.Errorf(api.InvalidQuery, "%v", err)
	}
	return api.ActionAnswers{Answers: answers, Horizon: table.summary.Horizon, Studied: version}, nil
}

func (a *actions) course(w http.ResponseWriter, r *http.Request) (any, error) {
	table, version, err := a.table(w, r, r.URL.Query().Get("agent"))
	if err != nil {
		return nil, err
	}
	if err := a.courses.Acquire(r.Context(), 1); err != nil {
		return nil, err
	}
	defer a.courses.Release(1)
	var schema *spec.Schema
	var source episode.Source
	var wanted ledger.Episode
	var others []ledger.Episode
	err = a.service.read(r.Context(), r.PathValue("model"), func(v View) error {
		ordinal, unreadable := strconv.ParseInt(r.PathValue("ordinal"), 10, 64)
		e, found := v.Model.Episode(ordinal)
		if unreadable != nil || !found {
			return api.Errorf(api.NotFound, "the model has no record of episode number %.20q", r.PathValue("ordinal"))
		}
		wanted, others, schema, source = e, v.Model.Episodes(), v.Model.Schema(), holding(r.Context(), v, []ledger.Episode{e})
		return nil
	})
	if err != nil {
		return nil, err
	}
	if !slices.Equal(schema.Settings().Features, table.summary.Features) {
		return nil, api.Errorf(api.Unavailable, "the model has just been replaced: ask again")
	}
	log, err := experience.Load(r.Context(), schema, source, experience.Options{Keep: runsOf(wanted, others)})
	if err != nil {
		return nil, err
	}
	e := log.Episodes[len(log.Episodes)-1]
	e.Ordinal = wanted.Ordinal // this log starts in the middle of the stream
	followed := table.Follow(log, e, api.MaxCourseSteps)
	followed.Studied = version
	return followed, nil
}

// runsOf picks out an episode's runs, in a log that starts at its first batch.
func runsOf(wanted ledger.Episode, others []ledger.Episode) func(*episode.Batch, ledger.Run) bool {
	ahead := len(slices.DeleteFunc(others, func(e ledger.Episode) bool { return !view.Precedes(e, wanted) }))
	var namesakes []int64
	return func(batch *episode.Batch, run ledger.Run) bool {
		if batch.Producer == wanted.Producer && run.Episode == wanted.Name && !slices.Contains(namesakes, run.Ordinal) {
			namesakes = append(namesakes, run.Ordinal)
		}
		return ahead < len(namesakes) && run.Ordinal == namesakes[ahead]
	}
}

func (a *actions) rules(w http.ResponseWriter, r *http.Request) (any, error) {
	count, badCount := httpapi.Number(r, "count", 0, api.MaxRules)
	seed, badSeed := httpapi.Number(r, "seed", 0, math.MaxUint64)
	options, err := api.RuleOptions{Count: int(count), Seed: seed}.WithDefaults()
	if err := cmp.Or(badCount, badSeed, err); err != nil {
		return nil, api.Errorf(api.InvalidQuery, "%v", err)
	}
	load := experience.Options{Agent: r.URL.Query().Get("agent")}
	answer, version, err := a.get(w, r, topic{fmt.Sprintf("rules %q %v", load.Agent, options), load,
		func(ctx context.Context, log *experience.Log, _ *spec.Schema) (any, error) {
			return prototype.Find(ctx, log, options)
		}})
	if err != nil {
		return nil, err
	}
	rules := *answer.(*api.Rules)
	rules.Studied = version
	rules.Rules = slices.Clone(rules.Rules)
	err = a.service.read(r.Context(), r.PathValue("model"), func(v View) error { return prototype.Explain(&rules, v.Model) })
	if errors.Is(err, engine.ErrEmpty) {
		return nil, api.Errorf(api.EmptyModel, "the model has learned no transitions yet, so it cannot give the rules' risks")
	}
	return rules, err
}

func (a *actions) repair(w http.ResponseWriter, r *http.Request) (any, error) {
	query := r.URL.Query()
	minCount, badCount := httpapi.Number(r, "min_count", 0, math.MaxInt32)
	seed, badSeed := httpapi.Number(r, "seed", 0, math.MaxUint64)
	kl, badKL := fraction(r, "kl")
	entropy, badEntropy := fraction(r, "entropy")
	force, badForce := strconv.ParseBool(cmp.Or(query.Get("force"), "false"))
	if badForce != nil {
		badForce = fmt.Errorf("force must be true or false, not %.40q", query.Get("force"))
	}
	options, err := api.RepairOptions{KL: kl, Entropy: entropy, MinCount: int(minCount), Seed: seed, Force: force}.WithDefaults()
	if err := cmp.Or(badCount, badSeed, badKL, badEntropy, badForce, err); err != nil {
		return nil, api.Errorf(api.InvalidQuery, "%v", err)
	}
	load := experience.Options{Agent: query.Get("agent"), Mean: strings.FieldsFunc(query.Get("mean"), func(r rune) bool { return r == ',' })}
	if len(load.Mean) > episode.MaxColumns {
		return nil, api.Errorf(api.InvalidQuery, "mean names more than the %d columns that a step can have", episode.MaxColumns)
	}
	answer, version, err := a.get(w, r, topic{fmt.Sprintf("repair %q %q %v", load.Agent, load.Mean, options), load,
		func(ctx context.Context, log *experience.Log, _ *spec.Schema) (any, error) {
			return repair.Run(ctx, log, options)
		}})
	if err != nil {
		return nil, err
	}
	report := *answer.(*api.Repair)
	report.Studied = version
	return report, nil
}

// fraction returns a number from a request's query, or 0 if there is none.
func fraction(r *http.Request, name string) (float64, error) {
	text := cmp.Or(r.URL.Query().Get(name), "0")
	number, err := strconv.ParseFloat(text, 64)
	if err != nil {
		return 0, fmt.Errorf("%s must be a number, not %.40q", name, text)
	}
	return number, nil
}
