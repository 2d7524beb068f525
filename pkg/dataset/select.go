package dataset

import (
	"context"

	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/spec"
)

// Select returns the log of the episodes that keep accepts, by the ordinals that
// Read gives them. It has no batch that was sent twice or that fails the schema's check.
func Select(ctx context.Context, schema *spec.Schema, source episode.Source, keep func(ordinal int64) bool) episode.Source {
	return func(each func(uint64, *episode.Batch) error) error {
		r, sequences := NewReader(schema, Options{}), map[string]uint64{}
		return source(func(position uint64, batch *episode.Batch) error {
			runs, _, err := r.admit(position, batch)
			if err != nil {
				return err
			}
			part := &episode.Batch{Producer: batch.Producer, Agent: batch.Agent, Mode: batch.Mode, Sequence: sequences[batch.Producer] + 1}
			for _, run := range runs {
				if keep(run.Ordinal) {
					part.Segments = append(part.Segments, *run.Segment)
				}
			}
			if err := ctx.Err(); err != nil || len(part.Segments) == 0 {
				return err
			}
			sequences[batch.Producer]++
			return each(position, part)
		})
	}
}
