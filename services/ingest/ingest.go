// Package ingest checks each batch, appends it to its model's stream, and
// acknowledges it once it is on disk. It keeps no state and needs no journal.
package ingest

import (
	"context"
	"errors"
	"mime"
	"net/http"
	"sync"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/brink-rl/brink/internal/pipeline/bus"
	"github.com/brink-rl/brink/internal/platform/httpapi"
	"github.com/brink-rl/brink/internal/platform/instrument"
	"github.com/brink-rl/brink/internal/platform/telemetry"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/episode"
)

// heldBytes bounds the bodies in memory. Each is held about three times over:
// as sent, decoded, and encoded for the stream.
const heldBytes = 128 << 20

// A Service is one replica of ingest.
type Service struct {
	bus        *bus.Bus
	maxBacklog uint64
	budget     *httpapi.Budget

	mu      sync.Mutex
	waiting map[string][]*write // by model id; a key is there while its writer runs

	batches, transitions, refusals metric.Int64Counter
	seconds                        metric.Float64Histogram
}

// New returns a service that refuses a model's batches while graph or risk is
// maxBacklog positions behind its stream.
func New(b *bus.Bus, maxBacklog uint64) *Service {
	s := &Service{
		bus: b, maxBacklog: maxBacklog, budget: httpapi.NewBudget(heldBytes), waiting: map[string][]*write{},
		batches:     instrument.Counter("brink.ingest.batches", "Batches acknowledged"),
		transitions: instrument.Counter("brink.ingest.transitions", "Transitions acknowledged, repeats included"),
		refusals:    instrument.Counter("brink.ingest.refusals", "Batches refused, by the error's code"),
		seconds:     instrument.Seconds("brink.ingest.duration", "From a request to its acknowledgement"),
	}
	// Prometheus sees no increase in a series that first appears at 1.
	for _, code := range []api.Code{api.Overloaded, api.Unavailable, api.StorageFull, api.Internal} {
		s.refusals.Add(context.Background(), 0, metric.WithAttributes(attribute.String("code", string(code))))
	}
	return s
}

type batchInput struct {
	Model       string `path:"model"`
	ContentType string `header:"Content-Type" hidden:"true"`
	RawBody     []byte `contentType:"application/vnd.brink.batch"`
}

// Register adds the service's routes. A zero Service can register them for their description.
func (s *Service) Register(a *httpapi.API) {
	op := httpapi.Register(a.WithBudget(s.budget), httpapi.Route{
		Pattern: "POST /v1/ingest/{model}", MaxBytes: episode.MaxBatchBytes, Invalid: api.InvalidBatch, Around: s.observe,
		ID: "ingest", Summary: "Append a batch to the model's stream. The answer comes once it is on disk.",
	}, s.ingest)
	httpapi.DescribeRawBody[episode.Batch](a, op)
	httpapi.Register(a, httpapi.Route{
		Pattern: "GET /v1/ingest/{model}",
		ID:      "stateLayout", Summary: "Name the values of a state, in the order that a batch must hold them.",
	}, s.layout)
}

type modelInput struct {
	Model string `path:"model"`
}

// layout lets a producer that may not read the model match its values by name.
func (s *Service) layout(ctx context.Context, in *modelInput) (api.StateLayout, error) {
	m, err := s.bus.Find(ctx, in.Model)
	if err != nil {
		return api.StateLayout{}, err
	}
	if m.Err != nil {
		return api.StateLayout{}, api.Errorf(api.Unavailable, "%v", m.Err)
	}
	return api.StateLayout{Features: m.Schema.Settings().Features}, nil
}

// Ready returns an error while batches cannot be taken.
func (s *Service) Ready(context.Context) error { return s.bus.Ready() }

// observe traces a request from before its body is read, and counts its outcome.
func (s *Service) observe(r *http.Request, serve func(context.Context) error) {
	started := time.Now()
	ctx := otel.GetTextMapPropagator().Extract(r.Context(), propagation.HeaderCarrier(r.Header))
	ctx, span := otel.Tracer("brink").Start(ctx, "ingest", trace.WithSpanKind(trace.SpanKindServer))
	defer span.End()

	if err := serve(ctx); err != nil {
		code := string(httpapi.Refusal(err).Code)
		span.SetStatus(codes.Error, code)
		s.refusals.Add(ctx, 1, metric.WithAttributes(attribute.String("code", code)))
		return
	}
	s.seconds.Record(ctx, time.Since(started).Seconds())
}

func (s *Service) ingest(ctx context.Context, in *batchInput) (api.Ack, error) {
	m, err := s.bus.Find(ctx, in.Model)
	if err != nil {
		return api.Ack{}, err
	}
	if err := s.checkBacklog(m); err != nil {
		return api.Ack{}, err
	}
	batch, err := decode(in.RawBody, in.ContentType)
	if err != nil {
		return api.Ack{}, api.Errorf(api.InvalidBatch, "%v", err)
	}

	position, err := s.store(ctx, m, batch)
	if errors.Is(err, bus.ErrUnavailable) && s.bus.Refresh(ctx) == nil && s.bus.ByID(m.ID) == nil {
		// The model has just been deleted, and may have been made anew.
		if m, err = s.bus.Find(ctx, m.Name); err == nil {
			position, err = s.store(ctx, m, batch)
		}
	}
	if err != nil {
		return api.Ack{}, err
	}
	trace.SpanFromContext(ctx).SetAttributes(attribute.String("brink.model", in.Model), attribute.Int64("brink.position", int64(position)))
	return api.Ack{Position: position}, nil
}

// checkBacklog pushes back on the producers of a model whose stages cannot keep
// up. While the journals are down no stage can move, and slowing producers
// would not help: the stream takes their batches as long as it has room.
func (s *Service) checkBacklog(m *bus.Model) error {
	acknowledged, _, labelled := m.Positions()
	if backlog := acknowledged - labelled; backlog >= s.maxBacklog && !s.bus.StoreDown() {
		return api.Errorf(api.Overloaded, "model %q has a backlog of %d writes: send this batch again in a moment", m.Name, backlog)
	}
	return nil
}

func decode(body []byte, contentType string) (*episode.Batch, error) {
	batch := &episode.Batch{}
	if mediaType, _, _ := mime.ParseMediaType(contentType); mediaType == episode.ContentType {
		return batch, batch.UnmarshalBinary(body)
	}
	return batch, batch.UnmarshalJSON(body)
}

func (s *Service) store(ctx context.Context, m *bus.Model, batch *episode.Batch) (position uint64, err error) {
	if m.Err != nil {
		return 0, api.Errorf(api.Unavailable, "%v", m.Err)
	}
	if err := m.Schema.Check(batch); err != nil {
		return 0, api.Errorf(api.InvalidBatch, "%v", err)
	}
	parts, err := batch.Split()
	if err != nil {
		return 0, api.Errorf(api.InvalidBatch, "%v", err)
	}
	traceparent := ""
	if trace.SpanContextFromContext(ctx).IsSampled() {
		traceparent = telemetry.Traceparent(ctx)
	}
	// One part at a time keeps them in order. If a later one fails, the batch is
	// sent again, and graph knows the parts that it has seen.
	for _, part := range parts {
		if position, err = s.append(m.ID, bus.NewEntry(part, traceparent)); err != nil {
			return 0, err
		}
	}
	s.batches.Add(ctx, 1, instrument.Model(m.Name))
	s.transitions.Add(ctx, int64(batch.Steps()), instrument.Model(m.Name))
	return position, nil
}
