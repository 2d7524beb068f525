package journal

import (
	"context"
	"errors"
	"time"
)

// A backend stores bytes and makes each of these calls atomic. What the bytes
// mean, and every check on them, is the Store's business. Any call may be
// carried out twice, as happens when a reply is lost.
type backend interface {
	// hold gives each lease to its fence for ttl, and returns those that it could not.
	// It extends a fence's own lease, and takes a free one only if asked to.
	hold(ctx context.Context, leases []Lease, ttl time.Duration, take bool) (refused []Lease, err error)

	// attend keeps a member in a group for ttl and returns the live members.
	attend(ctx context.Context, group, member string, ttl time.Duration) ([]string, error)

	// read returns the manifest, which is empty if there is none, and up to
	// limit consecutive changes that follow the given record number.
	read(ctx context.Context, name string, after uint64, limit int) (manifest []byte, changes [][]byte, err error)

	// manifests returns the manifest of each journal, empty where there is none.
	manifests(ctx context.Context, names []string) ([][]byte, error)

	// stage stores one chunk of the next snapshot, or returns ErrFenced.
	// Chunk 0 discards whatever was staged before.
	stage(ctx context.Context, lease Lease, index int, chunk []byte) error

	// chunk returns one chunk of the present snapshot, empty if it is missing.
	chunk(ctx context.Context, name string, index int) ([]byte, error)

	// swap applies an update and signals the followers, or returns ErrFenced
	// or errRaced. It succeeds if the update has been applied already.
	swap(ctx context.Context, u update) error

	remove(ctx context.Context, name string) error
	ping(ctx context.Context) error
	close() error
}

// errRaced means that the manifest or the staged chunks changed under an update.
var errRaced = errors.New("journal changed during a commit")

// An update replaces a journal's manifest, together with what it describes.
type update struct {
	lease    Lease // with no fence when a reader marks the journal as corrupt
	old, new []byte

	change []byte // appended under number, unless nil
	number uint64

	chunks   int    // if positive, so many staged chunks become the snapshot
	keepFrom uint64 // and earlier changes are dropped; 0 drops them all
}
