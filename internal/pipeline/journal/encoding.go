package journal

import (
	"context"
	"encoding/binary"
	"fmt"

	"github.com/cespare/xxhash/v2"
)

const (
	formatVersion = 1
	chunkBytes    = 1 << 20 // small enough not to stall Redis for other models
	sumBytes      = 8
)

var order = binary.LittleEndian

// A manifest says what a journal consists of. Replacing it is what commits.
type manifest struct {
	Head     Cursor
	Snapshot Cursor // the record that the snapshot stands for
	Floor    uint64 // every change with a greater number is kept

	SnapshotSum   uint64
	SnapshotBytes uint64
	ChangeBytes   uint64

	Corrupt bool // set by a reader, cleared by a Reset
}

func (m manifest) head() Head {
	return Head{Cursor: m.Head, SnapshotBytes: m.SnapshotBytes, ChangeBytes: m.ChangeBytes}
}

// A changeHeader precedes the data of a stored change.
type changeHeader struct {
	Previous Cursor
	Offset   uint64
}

// seal encodes a version byte, a fixed-size header, data and a checksum, which
// it also returns. The checksum covers the journal's name, so that bytes
// filed under another name fail it.
func seal(name string, header any, data []byte) (sealed []byte, sum uint64) {
	sealed = make([]byte, 0, 1+binary.Size(header)+len(data)+sumBytes)
	sealed, err := binary.Append(append(sealed, formatVersion), order, header)
	if err != nil {
		panic(err) // the header's type has no fixed size
	}
	sealed = append(sealed, data...)
	sum = checksum(name, sealed)
	return order.AppendUint64(sealed, sum), sum
}

// unseal reverses seal. Intact bytes of another version are not corrupt, so
// that an old replica does not overwrite what a newer one wrote.
func unseal(name string, sealed []byte, header any) (data []byte, sum uint64, err error) {
	if len(sealed) <= sumBytes {
		return nil, 0, corrupt(name, "a record is cut short")
	}
	body, sum := sealed[:len(sealed)-sumBytes], order.Uint64(sealed[len(sealed)-sumBytes:])
	if checksum(name, body) != sum {
		return nil, 0, corrupt(name, "a record fails its checksum")
	}
	if body[0] != formatVersion {
		return nil, 0, fmt.Errorf("journal %s has format %d and this Brink reads format %d: run one version of Brink on all replicas",
			name, body[0], formatVersion)
	}
	n, err := binary.Decode(body[1:], order, header)
	if err != nil {
		return nil, 0, corrupt(name, "a record has no header")
	}
	return body[1+n:], sum, nil
}

func checksum(name string, data []byte) uint64 {
	digest := xxhash.NewWithSeed(xxhash.Sum64String(name))
	digest.Write(data) //nolint:errcheck // a hash accepts all bytes
	return digest.Sum64()
}

func corrupt(name, cause string) error {
	return fmt.Errorf("%w: in %s, %s", ErrCorrupt, name, cause)
}

// chunkCount is never zero, so that an empty snapshot is stored like any other.
func chunkCount(snapshotBytes uint64) int { return int(snapshotBytes/chunkBytes) + 1 }

func decodeManifest(name string, stored []byte) (manifest, error) {
	var m manifest
	if len(stored) == 0 {
		return m, nil
	}
	if _, _, err := unseal(name, stored, &m); err != nil {
		return manifest{}, err
	}
	if m.Corrupt {
		return m, corrupt(name, "a reader found a damaged record")
	}
	return m, nil
}

// manifest fetches a journal's manifest, and the bytes that it is stored as.
func (s *Store) manifest(ctx context.Context, name string) (manifest, []byte, error) {
	if err := checkName(name); err != nil {
		return manifest{}, nil, err
	}
	stored, _, err := s.backend.read(ctx, name, 0, 0)
	if err != nil {
		return manifest{}, nil, err
	}
	m, err := decodeManifest(name, stored)
	return m, stored, err
}
