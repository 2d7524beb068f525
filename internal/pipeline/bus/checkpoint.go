package bus

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// checkpointTimeout allows for the snapshot of a large graph.
const checkpointTimeout = 2 * time.Minute

// checkpointName sorts by position. Each checkpoint has a name of its own, so
// that a writer that wakes after its lease has ended cannot replace a later one.
func checkpointName(before uint64) string { return fmt.Sprintf("graph-%020d", before) }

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
	if _, err := objects.PutBytes(ctx, checkpointName(before), checkpoint); err != nil {
		return classify(err)
	}
	stream, err := l.bus.js.Stream(ctx, l.stream)
	if err != nil {
		return classify(err)
	}
	if err := stream.Purge(ctx, jetstream.WithPurgeSequence(before)); err != nil {
		return classify(err)
	}
	names, err := checkpointNames(ctx, objects)
	for i := 0; err == nil && i < len(names)-1; i++ {
		err = objects.Delete(ctx, names[i])
	}
	return classify(err)
}

// checkpointNames returns at least one name, and the latest last.
func checkpointNames(ctx context.Context, objects jetstream.ObjectStore) (names []string, err error) {
	stored, err := objects.List(ctx)
	for _, object := range stored {
		names = append(names, object.Name)
	}
	slices.Sort(names)
	return names, err
}

// Checkpoint returns what the furthest Trim stored, or ErrTrimmed if there is nothing.
func (l Log) Checkpoint(ctx context.Context) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, checkpointTimeout)
	defer cancel()
	var names []string
	objects, err := l.bus.js.ObjectStore(ctx, checkpointBucket(l.id))
	if err == nil {
		names, err = checkpointNames(ctx, objects)
	}
	if errors.Is(err, jetstream.ErrBucketNotFound) || errors.Is(err, jetstream.ErrNoObjectsFound) {
		return nil, ErrTrimmed
	} else if err != nil {
		return nil, classify(err)
	}
	checkpoint, err := objects.GetBytes(ctx, names[len(names)-1])
	return checkpoint, classify(err)
}
