package explain

import (
	"context"
	"errors"
	"net/http"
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

func (s *Service) queryRoutes() []httpapi.Route {
	return []httpapi.Route{{
		Pattern: "POST /v1/models/{model}/explain", Handle: s.explain,
		ID: "explain", Summary: "Explain up to 10,000 states, all from one version of the model.",
		Request: api.Query{}, Response: api.Explanations{},
	}}
}

func (s *Service) explain(w http.ResponseWriter, r *http.Request) error {
	started, name := time.Now(), r.PathValue("model")
	release, err := s.budget.Admit(w, r, api.MaxQueryBytes)
	if err != nil {
		return err
	}
	defer release()
	var query api.Query
	if err := httpapi.Decode(w, r, api.MaxQueryBytes, api.InvalidQuery, &query); err != nil {
		return err
	}
	count := query.States.Len()
	if count > api.MaxStates {
		return api.Errorf(api.TooLarge, "the query has %d states; the limit is %d: ask in several parts", count, api.MaxStates)
	}
	// An explanation is far larger than its state.
	const explanationBytes = 1 << 10
	releaseAnswer, err := s.budget.Reserve(int64(count) * explanationBytes)
	if err != nil {
		return err
	}
	defer releaseAnswer()

	read := s.read
	if count <= briefStates {
		read = s.glance
	}
	var answer api.Explanations
	err = read(r.Context(), name, func(v View) (err error) {
		answer = api.Explanations{Features: v.Model.Schema().Features(), Generation: v.Generation, Staleness: v.Staleness}
		answer.Explanations, err = explainAll(r.Context(), v.Model, query)
		return err
	})
	if errors.Is(err, engine.ErrEmpty) {
		return api.Errorf(api.EmptyModel, "model %q has learned no transitions yet: send some, and wait for their position", name)
	} else if err != nil {
		return err
	}
	answer.Version = answer.Explanations[0].Version
	s.explained.Add(r.Context(), int64(count), instrument.Model(name))
	s.seconds.Record(r.Context(), time.Since(started).Seconds())
	return httpapi.JSON(w, http.StatusOK, answer)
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
