package explain

import (
	"context"
	"errors"
	"time"

	"github.com/brink-rl/brink/internal/engine"
	"github.com/brink-rl/brink/internal/platform/httpapi"
	"github.com/brink-rl/brink/internal/platform/instrument"
	"github.com/brink-rl/brink/pkg/api"
)

const (
	// briefStates is the most that a query explains without pinning the model.
	briefStates = 8
	// chunkStates are explained between looks at the clock and the client.
	chunkStates = 128
)

func (s *Service) registerQuery(a *httpapi.API) {
	httpapi.Register(a, httpapi.Route{
		Pattern: "POST /v1/models/{model}/explain", MaxBytes: api.MaxQueryBytes,
		ID: "explain", Summary: "Explain up to 10,000 states, all from one version of the model.",
	}, s.explain)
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
	const explanationBytes = 1 << 10
	if err := httpapi.Reserve(ctx, int64(count)*explanationBytes); err != nil {
		return answer, err
	}

	read := s.read
	if count <= briefStates {
		read = s.glance
	}
	err = read(ctx, name, func(v View) (err error) {
		answer = api.Explanations{Features: v.Model.Schema().Features(), Generation: v.Generation, Staleness: v.Staleness}
		answer.Explanations, err = explainAll(ctx, v.Model, query)
		return err
	})
	if errors.Is(err, engine.ErrEmpty) {
		return answer, api.Errorf(api.EmptyModel, "model %q has learned no transitions yet: send some, and wait for their position", name)
	} else if err != nil {
		return answer, err
	}
	answer.Version = answer.Explanations[0].Version
	s.explained.Add(ctx, int64(count), instrument.Model(name))
	s.seconds.Record(ctx, time.Since(started).Seconds())
	return answer, nil
}

func explainAll(ctx context.Context, m *engine.Model, query api.Query) ([]api.Explanation, error) {
	// All at once, so that an error names a state by its place in the whole query.
	if err := m.Schema().CheckStates(query.States); err != nil {
		return nil, api.Errorf(api.InvalidQuery, "%v", err)
	}
	count, started := query.States.Len(), time.Now()
	all := make([]api.Explanation, 0, count)
	for len(all) < count && ctx.Err() == nil {
		if time.Since(started) > api.MaxQueryTime {
			return nil, api.Errorf(api.TooLarge, "only %d of %d states were explained within the limit of %v: ask in smaller parts", len(all), count, api.MaxQueryTime)
		}
		chunk, err := m.Explain(query.States.Slice(len(all), min(len(all)+chunkStates, count)), query.Query)
		if errors.Is(err, engine.ErrEmpty) {
			return nil, err
		} else if err != nil {
			return nil, api.Errorf(api.InvalidQuery, "%v", err)
		}
		all = append(all, chunk...)
	}
	return all, ctx.Err()
}
