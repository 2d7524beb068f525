package explain

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"go.opentelemetry.io/otel/metric"

	"github.com/brink-rl/brink/internal/pipeline/jobs"
	"github.com/brink-rl/brink/internal/pipeline/study"
	"github.com/brink-rl/brink/internal/platform/httpapi"
	"github.com/brink-rl/brink/internal/platform/instrument"
	"github.com/brink-rl/brink/internal/report/view"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/episode"
)

// A request waits so long for a first result, or for a fresher one than a view has to show.
const firstPatience, freshPatience = 20 * time.Second, 500 * time.Millisecond

// studies serves the results that risk has stored, and asks risk for those that are missing or too old.
type studies struct {
	service  *Service
	jobs     *jobs.Client
	patience time.Duration // how long a request is held before it is told to ask again

	// latest is the last result of an Actions study that was read, which
	// spares a client that asks about one state after another a download for each.
	latest atomic.Pointer[result]
}

func newStudies(s *Service) *studies {
	return &studies{service: s, jobs: jobs.NewClient(s.accepting, s.bus), patience: firstPatience}
}

// A result is a stored one that has been read. It never changes.
type result struct {
	*study.Result
	id      string
	actions func() (actionStudy, error) // decodes it once
}

// get returns the result of a study of the named model. Its error is the study's own, if that has failed.
func (s *studies) get(ctx context.Context, name string, q study.Question) (*result, api.Studied, error) {
	request, job, err := s.request(ctx, name, q)
	if err != nil {
		return nil, api.Studied{}, err
	}
	found, err := s.read(ctx, job.Model, request)
	switch {
	case err != nil:
	case found != nil && found.Serves(request, time.Now()):
		s.jobs.Collect(job)
	default:
		found, err = s.await(ctx, request, job, found)
	}
	if err != nil {
		return nil, api.Studied{}, err
	}
	if found.Error != nil {
		return nil, api.Studied{}, found.Error
	}
	return found, api.Studied{Version: found.Position, Outdated: found.Outdated(request)}, nil
}

// request puts a question to the version of the model that this replica shows.
func (s *studies) request(ctx context.Context, name string, q study.Question) (request study.Request, job jobs.Job, err error) {
	for _, text := range append([]string{q.Agent, q.Baseline}, q.Mean...) {
		if len(text) > episode.MaxNameBytes || !utf8.ValidString(text) {
			return request, job, api.Errorf(api.InvalidQuery, "%.40q cannot name an agent or a column: a name is up to %d bytes of UTF-8", text, episode.MaxNameBytes)
		}
	}
	err = s.service.glance(ctx, name, func(v View) (err error) {
		request = study.Request{Question: q, Seen: study.VersionOf(v.Version)}
		job, err = request.Job(v.ID, len(v.Summary.Features))
		return err
	})
	return request, job, err
}

// await has risk run a study, and returns its result. If that takes long, a view's earlier result stands in.
func (s *studies) await(ctx context.Context, request study.Request, job jobs.Job, earlier *result) (*result, error) {
	standsIn := request.Question.Kind.IsView() && earlier != nil && earlier.Error == nil
	patience := s.patience
	if standsIn {
		patience = freshPatience
	}
	err := s.jobs.Await(ctx, job, patience)
	pending := errors.Is(err, jobs.ErrPending)
	switch {
	case err == nil:
	case standsIn && (pending || httpapi.Refusal(err).Code.Passes()):
		return earlier, nil
	case pending:
		return nil, httpapi.Instead{Status: http.StatusAccepted, Body: api.Studied{Pending: true}}
	default:
		return nil, err
	}
	found, err := s.read(ctx, job.Model, request)
	if found == nil && err == nil { // a replica of NATS is behind, or the result has been evicted already
		err = api.Errorf(api.Unavailable, "the study's result cannot be read yet: ask again")
	}
	return found, err
}

// read returns the stored result that applies to a request, or nil if there is none.
func (s *studies) read(ctx context.Context, model string, request study.Request) (*result, error) {
	results := study.ResultsOf(s.service.bus, model)
	id, err := results.ID(ctx, request.Question)
	if id == "" {
		return nil, err
	}
	found := s.latest.Load()
	if found == nil || found.id != id {
		stored, err := results.Get(ctx, request.Question)
		if stored == nil {
			return nil, err
		}
		found = &result{stored, id, sync.OnceValues(func() (actionStudy, error) { return decodeActions(stored) })}
		if request.Question.Kind == study.Actions {
			s.latest.Store(found)
		}
	}
	if !found.Applies(request) {
		return nil, nil
	}
	return found, nil
}

type viewInput struct {
	ModelPath
	Lead uint `query:"lead" maximum:"1000000"` // for Trust
}

// view returns the handler of a study that the dashboard shows.
func (s *studies) view(kind study.Kind) func(context.Context, *viewInput) (*view.Dated, error) {
	return func(ctx context.Context, in *viewInput) (*view.Dated, error) {
		found, studied, err := s.get(ctx, in.Model, study.Question{Kind: kind, Lead: int(in.Lead)})
		if err != nil {
			return nil, err
		}
		return &view.Dated{Answer: found.Answer, Computed: found.Started, Version: studied.Version, Outdated: studied.Outdated}, nil
	}
}

// reportBacklog is explain's to do, so that the backlog is known while no replica of risk runs.
func (s *studies) reportBacklog(ctx context.Context) {
	instrument.Gauge(ctx, "brink.studies.backlog", "Studies that are queued or running", func(see func(float64, metric.MeasurementOption)) {
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		if count, err := jobs.Backlog(ctx, s.service.bus); err == nil {
			see(float64(count), metric.WithAttributes())
		}
	})
}
