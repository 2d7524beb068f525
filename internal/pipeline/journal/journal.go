// Package journal keeps named, fenced, append-only logs, through which one
// stage of Brink hands its state to its followers and to its own successor.
//
// A journal is a snapshot followed by changes. Both are opaque, and each says
// which offset of the model's stream it reaches. One writer at a time holds
// the journal's lease and commits; any number of followers read.
//
// A journal holds nothing that the stream cannot give again, so it need not
// survive every fault. It must only never lie. Each record's checksum covers
// its predecessor's, which makes a [Cursor] the name of a whole history: a
// store that was emptied, rewound or damaged is noticed by the next call.
package journal

import (
	"context"
	"errors"
	"fmt"
	"regexp"
)

var (
	// ErrHeld is returned by Acquire while another lease on the journal lasts.
	ErrHeld = errors.New("journal is leased to another writer")

	// ErrFenced means that the lease expired, was released, or was lost with
	// the store's data. Its holder must stop writing.
	ErrFenced = errors.New("journal lease has ended")

	// ErrDiverged means that a cursor is not where its holder believes: the
	// store was emptied or rewound, or the journal was deleted. A follower
	// starts again from the zero cursor. So does a writer, unless it commits a
	// Reset after the present Head.
	ErrDiverged = errors.New("journal no longer matches the cursor")

	// ErrCorrupt means that stored bytes fail their checksum or are missing.
	// The first reader to notice marks the journal, so that the writer learns
	// of it too. Every call then fails in this way until a Reset is committed.
	ErrCorrupt = errors.New("journal is corrupt")
)

// A Cursor names a record and the history that led to it. The zero Cursor
// stands before the first record.
type Cursor struct {
	Number uint64 // counts records from 1; used again if the store loses data
	Sum    uint64 // checksum of this record and, through it, of all before
	Offset uint64 // the stream offset that the record reaches
}

// Kind says how an entry relates to those before it.
type Kind uint8

const (
	// Change applies on top of the previous record.
	Change Kind = iota

	// Compaction is a snapshot that equals all records so far. It adds no
	// record and leaves the head's cursor as it is. Changes are kept back to
	// the snapshot before it, so only a follower further behind loads it.
	Compaction

	// Reset is a snapshot that replaces all records so far, and that every
	// follower loads. A journal begins with one.
	Reset
)

// An Entry is what a writer commits.
type Entry struct {
	Kind   Kind
	Offset uint64 // ignored for a Compaction, which stands at the head
	Data   []byte
}

// A Record is what a follower reads. The follower owns Data.
type Record struct {
	Cursor   Cursor
	Snapshot bool // Data replaces the follower's state instead of changing it
	Data     []byte
}

// Head describes the end of a journal. It is zero for an empty one.
type Head struct {
	Cursor        Cursor
	SnapshotBytes uint64
	ChangeBytes   uint64 // stored since the snapshot
}

// CompactionDue reports whether the changes have outgrown the snapshot. A
// writer that compacts whenever they have writes each byte about twice, and
// keeps its journal within about three times the size of its state.
func (h Head) CompactionDue() bool {
	const worthwhile = 256 << 10
	return h.ChangeBytes > max(h.SnapshotBytes, worthwhile)
}

// A Store holds journals and their leases. It is safe for concurrent use.
type Store struct {
	backend backend
	commits *signals
}

// Ping reports whether the store can be reached.
func (s *Store) Ping(ctx context.Context) error { return s.backend.ping(ctx) }

// Close releases the store's file or connections.
func (s *Store) Close() error { return s.backend.close() }

// Head returns the end of a journal without reading its records.
func (s *Store) Head(ctx context.Context, name string) (Head, error) {
	m, _, err := s.manifest(ctx, name)
	return m.head(), err
}

// Heads returns the ends of many journals in one call. It leaves out those that are damaged.
func (s *Store) Heads(ctx context.Context, names []string) (map[string]Cursor, error) {
	if len(names) == 0 {
		return nil, nil
	}
	stored, err := s.backend.manifests(ctx, names)
	if err != nil {
		return nil, err
	}
	heads := make(map[string]Cursor, len(names))
	for i, name := range names {
		if m, err := decodeManifest(name, stored[i]); err == nil {
			heads[name] = m.Head
		}
	}
	return heads, nil
}

// Verify reports whether a journal still ends at the cursor, and is not known
// to be corrupt. A writer with nothing to commit calls it when Wait returns,
// so that a repair does not wait for the next batch.
func (s *Store) Verify(ctx context.Context, name string, at Cursor) error {
	head, err := s.Head(ctx, name)
	if err == nil && head.Cursor != at {
		return diverged(name, at, head.Cursor)
	}
	return err
}

// Delete removes a journal, if it exists, and ends its lease.
func (s *Store) Delete(ctx context.Context, name string) error {
	if err := checkName(name); err != nil {
		return err
	}
	return s.backend.remove(ctx, name)
}

// validName leaves out the braces that delimit a name in a Redis key.
var validName = regexp.MustCompile(`^[A-Za-z0-9_.:/-]{1,200}$`)

func checkName(name string) error {
	if !validName.MatchString(name) {
		return fmt.Errorf("journal name %q must be 1 to 200 letters, digits or any of _.:/-", name)
	}
	return nil
}

func diverged(name string, want, head Cursor) error {
	return fmt.Errorf("%w: %s ends at record %d (%016x) and the cursor is at %d (%016x)",
		ErrDiverged, name, head.Number, head.Sum, want.Number, want.Sum)
}
