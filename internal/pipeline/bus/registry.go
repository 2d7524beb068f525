package bus

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/brink-rl/brink/internal/retry"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/spec"
)

const (
	bucketName     = "BRINK_MODELS"
	bucketStream   = "KV_" + bucketName
	bucketSubjects = "$KV." + bucketName + "."

	// A model's record is under its name. One that is being deleted has a
	// second under its id, which hides it until its data has gone.
	modelPrefix     = "model."
	tombstonePrefix = "deleted."

	// Format 2 adds Forgotten. Only a record that has forgotten something is written in it.
	recordFormat, forgettingFormat = 1, 2
)

// A Record is what the registry holds about a model.
type Record struct {
	Format int    `json:"format"`
	Name   string `json:"name"`
	// ID is random. Streams, subjects and journals are named by it alone, so no
	// name can reach another model's, and a model made anew shares nothing with the old.
	ID      string    `json:"id"`
	Created time.Time `json:"created"`

	// Generation is the latest that was asked for. It is built with Settings,
	// from the stream's position From on, for the given Reason.
	Generation uint64       `json:"generation"`
	Settings   api.Settings `json:"settings"`
	From       uint64       `json:"from"`
	Reason     string       `json:"reason,omitempty"`
	// Forgotten lists what every generation from now on leaves out.
	Forgotten []Forgotten `json:"forgotten,omitempty"`
	// Failure says why that generation could not be built. Settings and From
	// are then those of the generation that still answers.
	Failure string `json:"failure,omitempty"`
	// Monitored is set at the model's first monitored batch. Only then does a monitor start.
	Monitored bool `json:"monitored,omitempty"`

	revision uint64
}

// A Model is a record as it stood at one moment, with the progress that all its versions share.
type Model struct {
	Record
	Schema *spec.Schema // nil where Err is set
	Err    error        // why this process cannot use the record
	*Progress
}

// registry is never changed once it is published.
type registry struct {
	byName, byID map[string]*Model
	deleted      []Record
}

// modelKey spells a name without dots, which a key may not end in or repeat.
func modelKey(name string) string { return modelPrefix + strings.ReplaceAll(name, ".", "=") }

// Models returns every model, by name.
func (b *Bus) Models() []*Model {
	return slices.SortedFunc(maps.Values(b.registry.Load().byName), func(a, b *Model) int { return strings.Compare(a.Name, b.Name) })
}

// LostRecords returns how many of the registry's records NATS cannot read from its disk.
func (b *Bus) LostRecords() int64 { return b.lostRecords.Load() }

// ByID returns a model, or nil if there is none.
func (b *Bus) ByID(id string) *Model { return b.registry.Load().byID[id] }

// ByName returns a model, or nil if this process knows of none.
func (b *Bus) ByName(name string) *Model { return b.registry.Load().byName[name] }

// Find returns a model by name. Its errors are an *api.Error or wrap ErrUnavailable.
func (b *Bus) Find(ctx context.Context, name string) (*Model, error) {
	if err := api.CheckName(name); err != nil {
		return nil, err
	}
	m := b.ByName(name)
	if m == nil {
		// Another replica may have created it a moment ago.
		if err := b.Refresh(ctx); err != nil {
			return nil, err
		}
		m = b.ByName(name)
	}
	if m == nil {
		return nil, api.Errorf(api.UnknownModel, "there is no model %q: create it with `brink load` or PUT /v1/models/%s", name, name)
	}
	return m, nil
}

// OnChange calls each with all the models now, and again after every change, until ctx ends.
func (b *Bus) OnChange(ctx context.Context, each func([]*Model)) {
	for {
		changed := b.changed.Next()
		each(b.Models())
		select {
		case <-changed:
		case <-ctx.Done():
			return
		}
	}
}

func (b *Bus) openBucket(ctx context.Context) error {
	return b.create(ctx, registryBytes, func(ctx context.Context, replicas int, size int64) (err error) {
		if b.bucket, err = b.js.KeyValue(ctx, bucketName); errors.Is(err, jetstream.ErrBucketNotFound) {
			b.bucket, err = b.js.CreateKeyValue(ctx, jetstream.KeyValueConfig{
				Bucket: bucketName, Description: "Brink's models and their settings", Replicas: replicas, MaxBytes: size,
			})
		}
		return err
	})
}

func (b *Bus) followRegistry(ctx context.Context) {
	var last retry.LastError
	for {
		outdated := b.outdated.Next()
		err := b.Refresh(ctx)
		if err == nil {
			b.unread.Store(0)
		} else {
			b.unread.Add(1)
		}
		if last.Changed(err) && err != nil && ctx.Err() == nil {
			b.log.Warn("cannot read the registry of models; going on with what is known", "error", err)
		}
		if !Await(ctx, outdated, time.Second) {
			return
		}
	}
}

// Refresh takes in every change to the registry that was made before the call.
func (b *Bus) Refresh(ctx context.Context) error {
	select {
	case b.refreshing <- struct{}{}:
		defer func() { <-b.refreshing }()
	case <-ctx.Done():
		return classify(ctx.Err())
	}
	reconnects := b.conn.Stats().Reconnects
	info, err := b.info(ctx, bucketStream)
	if errors.Is(err, ErrNoStream) {
		return fmt.Errorf("%w: the bucket %s is missing. Restore it, or restart Brink to begin with no models", ErrUnavailable, bucketName)
	}
	if err != nil {
		return err
	}
	b.created.Store(info.Created.UnixNano())
	state, count, reconnected := stateOf(info), int(info.State.Msgs), reconnects != b.reconnects
	if state.Last == b.read && count == b.count && !reconnected {
		return nil
	}
	// Reading on is not enough where the registry may be a backup, or a record has been purged.
	entries, read := maps.Clone(b.entries), b.read
	readsOn := state.Last.Position > read.Position && !reconnected
	if readsOn {
		read, err = b.readRegistry(ctx, entries, read.Position+1, state)
	}
	if err == nil && (!readsOn || len(entries) != count) {
		clear(entries)
		read, err = b.readRegistry(ctx, entries, 1, state)
	}
	if err != nil {
		return err
	}
	if lost := int64(max(count-len(entries), 0)); read == state.Last && b.lostRecords.Swap(lost) < lost {
		b.log.Error("NATS cannot read some records of the registry, so models may be missing: restore a backup", "records", lost)
	}
	b.entries, b.read, b.count, b.reconnects = entries, read, count, reconnects
	b.publishRegistry()
	if reconnected {
		b.reconnected.Notify()
	}
	return nil
}

// readRegistry enters the records from a position to at least the given end, and returns where it stopped.
func (b *Bus) readRegistry(ctx context.Context, entries map[string]Record, from uint64, end State) (Anchor, error) {
	read := end.Last
	for max(from, end.First) <= end.Last.Position {
		messages, err := b.fetchKnown(ctx, bucketStream, bucketSubjects+">", from, fetchMessages)
		if len(messages) == 0 {
			return end.Last, err
		}
		for _, message := range messages {
			key := strings.TrimPrefix(message.subject, bucketSubjects)
			entries[key] = b.decodeRecord(key, message)
			read, from = message.Anchor, message.Position+1
		}
	}
	return read, nil
}

// decodeRecord returns the zero Record for a deletion, and for a record that cannot be read.
func (b *Bus) decodeRecord(key string, message stored) Record {
	if len(message.data) == 0 {
		return Record{}
	}
	record := Record{revision: message.Position}
	if err := json.Unmarshal(message.data, &record); err != nil || !validID.MatchString(record.ID) {
		b.log.Error("ignoring a record of the registry that cannot be read", "key", key, "error", err)
		return Record{}
	}
	return record
}

func (b *Bus) publishRegistry() {
	old := b.registry.Load()
	next := &registry{byName: map[string]*Model{}, byID: map[string]*Model{}}
	var altered []*Model
	for key, record := range b.entries {
		if record.ID == "" {
			continue
		}
		if strings.HasPrefix(key, tombstonePrefix) {
			next.deleted = append(next.deleted, record)
			continue
		}
		if b.entries[tombstonePrefix+record.ID].ID != "" {
			continue
		}
		m := old.byID[record.ID]
		if m == nil || m.revision != record.revision {
			m = newModel(record, m)
			altered = append(altered, m)
		}
		next.byName[m.Name], next.byID[m.ID] = m, m
	}
	b.registry.Store(next)
	b.changed.Notify()
	for id, m := range old.byID {
		if next.byID[id] == nil {
			m.delete()
		}
	}
	for _, m := range altered {
		m.Work.Notify()
	}
}

func newModel(record Record, was *Model) *Model {
	m := &Model{Record: record}
	if was != nil {
		m.Progress = was.Progress
	} else {
		m.Progress = newProgress()
	}
	if record.Format > forgettingFormat {
		m.Err = fmt.Errorf("model %q was stored by a newer Brink, in format %d", record.Name, record.Format)
		return m
	}
	m.Schema, m.Err = spec.Compile(record.Settings.Settings)
	return m
}
