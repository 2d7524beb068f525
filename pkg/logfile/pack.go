package logfile

import (
	"cmp"

	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/logfile/internal/spool"
)

const (
	batchStates = 4096
	// batchBytes leaves room for any producer, agent and bookmark, so that a file's name
	// does not move the boundaries of its batches.
	batchBytes = episode.PartBytes - 4*episode.MaxNameBytes
)

// An extent is the place of a batch in the spool.
type extent struct {
	offset int64
	size   int
}

// packed is a file's content, as a packer has left it.
type packed struct {
	batches       []extent
	start, digest uint64 // of its first state, and of all of it
	cuts          int    // episodes that are cut
}

// A packer cuts one file's segments into batches, and spools them.
type packer struct {
	packed
	spool    *spool.File
	digester digester

	batch         episode.Batch
	states, bytes int // of batch
	encoded       []byte
}

// add takes a segment, which the caller must not change afterwards.
func (p *packer) add(agent string, s episode.Segment) error {
	if p.digester.begun == 0 {
		p.start = episode.HashState(s.States.Row(0))
	}
	p.digester.next(agent, &s)
	if p.digest += p.digester.from(&s, 0); s.Cut {
		p.cuts++
	}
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
	header = 32 + len(s.Episode) + len(s.Cause)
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
	p.batches = append(p.batches, extent{p.spool.Size(), len(p.encoded)})
	p.batch.Segments, p.states, p.bytes = p.batch.Segments[:0], 0, 0
	_, err := p.spool.Write(p.encoded)
	return err
}

// finish writes the last batch.
func (p *packer) finish() error { return cmp.Or(p.flush(), p.spool.Flush()) }
