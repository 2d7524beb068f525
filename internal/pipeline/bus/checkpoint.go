package bus

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/brink-rl/brink/internal/pipeline/objects"
)

// checkpointTimeout allows for the snapshot of a large graph.
const checkpointTimeout = 2 * time.Minute

// ErrNoCheckpoint means that a stream may have been trimmed without its checkpoint.
var ErrNoCheckpoint = errors.New("the trimmed stream has no checkpoint yet")

// checkpointName sorts by position. Each checkpoint has a name of its own, so
// that a writer that wakes after its lease has ended cannot replace a later one.
func checkpointName(before uint64) string { return fmt.Sprintf("graph-%020d", before) }

func (l Log) checkpoints() objects.Bucket { return l.bus.Objects("CHECKPOINT", l.id) }

// Trim drops the messages before a position. It first stores a checkpoint that
// stands in for them, so that NATS still holds all that the journals come from.
//
// On a full store the messages have to go first, if that makes room for the
// checkpoint. The caller's journal must therefore hold what the checkpoint does,
// and after ErrNoCheckpoint the caller must call Trim again.
func (l Log) Trim(ctx context.Context, before uint64, checkpoint []byte) error {
	ctx, cancel := context.WithTimeout(ctx, checkpointTimeout)
	defer cancel()
	start, err := l.startOf(ctx, before)
	if err != nil {
		return err
	}
	store := func() error { return l.checkpoints().Put(ctx, checkpointName(before), checkpoint) }
	err = store()
	if err == nil {
		return l.dropBefore(ctx, start, before)
	}
	if !errors.Is(err, ErrFull) || l.freedBefore(ctx, start) < int64(len(checkpoint)) {
		return err
	}
	// From here on, stopping would leave the journal as the only copy.
	ctx = context.WithoutCancel(ctx)
	if err = l.dropBefore(ctx, start, before); err == nil {
		err = untilRoom.Do(ctx, store)
	}
	if err != nil {
		return fmt.Errorf("%w: %w", ErrNoCheckpoint, err)
	}
	return nil
}

// freedBefore estimates the size of the messages before a position and of the checkpoints. It is 0 if NATS does not say.
func (l Log) freedBefore(ctx context.Context, position uint64) int64 {
	state, err := l.State(ctx)
	if err != nil || position <= state.First || state.Last.Position < state.First {
		return 0
	}
	freed := int64(state.Bytes / (state.Last.Position + 1 - state.First) * (position - state.First))
	stored, _ := l.checkpoints().List(ctx)
	for _, checkpoint := range stored {
		freed += checkpoint.Size
	}
	return freed
}

// dropBefore removes the messages before a position, and the checkpoints of earlier trims than the given one.
func (l Log) dropBefore(ctx context.Context, position, trim uint64) error {
	if position > 1 { // NATS would take less to mean everything
		if err := l.bus.purge(ctx, l.stream, jetstream.WithPurgeSequence(position)); err != nil {
			return classify(err)
		}
	}
	stored, err := l.checkpoints().List(ctx)
	for i := 0; err == nil && i < len(stored) && stored[i].Name < checkpointName(trim); i++ {
		err = l.checkpoints().Delete(ctx, stored[i].Name)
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
	checkpoint, err := l.checkpoints().Get(ctx, stored[len(stored)-1].Name)
	if errors.Is(err, objects.ErrNotFound) {
		return nil, fmt.Errorf("%w, and the checkpoint that stands in for them is damaged", ErrTrimmed)
	}
	return checkpoint, err
}
