package bus

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// checkpointTimeout allows for the snapshot of a large graph.
const checkpointTimeout = 2 * time.Minute

const checkpointName = "graph"

func checkpointBucket(id string) string { return "BRINK_CHECKPOINT_" + id }

// Trim drops the messages before a position. It first stores a checkpoint that
// stands in for them, so that NATS still holds all that the journals come from.
func (l Log) Trim(ctx context.Context, before uint64, checkpoint []byte) error {
	ctx, cancel := context.WithTimeout(ctx, checkpointTimeout)
	defer cancel()
	objects, err := l.bus.js.CreateOrUpdateObjectStore(ctx, jetstream.ObjectStoreConfig{Bucket: checkpointBucket(l.id), Replicas: l.bus.options.Replicas})
	if err != nil {
		return classify(err)
	}
	if _, err := objects.PutBytes(ctx, checkpointName, checkpoint); err != nil {
		return classify(err)
	}
	stream, err := l.bus.js.Stream(ctx, l.stream)
	if err != nil {
		return classify(err)
	}
	return classify(stream.Purge(ctx, jetstream.WithPurgeSequence(before)))
}

// Checkpoint returns what the latest Trim stored, or ErrTrimmed if there is nothing.
func (l Log) Checkpoint(ctx context.Context) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, checkpointTimeout)
	defer cancel()
	var checkpoint []byte
	objects, err := l.bus.js.ObjectStore(ctx, checkpointBucket(l.id))
	if err == nil {
		checkpoint, err = objects.GetBytes(ctx, checkpointName)
	}
	if errors.Is(err, jetstream.ErrBucketNotFound) || errors.Is(err, jetstream.ErrObjectNotFound) {
		return nil, ErrTrimmed
	}
	return checkpoint, classify(err)
}
