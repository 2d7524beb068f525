package explain

import (
	"context"
	"encoding/binary"
	"io"

	"github.com/brink-rl/brink/internal/export"
	"github.com/brink-rl/brink/internal/pipeline/bus"
	"github.com/brink-rl/brink/internal/platform/httpapi"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/episode"
)

type exportInput struct {
	ModelPath
	Format string `query:"format" enum:"csv,batches" default:"csv" doc:"A row for each state, or binary batches that each follow their length as a u32."`
}

func (s *Service) export(ctx context.Context, in *exportInput) (httpapi.Download, error) {
	m, state, err := s.latest(ctx, in.Model)
	if err != nil {
		return httpapi.Download{}, err
	}
	log, err := export.Open(s.accepted(ctx, m, state.First, state.Last.Position))
	if err != nil {
		return httpapi.Download{}, err
	}
	if log.IsEmpty() {
		return httpapi.Download{}, api.Errorf(api.EmptyModel, "model %q holds no learned episodes to export", m.Name)
	}
	if in.Format == "csv" {
		return httpapi.Download{Type: "text/csv; charset=utf-8", Write: func(w io.Writer) error { return log.WriteCSV(w, m.Settings.Features) }}, nil
	}
	return httpapi.Download{Type: "application/octet-stream", Write: func(w io.Writer) error {
		var frame []byte
		return log.Batches(func(_ uint64, batch *episode.Batch) error {
			frame, _ = batch.AppendBinary(binary.LittleEndian.AppendUint32(frame[:0], uint32(batch.Size())))
			_, err := w.Write(frame)
			return err
		})
	}}, nil
}

// latest returns a model's record and the extent of its stream, as they are now.
func (s *Service) latest(ctx context.Context, name string) (*bus.Model, bus.State, error) {
	if err := s.bus.Refresh(ctx); err != nil {
		return nil, bus.State{}, err
	}
	m, err := s.bus.Find(ctx, name)
	if err != nil {
		return nil, bus.State{}, err
	}
	if m.Err != nil {
		return nil, bus.State{}, api.Errorf(api.Unavailable, "%v", m.Err)
	}
	state, err := s.bus.Log(m.ID).State(ctx)
	return m, state, err
}

// accepted returns the batches between two positions that a model keeps and does not reject.
func (s *Service) accepted(ctx context.Context, m *bus.Model, from, through uint64) episode.Source {
	return func(each func(uint64, *episode.Batch) error) error {
		return s.bus.Log(m.ID).Kept(ctx, m.Record, from, through)(func(position uint64, batch *episode.Batch) error {
			if fits := m.Schema.Check(batch) == nil; !fits {
				return nil
			}
			return each(position, batch)
		})
	}
}
