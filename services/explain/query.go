package explain

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/brink-rl/brink/internal/engine"
	"github.com/brink-rl/brink/internal/kernel/parallel"
	"github.com/brink-rl/brink/internal/platform/httpapi"
	"github.com/brink-rl/brink/internal/platform/instrument"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/forecast"
	"github.com/brink-rl/brink/pkg/spec"
)

// A query of at most so many states and values is over too soon to need a copy of the model.
const briefStates, briefValues = 64, 4096

// queriesAtOnce bounds the longer queries of one model that are worked on together.
const queriesAtOnce = 2

func (s *Service) registerQuery(a *httpapi.API) {
	httpapi.Register(a, httpapi.Route{
		Pattern: "POST /v1/models/{model}/explain", MaxBytes: api.MaxQueryBytes,
		ID: "explain", Summary: "Explain up to 10,000 states, all from one version of the model.",
		Around: giveWay,
	}, s.explain)
	s.registerForecast(a)
}

// giveWay has a large query, with its decoding and encoding, give way to small steps.
func giveWay(r *http.Request, serve func(context.Context) error) {
	const smallBytes = 16 << 10
	answer := func() { _ = serve(r.Context()) } // the error has been sent
	if r.ContentLength >= 0 && r.ContentLength <= smallBytes {
		answer()
	} else {
		parallel.Background(answer)
	}
}

type queryInput struct {
	ModelPath
	Body api.Query
}

func (s *Service) explain(ctx context.Context, in *queryInput) (answer api.Explanations, err error) {
	started, name, query := time.Now(), in.Model, in.Body
	count := query.States.Len()
	if count > api.MaxStates {
		return answer, api.Errorf(api.TooLarge, "the query has %d states; the limit is %d: ask in several parts", count, api.MaxStates)
	}
	// An explanation is far larger than its state.
	const explanationBytes, weightBytes = 2 << 10, 8
	if err := httpapi.Reserve(ctx, int64(count*explanationBytes+len(query.States.Values)*weightBytes)); err != nil {
		return answer, err
	}

	m, err := s.bus.Find(ctx, name)
	if err != nil {
		return answer, err
	}
	ctx, cancel := m.Context(ctx)
	defer cancel()
	read := s.read
	if count <= briefStates && len(query.States.Values) <= briefValues && cmp.Or(query.Direction, m.Settings.Direction) == spec.ByForecast {
		read = s.glance
	} else {
		slots := s.follower(m).explaining
		select {
		case slots <- struct{}{}:
			defer func() { <-slots }()
		case <-ctx.Done(): // which read reports
		}
	}
	err = read(ctx, name, func(v View) (err error) {
		answer = api.Explanations{Features: v.Model.Schema().Features(), Generation: v.Generation, Staleness: v.Staleness}
		answer.Explanations, err = explainAll(ctx, v.Model, query)
		return err
	})
	if errors.Is(err, engine.ErrEmpty) {
		return answer, api.Errorf(api.EmptyModel, "model %q has learned no transitions yet: send some, and wait for their position", name)
	} else if err != nil && s.bus.ByID(m.ID) == nil {
		return answer, api.Errorf(api.UnknownModel, "model %q has just been deleted", name)
	} else if err != nil {
		return answer, err
	}
	answer.Version, answer.Forecast = answer.Explanations[0].Version, answer.Explanations[0].Forecast
	s.explained.Add(ctx, int64(count), instrument.Model(name))
	s.seconds.Record(ctx, time.Since(started).Seconds())
	return answer, nil
}

func explainAll(ctx context.Context, m *engine.Explainer, query api.Query) ([]api.Explanation, error) {
	states := forecast.States{Rows: query.States}
	if query.Consecutive {
		states = forecast.Consecutive(query.States, 0)
	}
	limited, cancel := context.WithTimeout(ctx, api.MaxQueryTime)
	defer cancel()
	explanations, err := m.Explain(limited, states, query.Query)
	switch {
	case err == nil, errors.Is(err, engine.ErrEmpty), ctx.Err() != nil:
		return explanations, err
	case limited.Err() != nil:
		return nil, api.Errorf(api.TooLarge, "the %d states were not explained within the limit of %v: ask in smaller parts", states.Len(), api.MaxQueryTime)
	}
	return nil, api.Errorf(api.InvalidQuery, "%v", err)
}
