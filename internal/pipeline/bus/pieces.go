package bus

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"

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
	ack, err := l.publishPieces(ctx, pieces)
	if codeOf(err) != codeAtomicDisabled {
		return ack, err
	}
	stream, err := l.bus.js.Stream(ctx, l.stream)
	if err != nil {
		return nil, err
	}
	config := stream.CachedInfo().Config
	config.AllowAtomicPublish = true
	if _, err := l.bus.js.UpdateStream(ctx, config); err != nil {
		return nil, err
	}
	return l.publishPieces(ctx, pieces)
}

// publishPieces uses JetStream's atomic batches, which nats.go has no call for.
func (l Log) publishPieces(ctx context.Context, pieces [][]byte) (*jetstream.PubAck, error) {
	var answer struct {
		Error *jetstream.APIError
		jetstream.PubAck
	}
	id := rand.Text()
	for i, data := range pieces {
		w := append(wire.Writer(messageMagic), pieceFormat)
		w.U32(uint32(i))
		w.U32(uint32(len(pieces)))
		w.Bytes(data)
		header, last := nats.Header{"Nats-Batch-Id": {id}, "Nats-Batch-Sequence": {strconv.Itoa(i + 1)}}, i == len(pieces)-1
		if last {
			header.Set("Nats-Batch-Commit", "1")
		}
		reply, err := l.bus.conn.RequestMsgWithContext(ctx, &nats.Msg{Subject: l.subject, Header: header, Data: w})
		if err != nil {
			return nil, err
		}
		if len(reply.Data) == 0 && !last {
			continue
		}
		if err := json.Unmarshal(reply.Data, &answer); err != nil {
			return nil, err
		}
		if answer.Error != nil {
			return nil, answer.Error
		}
		if !last { // a server before 2.12 has stored the piece on its own
			return nil, nats.ErrMaxPayload
		}
	}
	return &answer.PubAck, nil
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
