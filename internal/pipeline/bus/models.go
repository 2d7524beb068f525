package bus

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/brink-rl/brink/internal/retry"
	"github.com/brink-rl/brink/pkg/api"
)

// ErrRaced means that another change to the model came first. Look again, and retry.
var ErrRaced = errors.New("the model was changed meanwhile")

var validID = regexp.MustCompile(`^[A-Z2-7]{20}$`)

// Create registers a model with checked settings, or returns ErrRaced if the name is taken.
func (b *Bus) Create(ctx context.Context, name string, settings api.Settings) error {
	for _, deleted := range b.Deleted() {
		if deleted.Name == name {
			if err := b.freeName(ctx, deleted); err != nil {
				return err
			}
		}
	}
	record := Record{Format: recordFormat, Name: name, ID: rand.Text()[:20], Created: time.Now().UTC(), Generation: 1, From: 1, Settings: settings}
	// The streams come first, so that a registered model always has them.
	err := b.createStreams(ctx, record)
	if err == nil {
		err = b.write(ctx, record, func(ctx context.Context, value []byte) (uint64, error) {
			return b.bucket.Create(ctx, modelKey(name), value)
		})
		if !errors.Is(err, ErrRaced) {
			return err // after any other failure the record may have been stored
		}
		if b.ByName(name) == nil && b.LostRecords() > 0 {
			err = fmt.Errorf("%w: it cannot read its record of model %q. Restore a backup, or choose another name", ErrRefused, name)
		}
	}
	if err := b.removeStreams(context.WithoutCancel(ctx), record.ID); err != nil {
		b.log.Warn("empty streams are left of a model that was not created", "id", record.ID, "error", err)
	}
	return err
}

// untilRoom is how a write to the registry waits for room that is being made.
var untilRoom = retry.Policy{First: 50 * time.Millisecond, Longest: time.Second / 2, Patience: 20 * time.Second}

// Update stores a changed copy of a model's record, or returns ErrRaced if that is no longer the latest.
//
// A full store refuses even the record that would have it trimmed. So Update
// announces a new keep_bytes, and waits for the model's writer to make room.
func (b *Bus) Update(ctx context.Context, record Record) error {
	if len(record.Forgotten) > 0 { // an older release would bring those batches back
		record.Format = max(record.Format, forgettingFormat)
	}
	keep, m := record.Settings.KeepBytes, b.ByID(record.ID)
	makesRoom := m != nil && keep > 0 && keep != m.Settings.KeepBytes
	return untilRoom.Do(ctx, func() error {
		err := b.write(ctx, record, func(ctx context.Context, value []byte) (uint64, error) {
			return b.bucket.Update(ctx, modelKey(record.Name), value, record.revision)
		})
		if !makesRoom || !errors.Is(err, ErrFull) {
			return retry.Final(err)
		}
		b.announce(noticeKeepBytes, record.ID, uint64(keep))
		return err
	})
}

// KeepBytes returns how much of its stream the model is to keep, or 0 for all.
// That is its setting, unless a new one is waiting for room in the registry.
func (m *Model) KeepBytes() uint64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	if time.Since(m.keepAskedAt) < noticeExpiry {
		return m.keepAsked
	}
	return uint64(m.Settings.KeepBytes)
}

// Delete hides a model for good, and returns its record. Its data goes with
// Purge, or beforehand if the store is too full to take the tombstone.
func (b *Bus) Delete(ctx context.Context, name string) (Record, error) {
	needsRoom := func(err error) bool { return errors.Is(err, ErrFull) || errors.Is(err, errNoLeader) }
	err := b.Refresh(ctx)
	if err != nil && !needsRoom(err) {
		return Record{}, err
	}
	m, unknown := b.Find(ctx, name)
	if unknown != nil {
		return Record{}, unknown
	}
	tombstone := Record{Format: recordFormat, Name: m.Name, ID: m.ID, Created: time.Now().UTC()}
	bury := func() error {
		return b.write(ctx, tombstone, func(ctx context.Context, value []byte) (uint64, error) {
			return b.bucket.Put(ctx, tombstonePrefix+m.ID, value)
		})
	}
	if err == nil {
		err = bury()
	}
	if !needsRoom(err) {
		return m.Record, err
	}
	// A client that leaves must not leave a model without its streams.
	ctx = context.WithoutCancel(ctx)
	if err := untilRoom.Do(ctx, func() error { return b.removeStreams(ctx, m.ID) }); err != nil {
		return m.Record, err
	}
	err = untilRoom.Do(ctx, func() error {
		if err := bury(); !errors.Is(err, ErrFull) {
			return err
		}
		// The model was too small to make room. Purging its record needs none.
		return b.write(ctx, tombstone, func(ctx context.Context, _ []byte) (uint64, error) {
			return 0, b.purge(ctx, bucketStream, jetstream.WithPurgeSubject(bucketSubjects+modelKey(name)))
		})
	})
	if err != nil {
		err = fmt.Errorf("the data of model %q has gone, but not its name: %w", name, err)
	}
	return m.Record, err
}

// Deleted returns the models whose data may not all have gone. Created is when each was deleted.
func (b *Bus) Deleted() []Record { return b.registry.Load().deleted }

// Purge removes all that NATS holds of a deleted model, but for its tombstone.
func (b *Bus) Purge(ctx context.Context, deleted Record) error {
	return errors.Join(b.freeName(ctx, deleted), b.removeStreams(ctx, deleted.ID))
}

// Forget removes the tombstone of a model that has been purged.
func (b *Bus) Forget(ctx context.Context, deleted Record) error {
	return b.write(ctx, deleted, func(ctx context.Context, _ []byte) (uint64, error) {
		return 0, b.bucket.Delete(ctx, tombstonePrefix+deleted.ID)
	})
}

// freeName removes a deleted model's record, unless a new model has taken its name.
func (b *Bus) freeName(ctx context.Context, deleted Record) error {
	key := modelKey(deleted.Name)
	b.refreshing <- struct{}{}
	record := b.entries[key]
	<-b.refreshing
	if record.ID != deleted.ID {
		return nil
	}
	return b.write(ctx, deleted, func(ctx context.Context, _ []byte) (uint64, error) {
		return 0, b.bucket.Delete(ctx, key, jetstream.LastRevision(record.revision))
	})
}

// write changes the registry, and has this process and the others read it again.
func (b *Bus) write(ctx context.Context, record Record, put func(context.Context, []byte) (uint64, error)) error {
	value, err := json.Marshal(record)
	if err != nil {
		return err
	}
	err = b.call(ctx, func(ctx context.Context) error {
		_, err := put(ctx, value)
		return err
	})
	if code := codeOf(err); code == jetstream.JSErrCodeStreamWrongLastSequence || code == codeWriteInFlight {
		err = ErrRaced
	} else if err != nil {
		return err
	}
	b.announce(noticeRegistry, "", 0)
	if stale := b.Refresh(ctx); stale != nil {
		return stale
	}
	return err
}
