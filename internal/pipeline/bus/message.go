package bus

import (
	"errors"
	"fmt"

	"github.com/brink-rl/brink/internal/wire"
	"github.com/brink-rl/brink/pkg/episode"
)

// A message of a model's stream is the magic, the format and a list of entries:
// a trace's header and a batch in the binary encoding, each after its length.
const (
	messageMagic  = "BRNM"
	messageFormat = 1
)

// MaxMessageBytes leaves room for NATS's own headers below its default limit of
// 1 MiB. It holds any one entry.
const MaxMessageBytes = 1000 << 10

// An Entry is one batch, or one part of a batch, encoded for Log.Append.
type Entry []byte

// NewEntry encodes a checked batch of at most episode.PartBytes, with the trace that it belongs to.
func NewEntry(batch *episode.Batch, traceparent string) Entry {
	w := make(wire.Writer, 0, batch.Size()+len(traceparent)+6)
	w.Text(traceparent)
	w.U32(uint32(batch.Size()))
	w, _ = batch.AppendBinary(w)
	return Entry(w)
}

// A Message is what a model's stream holds at one position. It has no stamp if the stream has lost it.
type Message struct {
	Anchor
	data []byte
	size int // as stored
}

func (s stored) message() Message { return Message{s.Anchor, s.data, len(s.data)} }

// A Traced batch comes with the W3C header of its trace, or "".
type Traced struct {
	*episode.Batch
	Traceparent string
}

// Size returns how many bytes the stream holds at the message's position.
func (m Message) Size() int { return m.size }

// ErrNewerFormat is returned for a message that a later release wrote. It must be waited at, not skipped.
var ErrNewerFormat = errors.New("a message was written by a newer Brink: upgrade this replica")

// Batches decodes the message. The batches still need the model's check.
func (m Message) Batches() ([]Traced, error) {
	if m.Stamp == 0 {
		return nil, fmt.Errorf("%w at position %d: check its disk", ErrLost, m.Position)
	}
	r := wire.NewReader(m.data)
	if string(r.Take(len(messageMagic))) != messageMagic {
		return nil, fmt.Errorf("the message at position %d was not written by Brink", m.Position)
	}
	if format := r.U8(); format > pieceFormat {
		return nil, ErrNewerFormat
	} else if format != messageFormat {
		r.Failf("it is damaged")
	}
	var batches []Traced
	for count := r.Len(); count > 0 && r.Err() == nil; count-- {
		traced := Traced{&episode.Batch{}, r.Text()}
		if err := traced.UnmarshalBinary(r.Take(int(r.U32()))); err != nil {
			r.Failf("%w", err)
		}
		batches = append(batches, traced)
	}
	if err := r.Finish(); err != nil {
		return nil, fmt.Errorf("the message at position %d cannot be read: %w", m.Position, err)
	}
	return batches, nil
}

func encodeMessage(entries []Entry) []byte {
	size := 16
	for _, entry := range entries {
		size += len(entry)
	}
	w := append(make(wire.Writer, 0, size), messageMagic...)
	w.U8(messageFormat)
	w.Len(len(entries))
	for _, entry := range entries {
		w = append(w, entry...)
	}
	return w
}
