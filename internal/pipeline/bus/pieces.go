package bus

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/brink-rl/brink/internal/wire"
)

// A message that is larger than the server's max_payload is stored in pieces, at
// consecutive positions and all or none. Readers get the whole message at the
// last piece's position, and no batches at the others. How batches are cut, and
// so how repeats are known, thus never depends on a server's settings.
//
// A piece is the magic, pieceFormat, its index, the number of pieces, and its bytes.
const pieceFormat = 2

type piece struct {
	index, count uint64
	data         []byte
}

func decodePiece(data []byte) (p piece, ok bool) {
	r := wire.NewReader(data)
	if string(r.Take(len(messageMagic))) != messageMagic || r.U8() != pieceFormat {
		return p, false
	}
	p = piece{uint64(r.U32()), uint64(r.U32()), r.Bytes()}
	return p, r.Finish() == nil && p.index < p.count && p.count <= fetchMessages
}

// PayloadBytes returns how much data one NATS message takes, with room left for its headers.
func (b *Bus) PayloadBytes() int {
	payload := int(b.conn.MaxPayload())
	return payload - min(payload/2, 1<<10)
}

// publish stores a message, in pieces if need be.
func (l Log) publish(ctx context.Context, data []byte) (*jetstream.PubAck, error) {
	room := l.bus.PayloadBytes()
	if len(data) <= room {
		return l.bus.js.Publish(ctx, l.subject, data)
	}
	pieces := slices.Collect(slices.Chunk(data, room))
	messages := make([]nats.Msg, len(pieces))
	for i, data := range pieces {
		w := append(wire.Writer(messageMagic), pieceFormat)
		w.U32(uint32(i))
		w.U32(uint32(len(pieces)))
		w.Bytes(data)
		messages[i] = nats.Msg{Subject: l.subject, Data: w}
	}
	ack, err := l.bus.publishAtomically(ctx, l.stream, messages)
	if errors.Is(err, errNotAtomic) {
		return nil, nats.ErrMaxPayload
	}
	return ack, err
}

// join replaces the pieces among consecutive messages with what readers get.
func (l Log) join(ctx context.Context, messages []Message) error {
	// Backwards, so that a message's pieces are still there when its last is met.
	for i, message := range slices.Backward(messages) {
		last, ok := decodePiece(message.data)
		if !ok || last.index >= message.Position {
			continue
		}
		messages[i].data, messages[i].size = encodeMessage(nil), len(message.data)
		if last.index+1 < last.count {
			continue
		}
		var whole []byte
		for position := message.Position - last.index; position < message.Position; position++ {
			earlier, err := l.messageAt(ctx, position, messages)
			if errors.Is(err, ErrTrimmed) {
				earlier = Message{}
			} else if err != nil {
				return fmt.Errorf("reading the pieces of position %d: %w", message.Position, err)
			}
			p, _ := decodePiece(earlier.data) // without a lost piece, the message cannot be read
			whole = append(whole, p.data...)
		}
		messages[i].data = append(whole, last.data...)
	}
	return nil
}

// messageAt returns a message that the stream has reached, as it is stored. It looks first among consecutive ones at hand.
func (l Log) messageAt(ctx context.Context, position uint64, atHand []Message) (Message, error) {
	if len(atHand) > 0 && position >= atHand[0].Position {
		return atHand[position-atHand[0].Position], nil
	}
	found, err := l.consecutive(ctx, position, 1, true)
	if len(found) == 0 {
		return Message{}, cmp.Or(err, ErrRewound)
	}
	return found[0], nil
}

// startOf returns the position of the first piece of the message that a position belongs to.
func (l Log) startOf(ctx context.Context, position uint64) (uint64, error) {
	found, err := l.consecutive(ctx, position, 1, true)
	if len(found) > 0 {
		if p, ok := decodePiece(found[0].data); ok {
			return position - min(p.index, position), nil
		}
	}
	if errors.Is(err, ErrTrimmed) {
		err = nil
	}
	return position, err
}
