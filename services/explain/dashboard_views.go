package explain

import (
	"cmp"
	"context"
	"errors"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/semaphore"

	"github.com/brink-rl/brink/internal/engine"
	"github.com/brink-rl/brink/internal/engine/ledger"
	"github.com/brink-rl/brink/internal/platform/httpapi"
	"github.com/brink-rl/brink/internal/report/view"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/spec"
)

const (
	viewsAtOnce               = 4 // further requests wait, so that dashboards cannot crowd out queries
	pageEpisodes, maxEpisodes = 50, 1000
	mapValues                 = 1_000_000 // 250,000 nodes on two axes
)

// A quickView is computed for each request, and a slowView in the background.
type (
	quickView func(*http.Request, view.Subject) (any, error)
	slowView  func(context.Context, view.Subject) (any, error)
)

// viewRoutes serves the dashboard's data. The routes are the app's own, and no part of the documented API.
func (s *Service) viewRoutes() []httpapi.Route {
	const prefix = "GET /v1/models/{model}/views/"
	turns := semaphore.NewWeighted(viewsAtOnce)
	quick := func(path string, compute quickView) httpapi.Route {
		return httpapi.Route{Pattern: prefix + path, Handle: func(w http.ResponseWriter, r *http.Request) error {
			answer, err := s.computeQuick(r, turns, compute)
			if err != nil {
				return err
			}
			return httpapi.JSON(w, http.StatusOK, answer)
		}}
	}
	slow := func(path string, compute slowView) httpapi.Route {
		return httpapi.Route{Pattern: prefix + path, Handle: newKeeper(s, compute).serve}
	}
	return []httpapi.Route{
		quick("growth", func(_ *http.Request, subject view.Subject) (any, error) { return subject.Growth() }),
		quick("episodes", listEpisodes),
		quick("episodes/{ordinal}", traceEpisode),
		quick("map", drawMap),
		quick("scale", measureScale),
		slow("modes", func(ctx context.Context, subject view.Subject) (any, error) { return subject.FailureModes(ctx) }),
		slow("agents", func(ctx context.Context, subject view.Subject) (any, error) { return subject.Agents(ctx) }),
		slow("trust", func(ctx context.Context, subject view.Subject) (any, error) { return subject.Trust(ctx, false) }),
	}
}

func (s *Service) computeQuick(r *http.Request, turns *semaphore.Weighted, compute quickView) (any, error) {
	if err := turns.Acquire(r.Context(), 1); err != nil {
		return nil, err
	}
	defer turns.Release(1)
	subject, _, err := s.subject(r.Context(), r.PathValue("model"))
	if err != nil {
		return nil, err
	}
	return compute(r, subject)
}

// subject returns the named model with the episodes that its stream still holds, and its stream position.
func (s *Service) subject(ctx context.Context, name string) (subject view.Subject, position uint64, err error) {
	var first View
	err = s.read(ctx, name, func(v View) error {
		first, subject.Schema, subject.Episodes = v, v.Model.Schema(), v.Model.Episodes()
		return nil
	})
	if err != nil {
		return subject, 0, err
	}
	if m := s.bus.ByID(first.ID); m != nil {
		if stream := s.follower(m).stream.Load(); stream != nil {
			subject.Episodes = slices.DeleteFunc(subject.Episodes, func(e ledger.Episode) bool { return e.Positions[0] < stream.First })
		}
	}
	subject.Holding = func(episodes []ledger.Episode) episode.Source { return holding(ctx, first, episodes) }
	subject.Read = func(use func(*engine.Model) error) error {
		return s.read(ctx, name, func(v View) error {
			if v.ID != first.ID || !slices.Equal(v.Model.Schema().Features(), subject.Schema.Features()) {
				return api.Errorf(api.Unavailable, "model %q has just been replaced: ask again", name)
			}
			err := use(v.Model)
			if errors.Is(err, engine.ErrEmpty) {
				return api.Errorf(api.EmptyModel, "model %q has learned no transitions yet, so it cannot explain any", name)
			}
			return err
		})
	}
	return subject, first.Position, nil
}

// holding returns the stretches of the stream that the episodes lie in.
func holding(ctx context.Context, v View, episodes []ledger.Episode) episode.Source {
	var stretches [][2]uint64
	for _, e := range episodes {
		for _, position := range e.Positions {
			stretches = append(stretches, [2]uint64{position, position})
		}
		stretches[len(stretches)-1][1] = e.LastPosition
	}
	slices.SortFunc(stretches, func(a, b [2]uint64) int { return cmp.Compare(a[0], b[0]) })
	return func(each func(uint64, *episode.Batch) error) error {
		// A ledger ignores a loaded file's batch if it has not seen the bookmark before, which may be left out here.
		unmarked := func(position uint64, batch *episode.Batch) error {
			plain := *batch
			plain.Bookmark = nil
			return each(position, &plain)
		}
		for rest := stretches; len(rest) > 0; {
			from, through := rest[0][0], rest[0][1]
			for ; len(rest) > 0 && rest[0][0] <= through+1; rest = rest[1:] {
				through = max(through, rest[0][1])
			}
			if err := v.Between(ctx, from, through)(unmarked); err != nil {
				return err
			}
		}
		return nil
	}
}

func listEpisodes(r *http.Request, subject view.Subject) (any, error) {
	offset, badOffset := httpapi.Number(r, "offset", 0, math.MaxInt32)
	limit, badLimit := httpapi.Number(r, "limit", pageEpisodes, maxEpisodes)
	if err := cmp.Or(badOffset, badLimit); err != nil {
		return nil, err
	}
	query := r.URL.Query()
	sort := query.Get("sort")
	if sort != "" && view.Sorts[strings.TrimPrefix(sort, "-")] == nil {
		return nil, api.Errorf(api.InvalidQuery, "sort must be ordinal, steps or return, with a - before it for the largest first, not %.40q", sort)
	}
	return subject.List(view.Filter{
		Search: query.Get("search"), Agent: query.Get("agent"), End: query.Get("end"), Sort: sort, Offset: int(offset), Limit: int(limit),
	}), nil
}

func traceEpisode(r *http.Request, subject view.Subject) (any, error) {
	step, err := httpapi.Number(r, "step", math.MaxInt64, math.MaxInt64)
	if err != nil {
		return nil, err
	}
	var trace *view.Trace
	ordinal, unreadable := strconv.ParseInt(r.PathValue("ordinal"), 10, 64)
	if e, found := subject.Episode(ordinal); found && unreadable == nil {
		windows := []view.Window{subject.WindowAt(e, int64(step))}
		err = subject.Traces(r.Context(), windows, spec.Query{}, func(t *view.Trace) error { trace = t; return nil })
	}
	if trace == nil && err == nil {
		err = api.Errorf(api.NotFound, "the model has no record of episode number %.20q. It keeps its latest %d, while its stream holds them",
			r.PathValue("ordinal"), ledger.MaxEpisodes)
	}
	return trace, err
}

func measureScale(_ *http.Request, subject view.Subject) (answer any, err error) {
	err = subject.Read(func(m *engine.Model) error {
		answer = view.NewScale(m)
		return nil
	})
	return answer, err
}

func drawMap(r *http.Request, subject view.Subject) (answer any, err error) {
	x, badX := httpapi.Number(r, "x", 0, math.MaxInt32)
	y, badY := httpapi.Number(r, "y", 1, math.MaxInt32)
	if err := cmp.Or(badX, badY); err != nil {
		return nil, err
	}
	err = subject.Read(func(m *engine.Model) error {
		answer = view.NewMap(m, []int{int(x), int(y)}, mapValues)
		return nil
	})
	return answer, err
}
