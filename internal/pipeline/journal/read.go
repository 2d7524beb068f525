package journal

import (
	"context"
	"errors"
	"fmt"
)

// readLimit bounds the changes in one answer, and so a follower's memory.
const readLimit = 64

// Read returns the next records after the cursor, or none if it is at the
// head. From the zero cursor, or one that a snapshot has overtaken, the first
// record is a snapshot. It returns ErrDiverged if the cursor is not in the
// journal's history, and ErrCorrupt for a damaged journal.
func (s *Store) Read(ctx context.Context, name string, after Cursor) ([]Record, error) {
	if err := checkName(name); err != nil {
		return nil, err
	}
	for {
		stored, changes, err := s.backend.read(ctx, name, after.Number, readLimit)
		if err != nil {
			return nil, err
		}
		m, err := decodeManifest(name, stored)
		if err != nil || m.Head == after {
			return nil, err
		}
		if after.Number >= m.Head.Number {
			return nil, diverged(name, after, m.Head)
		}

		var records []Record
		if after.Number >= m.Floor {
			records, err = decodeChanges(name, m, after, changes)
		}
		// The snapshot also serves to step over damage that precedes it.
		if after.Number < m.Floor || errors.Is(err, ErrCorrupt) && after.Number < m.Snapshot.Number {
			records, err = s.readSnapshot(ctx, name, m)
		}
		if errors.Is(err, ErrCorrupt) {
			err = s.markCorrupt(ctx, name, m, err)
		}
		if !errors.Is(err, errRaced) {
			return records, err
		}
	}
}

// decodeChanges checks that the stored changes continue the cursor's history.
func decodeChanges(name string, m manifest, after Cursor, changes [][]byte) ([]Record, error) {
	records := make([]Record, 0, len(changes))
	at := after
	for _, change := range changes {
		var header changeHeader
		data, sum, err := unseal(name, change, &header)
		if err != nil {
			return nil, err
		}
		if header.Previous.Number != at.Number {
			break
		}
		if header.Previous != at {
			if at == after && after != m.Snapshot {
				return nil, diverged(name, after, m.Head)
			}
			break
		}
		at = Cursor{Number: at.Number + 1, Sum: sum, Offset: header.Offset}
		records = append(records, Record{Cursor: at, Data: data})
	}
	if len(records) == 0 {
		return nil, corrupt(name, fmt.Sprintf("record %d is missing", at.Number+1))
	}
	return records, nil
}

func (s *Store) readSnapshot(ctx context.Context, name string, m manifest) ([]Record, error) {
	data := make([]byte, 0, m.SnapshotBytes)
	for i := range chunkCount(m.SnapshotBytes) {
		chunk, err := s.backend.chunk(ctx, name, i)
		if err != nil {
			return nil, err
		}
		data = append(data, chunk...)
	}
	if checksum(name, data) != m.SnapshotSum {
		return nil, corrupt(name, "the snapshot fails its checksum")
	}
	return []Record{{Cursor: m.Snapshot, Snapshot: true, Data: data}}, nil
}

// markCorrupt records damage that was found under the manifest seen, and
// returns it. If a new snapshot has come since, the reader was overtaken or
// the damage is behind it, and errRaced asks for another read.
func (s *Store) markCorrupt(ctx context.Context, name string, seen manifest, damage error) error {
	m, stored, err := s.manifest(ctx, name)
	if err != nil {
		return err
	}
	if m.Snapshot != seen.Snapshot || m.SnapshotSum != seen.SnapshotSum {
		return errRaced
	}
	m.Corrupt = true
	marked, _ := seal(name, m, nil)
	err = s.backend.swap(ctx, update{lease: Lease{Journal: name}, old: stored, new: marked})
	if errors.Is(err, errRaced) {
		return err
	}
	return errors.Join(damage, err)
}
