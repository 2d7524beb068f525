package bus

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/brink-rl/brink/internal/pipeline/objects"
)

// Forecasts is the kind of object that every model has. Its bucket is made with
// the model, so that a model for which NATS has no streams left is refused at once.
const Forecasts = "FORECASTS"

// Objects returns a model's bucket for one kind of object, such as Forecasts.
// It goes when the model is purged. The caller bounds it, with Evict or Delete.
func (b *Bus) Objects(kind, id string) objects.Bucket {
	name := "BRINK_" + kind + "_" + id
	return objects.Bucket{
		Name: name, JetStream: b.js, ChunkBytes: min(b.PayloadBytes(), 128<<10), Classify: classify, Scan: b.scanSubject,
		Prepare: func(ctx context.Context, bytes int64) (jetstream.ObjectStore, error) {
			return b.prepareBucket(ctx, name, bytes)
		},
	}
}

// prepareBucket opens a bucket with room for so many more bytes. NATS reserves
// a bucket's size, so one that must have a size starts small and grows.
func (b *Bus) prepareBucket(ctx context.Context, name string, bytes int64) (jetstream.ObjectStore, error) {
	store, err := b.CreateObjectStore(ctx, name, smallestBytes)
	if err != nil {
		return nil, err
	}
	return store, b.resize(ctx, "OBJ_"+name, func(limit, used int64) int64 {
		if limit < 0 {
			return limit
		}
		return max(limit, used+bytes*9/8+smallestBytes/2)
	})
}

// scanSubject calls each with every message on a subject that can be read. A stream that does not exist has none.
func (b *Bus) scanSubject(ctx context.Context, stream, subject string, each func([]byte, time.Time)) error {
	state, err := b.state(ctx, stream)
	for from := state.First; err == nil && from <= state.Last.Position; {
		var found []stored
		if found, err = b.fetch(ctx, stream, subject, from, fetchMessages); err == nil && len(found) == 0 {
			found, err = b.askLeader(ctx, stream, subject, from) // the replica may be behind
		}
		if len(found) == 0 {
			break
		}
		for _, message := range found {
			each(message.data, message.Time())
			from = message.Position + 1
		}
	}
	if errors.Is(err, ErrNoStream) {
		return nil
	}
	return err
}

// JetStream returns the bus's client, for the packages that keep streams of their own.
func (b *Bus) JetStream() jetstream.JetStream { return b.js }

// Classify turns an error of that client into one of this package's.
func Classify(err error) error { return classify(err) }
