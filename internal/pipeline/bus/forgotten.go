package bus

import (
	"context"
	"slices"

	"github.com/brink-rl/brink/pkg/episode"
)

// Forgotten names batches that the stream holds and the model leaves out: those
// of some producers, or of an agent, up to a position. What they send later counts.
type Forgotten struct {
	Producers []string `json:"producers,omitempty"` // sorted
	Agent     string   `json:"agent,omitempty"`
	Through   uint64   `json:"through"`
}

// Covers reports whether a batch at a position is among the forgotten ones.
func (f Forgotten) Covers(position uint64, batch *episode.Batch) bool {
	if position > f.Through {
		return false
	}
	_, listed := slices.BinarySearch(f.Producers, batch.Producer)
	return listed || f.Agent != "" && f.Agent == batch.Agent
}

// Keeps reports whether a batch at a position belongs to the model's log. Every reader of the stream asks it.
func (r Record) Keeps(position uint64, batch *episode.Batch) bool {
	for _, forgotten := range r.Forgotten {
		if forgotten.Covers(position, batch) {
			return false
		}
	}
	return position >= r.From
}

// A LogVersion is equal for two records of a model if they keep the same batches.
type LogVersion struct {
	From uint64 `json:"from"`
	// Forgotten is the length of the record's list, which only grows.
	Forgotten int `json:"forgotten,omitempty"`
}

// LogVersion returns what tells the record's log from the model's earlier and later ones.
func (r Record) LogVersion() LogVersion { return LogVersion{r.From, len(r.Forgotten)} }

// At returns the record with the log that it had at an earlier version.
func (r Record) At(version LogVersion) Record {
	r.From, r.Forgotten = version.From, r.Forgotten[:min(version.Forgotten, len(r.Forgotten))]
	return r
}

// Kept is Source without the batches that the record does not keep.
func (l Log) Kept(ctx context.Context, record Record, from, through uint64) episode.Source {
	return func(each func(uint64, *episode.Batch) error) error {
		return l.Source(ctx, max(from, record.From), through)(func(position uint64, batch *episode.Batch) error {
			if !record.Keeps(position, batch) {
				return nil
			}
			return each(position, batch)
		})
	}
}
