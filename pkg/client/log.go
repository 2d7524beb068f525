package client

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/episode"
)

// Forget starts a new generation without what some producers, an agent or a log
// file have sent so far. The old one answers until Wait returns.
func (m *Model) Forget(ctx context.Context, what api.Forget) (api.Status, error) {
	r := m.request(http.MethodPost, "forget", "").withJSON(what)
	r.once = true
	return m.status(ctx, r)
}

// Overlaps says which of the model's log files share steps with the outlined logs.
func (m *Model) Overlaps(ctx context.Context, c api.Comparison) (api.Overlaps, error) {
	var answer api.Overlaps
	err := m.client.call(ctx, m.request(http.MethodPost, "overlaps", "").withJSON(c), &answer)
	return answer, err
}

// Export returns the episodes that the model has learned, in its order, with unique
// names and one end each. Each reading of the source is a request, and shows the model as it is then.
func (m *Model) Export(ctx context.Context) episode.Source {
	return func(each func(uint64, *episode.Batch) error) error {
		return m.download(ctx, "batches", func(body io.Reader) error {
			for {
				batch, err := readFrame(body)
				if batch == nil {
					return err
				}
				if err := each(batch.Sequence, batch); err != nil {
					return err
				}
			}
		})
	}
}

// ExportCSV writes the same episodes as Export, with a row for each state.
func (m *Model) ExportCSV(ctx context.Context, to io.Writer) error {
	return m.download(ctx, "csv", func(body io.Reader) error {
		_, err := io.Copy(to, body)
		return err
	})
}

func (m *Model) download(ctx context.Context, format string, read func(io.Reader) error) error {
	return m.client.retry(ctx, func() error {
		response, err := m.client.send(ctx, m.request(http.MethodGet, "export", "format="+format))
		if err != nil {
			return err
		}
		defer response.Body.Close()
		err = read(response.Body)
		if errors.Is(err, io.ErrUnexpectedEOF) {
			return fmt.Errorf("the server broke the export off, so try again: %w", err)
		}
		return err
	})
}

// readFrame reads a batch after its length. It returns no batch and no error at the end.
func readFrame(r io.Reader) (*episode.Batch, error) {
	var size uint32
	if err := binary.Read(r, binary.LittleEndian, &size); err != nil {
		if errors.Is(err, io.EOF) {
			err = nil
		}
		return nil, err
	}
	if size > episode.MaxBatchBytes {
		return nil, fmt.Errorf("the export holds a batch of %d bytes, which Brink never sends", size)
	}
	data, batch := make([]byte, size), &episode.Batch{}
	if _, err := io.ReadFull(r, data); err != nil {
		return nil, err
	}
	if err := batch.UnmarshalBinary(data); err != nil {
		return nil, err
	}
	return batch, nil
}
