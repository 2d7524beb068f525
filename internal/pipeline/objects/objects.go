// Package objects keeps named byte strings of any length in a bucket of the
// JetStream object store: a model's checkpoints, its forecasts, or the results of
// its studies. Each kind has a bucket of its own, so none can crowd out another.
// bus.Bus.Objects returns one.
package objects

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	// transferTimeout bounds a Put or Get, and allows for the snapshot of a large graph.
	transferTimeout = 2 * time.Minute
	callTimeout     = 5 * time.Second
)

// ErrNotFound means that there is no such object.
var ErrNotFound = errors.New("there is no such object")

// A Bucket is safe for concurrent use. It costs NATS nothing until the first Put.
type Bucket struct {
	Name       string
	JetStream  jetstream.JetStream
	ChunkBytes int // the most that one message holds
	// Prepare opens the bucket, which it makes or enlarges to take so many more bytes.
	Prepare func(ctx context.Context, bytes int64) (jetstream.ObjectStore, error)
	// Scan calls each with the messages on a subject of a stream, if that exists.
	Scan func(ctx context.Context, stream, subject string, each func(data []byte, stored time.Time)) error
	// Classify turns an error of NATS into one of the caller's.
	Classify func(error) error
}

// Info describes an object.
type Info struct {
	Name   string
	ID     string // differs for each Put
	Size   int64
	Stored time.Time
}

func infoOf(o *jetstream.ObjectInfo) Info { return Info{o.Name, o.NUID, int64(o.Size), o.ModTime} }

// These are the names that the object store's specification gives a bucket's parts.
func (b Bucket) stream() string                { return "OBJ_" + b.Name }
func (b Bucket) chunkSubject(id string) string { return "$O." + b.Name + ".C." + id }
func (b Bucket) infoSubject(name string) string {
	return "$O." + b.Name + ".M." + base64.URLEncoding.EncodeToString([]byte(name))
}

func (b Bucket) noticeSubject() string { return "brink.objects." + b.Name }

func (b Bucket) classify(err error) error {
	for _, absent := range []error{ErrNotFound, jetstream.ErrBucketNotFound, jetstream.ErrStreamNotFound, jetstream.ErrObjectNotFound} {
		if errors.Is(err, absent) {
			return ErrNotFound
		}
	}
	return b.Classify(err)
}

// Put stores an object in place of any of that name, and tells those who Watch.
// If it fails, the earlier object may be gone too.
func (b Bucket) Put(ctx context.Context, name string, data []byte) error {
	ctx, cancel := context.WithTimeout(ctx, transferTimeout)
	defer cancel()
	store, err := b.Prepare(ctx, int64(len(data)))
	if err != nil {
		return err
	}
	meta := jetstream.ObjectMeta{Name: name, Opts: &jetstream.ObjectMetaOptions{ChunkSize: uint32(b.ChunkBytes)}}
	if _, err := store.Put(ctx, meta, bytes.NewReader(data)); err != nil {
		// A full bucket may have refused a chunk, and still taken the small entry that lists the object.
		if info, unknown := b.Stat(ctx, name); unknown == nil && b.lacksChunks(ctx, info) {
			_ = b.Delete(ctx, name) // Get does not find it either way
		}
		return b.Classify(err)
	}
	_ = b.JetStream.Conn().Publish(b.noticeSubject(), nil) // see Watch for a notice that is lost
	return nil
}

// Replace is Put for a bucket that is a cache. While a name's entry is damaged,
// NATS drops each new entry in its place, so Replace then empties the bucket.
func (b Bucket) Replace(ctx context.Context, name string, data []byte) error {
	if err := b.Put(ctx, name, data); err != nil {
		return err
	}
	listed, err := b.List(ctx)
	if err != nil || slices.ContainsFunc(listed, func(info Info) bool { return info.Name == name }) {
		return err
	}
	stream, err := b.JetStream.Stream(ctx, b.stream())
	if err == nil {
		err = stream.Purge(ctx)
	}
	if err != nil {
		return b.Classify(err)
	}
	return b.Put(ctx, name, data)
}

// Stat describes an object, or returns ErrNotFound.
func (b Bucket) Stat(ctx context.Context, name string) (Info, error) {
	object, err := b.stat(ctx, name)
	if err != nil {
		return Info{}, err
	}
	return infoOf(object), nil
}

func (b Bucket) stat(ctx context.Context, name string) (*jetstream.ObjectInfo, error) {
	if !b.JetStream.Conn().IsConnected() {
		return nil, b.Classify(nats.ErrDisconnected)
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	store, err := b.JetStream.ObjectStore(ctx, b.Name)
	if err != nil {
		return nil, b.classify(err)
	}
	object, err := store.GetInfo(ctx, name)
	return object, b.classify(err)
}

// Get returns an object that has been checked against its digest. It returns
// ErrNotFound also for one that lacks a chunk, for which the library's own reader would wait.
func (b Bucket) Get(ctx context.Context, name string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, transferTimeout)
	defer cancel()
	for previous := ""; ; {
		object, err := b.stat(ctx, name)
		if err != nil {
			return nil, err
		}
		if object.NUID == previous {
			return nil, ErrNotFound
		}
		data := make([]byte, 0, object.Size)
		err = b.Scan(ctx, b.stream(), b.chunkSubject(object.NUID), func(chunk []byte, _ time.Time) { data = append(data, chunk...) })
		if err != nil {
			return nil, err
		}
		digest := sha256.New()
		digest.Write(data)
		if jetstream.GetObjectDigestValue(digest) == object.Digest {
			return data, nil
		}
		previous = object.NUID // it may have been replaced meanwhile
	}
}

func (b Bucket) lacksChunks(ctx context.Context, info Info) bool {
	stream, err := b.JetStream.Stream(ctx, b.stream())
	if err == nil {
		_, err = stream.GetLastMsgForSubject(ctx, b.chunkSubject(info.ID))
	}
	return info.Size > 0 && (errors.Is(err, jetstream.ErrMsgNotFound) || errors.Is(err, jetstream.ErrStreamNotFound))
}

// List describes every object, in the order of their names. It leaves out one whose
// entry is damaged, for which the library's own listing would wait for ever.
func (b Bucket) List(ctx context.Context) ([]Info, error) {
	var infos []Info
	err := b.Scan(ctx, b.stream(), "$O."+b.Name+".M.>", func(entry []byte, stored time.Time) {
		var object jetstream.ObjectInfo
		if json.Unmarshal(entry, &object) == nil && !object.Deleted {
			object.ModTime = stored
			infos = slices.DeleteFunc(infos, func(replaced Info) bool { return replaced.Name == object.Name })
			infos = append(infos, infoOf(&object))
		}
	})
	slices.SortFunc(infos, func(a, b Info) int { return strings.Compare(a.Name, b.Name) })
	return infos, err
}

// Delete removes an object, if there is one. It purges, where the library would
// write a tombstone, so it works on a full store and leaves nothing behind.
func (b Bucket) Delete(ctx context.Context, name string) error {
	info, err := b.Stat(ctx, name)
	if errors.Is(err, ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	stream, err := b.JetStream.Stream(ctx, b.stream())
	if err == nil {
		err = stream.Purge(ctx, jetstream.WithPurgeSubject(b.infoSubject(name)))
	}
	if err == nil {
		err = stream.Purge(ctx, jetstream.WithPurgeSubject(b.chunkSubject(info.ID)))
	}
	return b.Classify(err)
}

// Evict deletes all but the most recently stored objects that fit a count and a
// number of bytes. It also frees what a process that died during a Put has left.
func (b Bucket) Evict(ctx context.Context, count int, room int64) error {
	infos, err := b.List(ctx)
	if err != nil {
		return err
	}
	slices.SortFunc(infos, func(a, b Info) int { return b.Stored.Compare(a.Stored) })
	for i, info := range infos {
		room -= info.Size
		if i >= count || room < 0 {
			if err := b.Delete(ctx, info.Name); err != nil {
				return err
			}
		}
	}
	return b.Classify(b.purgeOrphans(ctx, infos))
}

// purgeOrphans removes the chunks that belong to no listed object, and are too old for a Put that is under way.
func (b Bucket) purgeOrphans(ctx context.Context, listed []Info) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	stream, err := b.JetStream.Stream(ctx, b.stream())
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	details, err := stream.Info(ctx, jetstream.WithSubjectFilter(b.chunkSubject(">")))
	if err != nil {
		return err
	}
	for _, info := range listed {
		delete(details.State.Subjects, b.chunkSubject(info.ID))
	}
	for subject := range details.State.Subjects {
		last, err := stream.GetLastMsgForSubject(ctx, subject)
		if err != nil || details.TimeStamp.Sub(last.Time) < 2*transferTimeout {
			continue
		}
		if err := stream.Purge(ctx, jetstream.WithPurgeSubject(subject)); err != nil {
			return err
		}
	}
	return nil
}

// Watch returns a channel that receives after a Put by any process, until ctx
// ends. Notices are lost while the connection is down, so it also receives after
// each new connection. Call it before looking at the bucket.
func (b Bucket) Watch(ctx context.Context) (<-chan struct{}, error) {
	changed := make(chan struct{}, 1)
	notify := func() {
		select {
		case changed <- struct{}{}:
		default:
		}
	}
	conn := b.JetStream.Conn()
	notices, err := conn.Subscribe(b.noticeSubject(), func(*nats.Msg) { notify() })
	if err != nil {
		return nil, b.Classify(err)
	}
	connected := conn.StatusChanged(nats.CONNECTED)
	go func() {
		defer notices.Unsubscribe() //nolint:errcheck // the connection may be closed already
		defer conn.RemoveStatusListener(connected)
		for {
			select {
			case _, open := <-connected:
				if !open {
					return
				}
				notify()
			case <-ctx.Done():
				return
			}
		}
	}()
	return changed, nil
}
