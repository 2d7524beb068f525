package journal

import (
	"context"
	"errors"
	"fmt"
)

// Commit adds an entry to the leased journal, which must end at after, and
// returns the new head. The entry is stored whole or not at all.
//
// It returns ErrFenced if the lease has ended, ErrDiverged if the journal ends
// elsewhere, and ErrCorrupt if only a Reset can mend it; such a Reset may come
// after any cursor. Any other error leaves the outcome unknown: make the same
// call again, which succeeds whether or not the first took effect.
func (s *Store) Commit(ctx context.Context, lease Lease, after Cursor, entry Entry) (Head, error) {
	if err := lease.check(); err != nil {
		return Head{}, err
	}
	if entry.Kind > Reset {
		return Head{}, fmt.Errorf("journal %s: unknown kind of entry %d", lease.Journal, entry.Kind)
	}
	if entry.Kind != Reset && after == (Cursor{}) {
		return Head{}, fmt.Errorf("journal %s must begin with a Reset", lease.Journal)
	}
	for {
		head, err := s.commitOnce(ctx, lease, after, entry)
		if !errors.Is(err, errRaced) {
			return head, err
		}
	}
}

func (s *Store) commitOnce(ctx context.Context, lease Lease, after Cursor, entry Entry) (Head, error) {
	name := lease.Journal
	m, stored, err := s.manifest(ctx, name)
	if errors.Is(err, ErrCorrupt) && entry.Kind == Reset {
		m = manifest{Head: after}
	} else if err != nil {
		return Head{}, err
	}

	next, u := plan(name, m, after, entry)
	u.lease, u.old = lease, stored
	repeated := m.Head == next.Head && (entry.Kind != Compaction || m.Snapshot == after)
	switch {
	case repeated:
		return m.head(), s.checkFence(ctx, lease, stored)
	case m.Head != after:
		if err := s.checkFence(ctx, lease, stored); err != nil {
			return Head{}, err
		}
		return Head{}, diverged(name, after, m.Head)
	}

	for i := range u.chunks {
		chunk := entry.Data[i*chunkBytes : min((i+1)*chunkBytes, len(entry.Data))]
		if err := s.backend.stage(ctx, lease, i, chunk); err != nil {
			return Head{}, err
		}
	}
	u.new, _ = seal(name, next, nil)
	if err := s.backend.swap(ctx, u); err != nil {
		return Head{}, err
	}
	return next.head(), nil
}

// plan returns the manifest that follows m if the entry is committed after the
// cursor, and the records that go with it.
func plan(name string, m manifest, after Cursor, entry Entry) (manifest, update) {
	header := changeHeader{Previous: after, Offset: entry.Offset}
	if entry.Kind == Change {
		change, sum := seal(name, header, entry.Data)
		m.Head = Cursor{Number: after.Number + 1, Sum: sum, Offset: entry.Offset}
		m.ChangeBytes += uint64(len(change))
		return m, update{change: change, number: m.Head.Number}
	}

	next := manifest{SnapshotSum: checksum(name, entry.Data), SnapshotBytes: uint64(len(entry.Data))}
	u := update{chunks: chunkCount(next.SnapshotBytes)}
	if entry.Kind == Compaction {
		next.Head, next.Floor = after, m.Snapshot.Number
		u.keepFrom = next.Floor + 1
	} else {
		_, sum := seal(name, header, order.AppendUint64(nil, next.SnapshotSum))
		next.Head = Cursor{Number: after.Number + 1, Sum: sum, Offset: entry.Offset}
		next.Floor = next.Head.Number
	}
	next.Snapshot = next.Head
	return next, u
}

// checkFence makes an update that changes nothing, for the sake of its checks.
func (s *Store) checkFence(ctx context.Context, lease Lease, manifest []byte) error {
	return s.backend.swap(ctx, update{lease: lease, old: manifest, new: manifest})
}
