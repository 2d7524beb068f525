package bus

import (
	"bytes"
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
//
// On a full store the messages have to go first, if that makes room for the
// checkpoint. The caller's journal must therefore hold what the checkpoint does.
func (l Log) Trim(ctx context.Context, before uint64, checkpoint []byte) error {
	ctx, cancel := context.WithTimeout(ctx, checkpointTimeout)
	defer cancel()
	start, err := l.startOf(ctx, before)
	if err != nil {
		return err
	}
	err = l.storeCheckpoint(ctx, before, checkpoint)
	if err == nil {
		return l.purge(ctx, start)
	}
	if !errors.Is(err, ErrFull) {
		return err
	}
	state, stateErr := l.State(ctx)
	if stateErr != nil || state.bytesBefore(start) < uint64(len(checkpoint)) {
		return err
	}
	// From here on, stopping would leave the journal as the only copy.
	ctx = context.WithoutCancel(ctx)
	if err := l.purge(ctx, start); err != nil {
		return err
	}
	return untilRoom.Do(ctx, func() error { return l.storeCheckpoint(ctx, before, checkpoint) })
}

// bytesBefore estimates the size of the messages before a position.
func (s State) bytesBefore(position uint64) uint64 {
	if position <= s.First || s.Last.Position < s.First {
		return 0
	}
	return s.Bytes / (s.Last.Position + 1 - s.First) * (position - s.First)
}

func (l Log) purge(ctx context.Context, before uint64) error {
	if before <= 1 { // NATS would take 0 to mean everything
		return nil
	}
	return classify(l.bus.purge(ctx, l.stream, jetstream.WithPurgeSequence(before)))
}

// storeCheckpoint stores a checkpoint, and removes all but the latest.
func (l Log) storeCheckpoint(ctx context.Context, before uint64, checkpoint []byte) error {
	objects, err := l.bus.CreateObjectStore(ctx, checkpointBucket(l.id), smallestBytes)
	if err != nil {
		return err
	}
	err = l.bus.resize(ctx, "OBJ_"+checkpointBucket(l.id), func(limit, used int64) int64 {
		if limit < 0 {
			return limit
		}
		return max(limit, used+int64(len(checkpoint))*9/8+smallestBytes/2)
	})
	if err != nil {
		return err
	}
	meta := jetstream.ObjectMeta{Name: checkpointName(before), Opts: &jetstream.ObjectMetaOptions{ChunkSize: uint32(min(l.bus.PayloadBytes(), 128<<10))}}
	if _, err := objects.Put(ctx, meta, bytes.NewReader(checkpoint)); err != nil {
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
