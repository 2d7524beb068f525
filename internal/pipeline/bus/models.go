package bus

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"regexp"
	"time"

	"github.com/nats-io/nats.go/jetstream"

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
	}
	if err := b.removeStreams(context.WithoutCancel(ctx), record.ID); err != nil {
		b.log.Warn("empty streams are left of a model that was not created", "id", record.ID, "error", err)
	}
	return err
}

// Update stores a changed copy of a model's record, or returns ErrRaced if that is no longer the latest.
func (b *Bus) Update(ctx context.Context, record Record) error {
	return b.write(ctx, record, func(ctx context.Context, value []byte) (uint64, error) {
		return b.bucket.Update(ctx, modelKey(record.Name), value, record.revision)
	})
}

// Delete hides a model for good. Its data goes with Purge.
func (b *Bus) Delete(ctx context.Context, record Record) error {
	tombstone := Record{Format: recordFormat, Name: record.Name, ID: record.ID, Created: time.Now().UTC()}
	return b.write(ctx, tombstone, func(ctx context.Context, value []byte) (uint64, error) {
		return b.bucket.Put(ctx, tombstonePrefix+record.ID, value)
	})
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
	if wrongSequence(err) {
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

// wrongSequence reports whether a write was refused because another came before it.
func wrongSequence(err error) bool {
	const codeOneInFlight = 10164 // a cluster's answer while the other is still being replicated
	refusal, ok := errors.AsType[*jetstream.APIError](err)
	return ok && (refusal.ErrorCode == jetstream.JSErrCodeStreamWrongLastSequence || refusal.ErrorCode == codeOneInFlight)
}

func (b *Bus) createStreams(ctx context.Context, record Record) error {
	batches, alerts := b.Log(record.ID), b.Alerts(record.ID)
	for _, config := range []jetstream.StreamConfig{
		// No limit of age or of messages for a subject: either would drop batches even under DiscardNew.
		{Name: batches.stream, Subjects: []string{batches.subject}, Discard: jetstream.DiscardNew, MaxBytes: b.options.MaxBytes, DenyDelete: true},
		{Name: alerts.stream, Subjects: []string{alerts.subject, alerts.markSubject}, MaxMsgsPerSubject: api.KeptAlerts, AllowRollup: true},
	} {
		config.Description, config.Replicas, config.AllowDirect = "Brink model "+record.Name, b.options.Replicas, true
		err := b.call(ctx, func(ctx context.Context) error {
			_, err := b.js.CreateStream(ctx, config)
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (b *Bus) removeStreams(ctx context.Context, id string) error {
	var failures error
	for _, stream := range []string{b.Log(id).stream, b.Alerts(id).stream, "OBJ_" + checkpointBucket(id)} {
		err := b.call(ctx, func(ctx context.Context) error { return b.js.DeleteStream(ctx, stream) })
		if !errors.Is(err, ErrNoStream) {
			failures = errors.Join(failures, err)
		}
	}
	return failures
}
