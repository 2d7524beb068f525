package logfile

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"hash"
	"slices"

	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/logfile/internal/spool"
)

const (
	batchStates = 4096
	// batchBytes leaves room for any producer and agent, so that a file's name
	// does not move the boundaries of its batches.
	batchBytes = episode.PartBytes - 4*episode.MaxNameBytes
)

// An extent is the place of a batch in the spool.
type extent struct {
	offset int64
	size   int
}

// A packer cuts one file's segments into batches, and spools them.
//
// Its hash covers the batches and their boundaries rather than the file's bytes.
// So it follows exactly those reading options that change the meaning, and two
// loads that share a producer id agree on what each sequence number holds. The
// further columns are left out: asking for one more does not make the steps new.
type packer struct {
	spool   *spool.File
	extents []extent
	hash    hash.Hash

	batch         episode.Batch
	states, bytes int // of batch
	encoded       []byte
}

func newPacker(to *spool.File) *packer { return &packer{spool: to, hash: sha256.New()} }

// add takes a segment, which the caller must not change afterwards.
func (p *packer) add(agent string, s episode.Segment) error {
	if agent != p.batch.Agent {
		if err := p.flush(); err != nil {
			return err
		}
		p.batch.Agent = agent
	}
	header, perState := segmentCost(&s)
	for {
		room := min(batchStates-p.states, (batchBytes-p.bytes-header)/perState)
		if states := s.States.Len(); states <= room {
			p.batch.Segments = append(p.batch.Segments, s)
			p.states, p.bytes = p.states+states, p.bytes+header+states*perState
			return nil
		}
		if room > 1 {
			p.batch.Segments = append(p.batch.Segments, s.Slice(0, room-1))
			s = s.Slice(room-1, s.Steps())
		}
		if err := p.flush(); err != nil {
			return err
		}
	}
}

// segmentCost bounds the encoded size of a segment's header and of each of its states.
func segmentCost(s *episode.Segment) (header, perState int) {
	header = 32 + len(s.Episode)
	for _, column := range s.Columns {
		header += 2 + len(column.Name)
	}
	return header, 4 * (s.States.Width + s.Actions.Width + s.Probabilities.Width + 1 + len(s.Columns))
}

func (p *packer) flush() error {
	if len(p.batch.Segments) == 0 {
		return nil
	}
	p.encoded, _ = p.batch.AppendBinary(p.encoded[:0])
	p.extents = append(p.extents, extent{p.spool.Size(), len(p.encoded)})
	if _, err := p.spool.Write(p.encoded); err != nil {
		return err
	}
	if slices.ContainsFunc(p.batch.Segments, func(s episode.Segment) bool { return len(s.Columns) > 0 }) {
		for i := range p.batch.Segments {
			p.batch.Segments[i].Columns = nil
		}
		p.encoded, _ = p.batch.AppendBinary(p.encoded[:0])
	}
	p.hash.Write(p.encoded)
	p.batch.Segments, p.states, p.bytes = p.batch.Segments[:0], 0, 0
	return nil
}

// finish writes the last batch and returns the file's producer id.
func (p *packer) finish() (string, error) {
	if err := p.flush(); err != nil {
		return "", err
	}
	return episode.LoadPrefix + hex.EncodeToString(p.hash.Sum(nil)[:16]), p.spool.Flush()
}

// Source returns the log's batches, file by file. It may be read any number of
// times, and concurrently, until Close.
func (l *Log) Source() episode.Source { return l.sourceOf(l.files) }

func (l *Log) sourceOf(files []*File) episode.Source {
	return func(each func(uint64, *episode.Batch) error) error {
		var position uint64
		var encoded []byte
		for _, file := range files {
			for i, at := range file.batches {
				batch := &episode.Batch{}
				encoded = slices.Grow(encoded[:0], at.size)[:at.size]
				_, err := l.spool.ReadAt(encoded, at.offset)
				if err == nil {
					err = batch.UnmarshalBinary(encoded)
				}
				if err != nil {
					return fmt.Errorf("reading the temporary copy of %s: %w", file.Path, err)
				}
				batch.Producer, batch.Sequence, batch.Agent = file.Producer, uint64(i+1), cmp.Or(batch.Agent, file.Agent)
				for j := range batch.Segments {
					batch.Segments[j].Episode = cmp.Or(file.episode, batch.Segments[j].Episode)
				}
				position++
				if err := each(position, batch); err != nil {
					return err
				}
			}
		}
		return nil
	}
}
