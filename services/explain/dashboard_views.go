package explain

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/brink-rl/brink/internal/engine"
	"github.com/brink-rl/brink/internal/engine/ledger"
	"github.com/brink-rl/brink/internal/pipeline/bus"
	"github.com/brink-rl/brink/internal/pipeline/study"
	"github.com/brink-rl/brink/internal/platform/httpapi"
	"github.com/brink-rl/brink/internal/report/picture"
	"github.com/brink-rl/brink/internal/report/view"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/spec"
)

const (
	viewsAtOnce = 4         // further requests wait, so that dashboards cannot crowd out queries
	mapValues   = 1_000_000 // 250,000 nodes on two axes
)

// registerViews adds the routes of the dashboard's data. They are the app's own, and no part of the documented API.
func (s *Service) registerViews(a *httpapi.API) {
	slots := semaphore.NewWeighted(viewsAtOnce)
	httpapi.Register(a, viewRoute("growth"), quickView(s, slots, measureGrowth))
	httpapi.Register(a, viewRoute("episodes"), quickView(s, slots, s.listEpisodes))
	httpapi.Register(a, viewRoute("episodes/{ordinal}"), quickView(s, slots, s.traceEpisode))
	httpapi.Register(a, viewRoute("episodes/{ordinal}/picture"), quickView(s, slots, drawEpisode))
	httpapi.Register(a, viewRoute("map"), quickView(s, slots, drawMap))
	httpapi.Register(a, viewRoute("scale"), quickView(s, slots, measureScale))
	for _, kind := range []study.Kind{study.Modes, study.Agents, study.Run, study.Trust} {
		httpapi.Register(a, viewRoute(string(kind)), s.studies.view(kind))
	}
}

func viewRoute(path string) httpapi.Route {
	return httpapi.Route{Pattern: "GET /v1/models/{model}/views/" + path}
}

func (p ModelPath) name() string { return p.Model }

// quickView returns the handler of a view that is computed for each request.
func quickView[I interface{ name() string }, O any](
	s *Service, slots *semaphore.Weighted, compute func(context.Context, *I, view.Subject) (O, error),
) func(context.Context, *I) (O, error) {
	return func(ctx context.Context, in *I) (none O, err error) {
		if err := slots.Acquire(ctx, 1); err != nil {
			return none, err
		}
		defer slots.Release(1)
		subject, err := s.subject(ctx, (*in).name())
		if err != nil {
			return none, err
		}
		return compute(ctx, in, subject)
	}
}

// subject returns the named model with the episodes that its stream still holds.
func (s *Service) subject(ctx context.Context, name string) (subject view.Subject, err error) {
	var first View
	err = s.read(ctx, name, func(v View) error {
		first, subject.Schema, subject.Episodes = v, v.Model.Schema(), v.Model.Episodes()
		return nil
	})
	if err != nil {
		return subject, err
	}
	var oldest uint64
	if m := s.bus.ByID(first.ID); m != nil {
		stream, _ := m.Stream()
		oldest = stream.First
	}
	between := func(from, through uint64) episode.Source { return first.Between(ctx, from, through) }
	subject = study.Subject(subject.Schema, subject.Episodes, oldest, between)
	subject.Read = func(use func(*engine.Explainer) error) error {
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
	return subject, nil
}

func measureGrowth(_ context.Context, _ *ModelPath, subject view.Subject) (any, error) {
	return subject.Growth()
}

type episodesInput struct {
	ModelPath
	Search string `query:"search"`
	Agent  string `query:"agent"`
	End    string `query:"end"`
	Sort   string `query:"sort"`
	Offset uint   `query:"offset" maximum:"2147483647"`
	Limit  uint   `query:"limit" default:"50" maximum:"1000"`
}

func (s *Service) listEpisodes(ctx context.Context, in *episodesInput, subject view.Subject) (any, error) {
	if in.Sort != "" && view.Sorts[strings.TrimPrefix(in.Sort, "-")] == nil {
		return nil, api.Errorf(api.InvalidQuery, "sort must be ordinal, steps or return, with a - before it for the largest first, not %.40q", in.Sort)
	}
	listing := subject.List(view.Filter{
		Search: in.Search, Agent: in.Agent, End: in.End, Sort: in.Sort, Offset: int(in.Offset), Limit: int(in.Limit),
	})
	listing.LastSteps = s.lastSteps(ctx, in.Model, listing.Episodes...)
	return listing, nil
}

// lastSteps returns when the latest batch of each running episode was acknowledged, by ordinal. It leaves out what NATS does not say.
func (s *Service) lastSteps(ctx context.Context, name string, episodes ...ledger.Episode) map[int64]time.Time {
	const mostReads = 50 // each is of a whole message
	m, byPosition, times := s.bus.ByName(name), map[uint64]time.Time{}, map[int64]time.Time{}
	for _, e := range episodes {
		if m == nil || e.End != episode.Open {
			continue
		}
		if _, known := byPosition[e.LastPosition]; !known && len(byPosition) < mostReads {
			_ = s.bus.Log(m.ID).Scan(ctx, e.LastPosition, e.LastPosition, func(message bus.Message) error {
				byPosition[e.LastPosition] = message.Time()
				return nil
			})
		}
		if at := byPosition[e.LastPosition]; at.Unix() > 0 {
			times[e.Ordinal] = at
		}
	}
	return times
}

type traceInput struct {
	ModelPath
	Ordinal string                   `path:"ordinal"`
	Step    httpapi.Optional[uint64] `query:"step"` // the last by default
}

func (s *Service) traceEpisode(ctx context.Context, in *traceInput, subject view.Subject) (any, error) {
	trace, err := in.trace(ctx, subject)
	if err != nil {
		return nil, err
	}
	trace.LastStep = s.lastSteps(ctx, in.Model, trace.Episode)[trace.Episode.Ordinal]
	return trace, nil
}

func drawEpisode(ctx context.Context, in *traceInput, subject view.Subject) (httpapi.Tagged, error) {
	trace, err := in.trace(ctx, subject)
	if err != nil {
		return httpapi.Tagged{}, err
	}
	var drawn bytes.Buffer
	err = picture.Episode(trace).WritePNG(&drawn)
	return httpapi.Tagged{Data: drawn.Bytes(), Tag: fmt.Sprintf("%x", sha256.Sum256(drawn.Bytes()))}, err
}

func (in *traceInput) trace(ctx context.Context, subject view.Subject) (trace *view.Trace, err error) {
	step := uint64(math.MaxInt64)
	if in.Step.Set {
		step = min(step, in.Step.Value)
	}
	ordinal, unreadable := strconv.ParseInt(in.Ordinal, 10, 64)
	if e, found := subject.Episode(ordinal); found && unreadable == nil {
		windows := []view.Window{subject.WindowAt(e, int64(step))}
		err = subject.Traces(ctx, windows, spec.Query{}, func(t *view.Trace) error { trace = t; return nil })
	}
	if trace == nil && err == nil {
		err = api.Errorf(api.NotFound, "the model has no record of episode number %.20q. It keeps its latest %d, while its stream holds them",
			in.Ordinal, ledger.MaxEpisodes)
	}
	return trace, err
}

func measureScale(_ context.Context, _ *ModelPath, subject view.Subject) (answer any, err error) {
	err = subject.Read(func(m *engine.Explainer) error {
		answer = view.NewScale(m)
		return nil
	})
	return answer, err
}

type mapInput struct {
	ModelPath
	X uint `query:"x" maximum:"2147483647"`
	Y uint `query:"y" default:"1" maximum:"2147483647"`
}

func drawMap(ctx context.Context, in *mapInput, subject view.Subject) (answer any, err error) {
	err = subject.Read(func(m *engine.Explainer) (err error) {
		answer, err = view.NewMap(ctx, m, []int{int(in.X), int(in.Y)}, mapValues)
		return err
	})
	return answer, err
}
