package client

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/episode"
)

// Ingest sends a batch that the caller has numbered, and returns its position
// once it is on disk. A batch that is sent twice counts once.
func (m *Model) Ingest(ctx context.Context, batch *episode.Batch) (uint64, error) {
	return m.ingest(ctx, m.encode(batch))
}

// Held returns how many of a producer's first batches the model is known to have.
func (m *Model) Held(ctx context.Context, producer string) (uint64, error) {
	var held api.Held
	err := m.client.call(ctx, m.request(http.MethodGet, "held", "producer="+url.QueryEscape(producer)), &held)
	return held.Sequence, err
}

// Logs says how much the model holds of each log file, as of the version that answers queries.
func (m *Model) Logs(ctx context.Context) ([]api.Log, error) {
	var held api.Logs
	err := m.client.call(ctx, m.request(http.MethodGet, "logs", ""), &held)
	return held.Logs, err
}

func (m *Model) encode(batch *episode.Batch) request {
	r := request{
		method: http.MethodPost, url: m.client.ingest.JoinPath("v1/ingest", m.name),
		header: http.Header{"Content-Type": {episode.ContentType}}, err: api.CheckName(m.name),
	}
	if err := checkShape(batch); err != nil {
		r.err = api.Errorf(api.InvalidBatch, "%v", err)
		return r
	}
	r.body, _ = batch.AppendBinary(nil)
	return r
}

// checkShape finds the faults that the binary encoding cannot express, such as
// mismatched lengths. The server alone knows the features, so here they are numbered.
func checkShape(batch *episode.Batch) error {
	var features []string
	if len(batch.Segments) > 0 {
		for i := range min(batch.Segments[0].States.Width, episode.MaxWidth) {
			features = append(features, fmt.Sprint(i))
		}
	}
	return batch.Check(features)
}

func (m *Model) ingest(ctx context.Context, r request) (uint64, error) {
	var ack api.Ack
	err := m.client.call(ctx, r, &ack)
	return ack.Position, err
}

// A Producer numbers the batches of one run of a process, so that each counts
// once however often it has to be sent. It is not safe for concurrent use: make
// one for each goroutine.
type Producer struct {
	// Agent and Mode go with each batch.
	Agent string
	Mode  episode.Mode

	model    *Model
	id       string
	sequence uint64 // of the last acknowledged batch
	position uint64
	pending  *request // the next batch, whose fate is unknown
}

// ErrPending is wrapped by the error of a batch that may or may not have been
// stored. The producer keeps it: call Flush, and do not Send its segments again.
var ErrPending = errors.New("the batch is not acknowledged yet")

// Producer returns a producer whose id is the label and a random suffix.
func (m *Model) Producer(label string) *Producer {
	return &Producer{model: m, id: label + "-" + strings.ToLower(rand.Text()[:16])}
}

// ID returns the id under which the model knows this producer's episodes.
func (p *Producer) ID() string { return p.id }

// Position returns that of the last acknowledged batch, for Model.Wait.
func (p *Producer) Position() uint64 { return p.position }

// Send sends the segments as the next batch, and returns once they are on disk.
// After an error that does not wrap ErrPending they have not been taken, and may
// be sent again.
func (p *Producer) Send(ctx context.Context, segments ...episode.Segment) error {
	if err := p.Flush(ctx); err != nil {
		return fmt.Errorf("the batch before this one is still unsent: %v", err) //nolint:errorlint // ErrPending would speak of this batch
	}
	r := p.model.encode(&episode.Batch{Producer: p.id, Sequence: p.sequence + 1, Agent: p.Agent, Mode: p.Mode, Segments: segments})
	p.pending = &r
	return p.Flush(ctx)
}

// Flush sends the pending batch again, if there is one, under the same sequence.
func (p *Producer) Flush(ctx context.Context) error {
	if p.pending == nil {
		return nil
	}
	position, err := p.model.ingest(ctx, *p.pending)
	switch api.CodeOf(err) {
	case api.InvalidBatch, api.InvalidName, api.TooLarge, api.UnknownModel:
		// No attempt can have stored it, so its sequence is free.
		p.pending = nil
		return err
	}
	if err != nil {
		return fmt.Errorf("%w: %w", ErrPending, err)
	}
	p.sequence, p.position, p.pending = p.sequence+1, position, nil
	return nil
}
