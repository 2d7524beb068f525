package risk

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/brink-rl/brink/internal/actions/experience"
	"github.com/brink-rl/brink/internal/engine"
	"github.com/brink-rl/brink/internal/kernel/parallel"
	"github.com/brink-rl/brink/internal/pipeline/bus"
	"github.com/brink-rl/brink/internal/pipeline/jobs"
	"github.com/brink-rl/brink/internal/pipeline/replica"
	"github.com/brink-rl/brink/internal/pipeline/stage"
	"github.com/brink-rl/brink/internal/pipeline/study"
	"github.com/brink-rl/brink/internal/platform/httpapi"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/episode"
)

// studyAttempts is how many workers may die with a study before it is taken for the cause.
const studyAttempts = 3

// handleStudy stores a study's result, or why it has none. A fault that may pass is only returned.
func (s *Service) handleStudy(ctx context.Context, m *bus.Model, job jobs.Job, attempt int) error {
	var request study.Request
	if err := json.Unmarshal(job.Data, &request); err != nil {
		return err
	}
	results := study.ResultsOf(s.bus, m.ID)
	stored, err := results.Get(ctx, request.Question)
	if err != nil {
		return err
	}
	if stored != nil && stored.Serves(request, time.Now()) {
		return nil // it was stored just after the asker had looked
	}

	result := study.Result{Header: study.Header{Version: request.Seen, Started: time.Now()}}
	if attempt > studyAttempts {
		err = api.Errorf(api.Internal, "the study was given up after risk had stopped %d times while working on it: see whether risk runs out of memory", studyAttempts)
	} else {
		parallel.Background(func() { err = s.runStudy(ctx, m, request, &result) })
	}
	result.Ended = time.Now()
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if err != nil {
		result.Error = studyError(err)
		if result.Error.Code.Passes() {
			return err
		}
		if result.Error.Code == api.Internal {
			s.log.Error("a study failed", "model", m.Name, "kind", request.Question.Kind, "error", err)
		}
	}
	return results.Put(ctx, request.Question, result)
}

// studyError returns what clients are told of a study that has no answer.
func studyError(err error) *api.Error {
	if unsuited, ok := errors.AsType[experience.Unsuited](err); ok {
		return &api.Error{Code: api.UnsuitedLog, Message: unsuited.Error()}
	}
	if errors.Is(err, engine.ErrEmpty) {
		return &api.Error{Code: api.EmptyModel, Message: "the model has learned no transitions yet, so it cannot explain any"}
	}
	return httpapi.Refusal(err)
}

// runStudy fills in a result from a copy of the model that is the study's alone.
func (s *Service) runStudy(ctx context.Context, m *bus.Model, request study.Request, result *study.Result) (err error) {
	defer stage.Catch(&err)
	loaded, err := replica.Load(ctx, s.bus, s.store, m)
	if err != nil {
		return api.Errorf(api.Unavailable, "risk cannot load model %q to study it (%v): ask again", m.Name, err)
	}
	result.Version = study.VersionOf(loaded)
	if !result.Applies(request) || result.Position < request.Seen.Position {
		return api.Errorf(api.Unavailable, "model %q is being built again from its stream: ask again", m.Name)
	}
	// The record must list all that this version has forgotten.
	if err := s.bus.Refresh(ctx); err != nil {
		return err
	}
	record := cmp.Or(s.bus.ByID(m.ID), m).At(loaded.LogVersion)
	stream := s.bus.Log(m.ID)
	state, err := stream.State(ctx)
	if err != nil {
		return err
	}
	between := func(from, through uint64) episode.Source {
		return stream.Kept(ctx, record, from, min(through, result.Position))
	}
	subject := study.Subject(loaded.Model.Schema(), loaded.Model.Episodes(), state.First, between)
	subject.Read = func(use func(*engine.Explainer) error) error { return use(loaded.Model) }

	var answer any
	switch q := request.Question; q.Kind {
	case study.Trust:
		answer, err = subject.Trust(ctx, q.Lead)
	case study.Modes:
		answer, err = subject.FailureModes(ctx)
	case study.Agents:
		answer, err = subject.Agents(ctx)
	case study.Run:
		answer, err = subject.Run(ctx)
	case study.Compare:
		answer, err = subject.Compare(ctx, q.Baseline, q.Agent)
	default:
		answer, result.Account, err = studyActions(ctx, q, loaded, between(state.First, result.Position))
	}
	if err != nil {
		return err
	}
	result.Answer, err = json.Marshal(answer)
	return err
}
