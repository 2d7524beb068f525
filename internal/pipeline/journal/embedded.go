package journal

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

// OpenEmbedded opens or creates a store in one file, for one process at a time.
// A file that is found damaged, now or later, is set aside for an empty one.
func OpenEmbedded(path string) (*Store, error) {
	commits := newSignals()
	file, err := openFile(path, commits.notifyAll)
	if err != nil {
		return nil, err
	}
	return &Store{backend: &embedded{db: file, commits: commits, localLeases: newLocalLeases()}, commits: commits}, nil
}

// embedded keeps each journal in a bucket of its name:
//
//	manifest              the manifest
//	changes/NUMBER        one change
//	chunks0/I, chunks1/I  the snapshot, and the next one while it is staged
//	flipped               present when chunks1 is the snapshot
type embedded struct {
	*localLeases
	db      *file
	commits *signals
}

var (
	manifestKey = []byte("manifest")
	changesKey  = []byte("changes")
	flippedKey  = []byte("flipped")
	valueKey    = []byte("value")
)

func chunkKeys(journal *bolt.Bucket) (snapshot, staged []byte) {
	if journal.Get(flippedKey) != nil {
		return []byte("chunks1"), []byte("chunks0")
	}
	return []byte("chunks0"), []byte("chunks1")
}

func (e *embedded) read(ctx context.Context, name string, after uint64, limit int) (manifest []byte, changes [][]byte, err error) {
	err = e.view(ctx, name, func(journal *bolt.Bucket) {
		manifest = bytes.Clone(journal.Get(manifestKey))
		for len(changes) < limit {
			change := getValue(journal, changesKey, after+1+uint64(len(changes)))
			if change == nil {
				break
			}
			changes = append(changes, change)
		}
	})
	return manifest, changes, err
}

func (e *embedded) manifests(ctx context.Context, names []string) (manifests [][]byte, err error) {
	manifests = make([][]byte, len(names))
	for i := 0; i < len(names) && err == nil; i++ {
		manifests[i], _, err = e.read(ctx, names[i], 0, 0)
	}
	return manifests, err
}

func (e *embedded) chunk(ctx context.Context, name string, index int) (chunk []byte, err error) {
	err = e.view(ctx, name, func(journal *bolt.Bucket) {
		snapshot, _ := chunkKeys(journal)
		chunk = getValue(journal, snapshot, uint64(index))
	})
	return chunk, err
}

func (e *embedded) stage(ctx context.Context, lease Lease, index int, chunk []byte) error {
	return e.update(ctx, lease, func(journal *bolt.Bucket) error {
		_, staged := chunkKeys(journal)
		if index == 0 {
			if err := ignoreMissing(journal.DeleteBucket(staged)); err != nil {
				return err
			}
		}
		return putValue(journal, staged, uint64(index), chunk)
	})
}

// errUnchanged rolls back a transaction that has nothing to write.
var errUnchanged = errors.New("unchanged")

func (e *embedded) swap(ctx context.Context, u update) error {
	err := e.update(ctx, u.lease, func(journal *bolt.Bucket) error {
		var err error
		switch present := journal.Get(manifestKey); {
		case bytes.Equal(present, u.new):
			return errUnchanged
		case !bytes.Equal(present, u.old):
			return errRaced
		case u.change != nil:
			err = putValue(journal, changesKey, u.number, u.change)
		case u.chunks > 0:
			err = errors.Join(promoteStaged(journal), trimChanges(journal, u.keepFrom))
		}
		return errors.Join(err, journal.Put(manifestKey, u.new))
	})
	if errors.Is(err, errUnchanged) {
		return nil
	}
	if err == nil {
		e.commits.notify(u.lease.Journal)
	}
	return err
}

func promoteStaged(journal *bolt.Bucket) error {
	snapshot, _ := chunkKeys(journal)
	if err := ignoreMissing(journal.DeleteBucket(snapshot)); err != nil {
		return err
	}
	if journal.Get(flippedKey) != nil {
		return journal.Delete(flippedKey)
	}
	return journal.Put(flippedKey, []byte{1})
}

func trimChanges(journal *bolt.Bucket, keepFrom uint64) error {
	changes := journal.Bucket(changesKey)
	if changes == nil || keepFrom == 0 {
		return ignoreMissing(journal.DeleteBucket(changesKey))
	}
	var stale [][]byte
	cursor, end := changes.Cursor(), numberKey(keepFrom)
	for key, _ := cursor.First(); key != nil && bytes.Compare(key, end) < 0; key, _ = cursor.Next() {
		stale = append(stale, bytes.Clone(key))
	}
	for _, key := range stale {
		if err := changes.DeleteBucket(key); err != nil {
			return err
		}
	}
	return nil
}

func (e *embedded) remove(_ context.Context, name string) error {
	defer e.commits.notify(name)
	return e.db.Update(func(tx *bolt.Tx) error {
		e.revoke(name)
		return ignoreMissing(tx.DeleteBucket([]byte(name)))
	})
}

func (e *embedded) ping(context.Context) error {
	return e.db.View(func(*bolt.Tx) error { return nil })
}

func (e *embedded) close() error { return e.db.Close() }

// view calls read with a journal's bucket, if there is one.
func (e *embedded) view(ctx context.Context, name string, read func(*bolt.Bucket)) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	return e.db.View(func(tx *bolt.Tx) error {
		if journal := tx.Bucket([]byte(name)); journal != nil {
			read(journal)
		}
		return nil
	})
}

// update checks the fence and calls write in one transaction. Transactions run
// one at a time, so a later lease's writes cannot come before this one's.
func (e *embedded) update(ctx context.Context, lease Lease, write func(*bolt.Bucket) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	return e.db.Update(func(tx *bolt.Tx) error {
		if lease.Fence != "" && !e.holds(lease) {
			return ErrFenced
		}
		journal, err := tx.CreateBucketIfNotExists([]byte(lease.Journal))
		if err != nil {
			return err
		}
		return write(journal)
	})
}

// putValue gives each value a bucket of its own. In a shared one, bbolt would
// write a large value again whenever it added a neighbour.
func putValue(journal *bolt.Bucket, list []byte, number uint64, value []byte) error {
	values, err := journal.CreateBucketIfNotExists(list)
	if err != nil {
		return err
	}
	own, err := values.CreateBucketIfNotExists(numberKey(number))
	if err != nil {
		return err
	}
	return own.Put(valueKey, value)
}

// getValue returns a copy of what putValue stored, or nil.
func getValue(journal *bolt.Bucket, list []byte, number uint64) []byte {
	if values := journal.Bucket(list); values != nil {
		if own := values.Bucket(numberKey(number)); own != nil {
			return bytes.Clone(own.Get(valueKey))
		}
	}
	return nil
}

func numberKey(number uint64) []byte { return binary.BigEndian.AppendUint64(nil, number) }

func ignoreMissing(err error) error {
	if errors.Is(err, bolterrors.ErrBucketNotFound) {
		return nil
	}
	return err
}
