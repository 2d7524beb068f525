package bus

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/brink-rl/brink/internal/pipeline/objects"

	"github.com/nats-io/nats.go/jetstream"
)

// checkpointTimeout allows for the snapshot of a large graph.
const checkpointTimeout = 2 * time.Minute

// checkpointName sorts by position. Each checkpoint has a name of its own, so
// that a writer that wakes after its lease has ended cannot replace a later one.
func checkpointName(before uint64) string { return fmt.Sprintf("graph-%020d", before) }

func (l Log) checkpoints() objects.Bucket { return l.bus.Objects("CHECKPOINT", l.id) }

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
	bucket := l.checkpoints()
	if err := bucket.Put(ctx, checkpointName(before), checkpoint); err != nil {
		return err
	}
	stored, err := bucket.List(ctx)
	for i := 0; err == nil && i < len(stored)-1; i++ {
		err = bucket.Delete(ctx, stored[i].Name)
	}
	return err
}

// Checkpoint returns what the furthest Trim stored, or ErrTrimmed if there is nothing.
func (l Log) Checkpoint(ctx context.Context) ([]byte, error) {
	stored, err := l.checkpoints().List(ctx)
	if err != nil {
		return nil, err
	}
	if len(stored) == 0 {
		return nil, ErrTrimmed
	}
	return l.checkpoints().Get(ctx, stored[len(stored)-1].Name)
}
