package bus

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"maps"
	"strconv"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// errNotAtomic comes with the acknowledgement of the first message, which a server before 2.12 stores on its own.
var errNotAtomic = errors.New("this NATS server has no atomic batches")

// publishAtomically stores two or more messages at consecutive sequences, all or none, and acknowledges the last.
// Only the first may name a sequence to follow. A stream is made to allow this when it first needs to.
func (b *Bus) publishAtomically(ctx context.Context, stream string, messages []nats.Msg) (*jetstream.PubAck, error) {
	ack, err := b.sendAtomically(ctx, messages)
	if codeOf(err) != codeAtomicDisabled {
		return ack, err
	}
	s, err := b.js.Stream(ctx, stream)
	if err != nil {
		return nil, err
	}
	config := s.CachedInfo().Config
	config.AllowAtomicPublish = true
	if _, err := b.js.UpdateStream(ctx, config); err != nil {
		return nil, err
	}
	return b.sendAtomically(ctx, messages)
}

// sendAtomically uses JetStream's atomic batches, which nats.go has no call for.
// The answer to the first message shows whether the server has them. The rest then go without waiting.
func (b *Bus) sendAtomically(ctx context.Context, messages []nats.Msg) (*jetstream.PubAck, error) {
	replies, err := b.conn.SubscribeSync(b.conn.NewInbox())
	if err != nil {
		return nil, err
	}
	defer replies.Unsubscribe() //nolint:errcheck // the connection may be closed already
	id := rand.Text()
	// send sends the messages from one up to another, and then awaits the answer to each.
	send := func(from, to int) (ack *jetstream.PubAck, err error) {
		for i := from; i < to; i++ {
			header := nats.Header{"Nats-Batch-Id": {id}, "Nats-Batch-Sequence": {strconv.Itoa(i + 1)}}
			maps.Copy(header, messages[i].Header)
			if i == len(messages)-1 {
				header.Set("Nats-Batch-Commit", "1")
			}
			if err := b.conn.PublishMsg(&nats.Msg{Subject: messages[i].Subject, Reply: replies.Subject, Header: header, Data: messages[i].Data}); err != nil {
				return nil, err
			}
		}
		for i := from; i < to && err == nil; i++ {
			ack, err = nextAck(ctx, replies)
		}
		return ack, err
	}
	first, err := send(0, 1)
	if err != nil {
		return nil, err
	}
	if first.Sequence > 0 {
		return first, errNotAtomic
	}
	return send(1, len(messages))
}

// nextAck returns an empty acknowledgement for a message that waits for its batch's commit.
func nextAck(ctx context.Context, replies *nats.Subscription) (*jetstream.PubAck, error) {
	var answer struct {
		Error *jetstream.APIError
		jetstream.PubAck
	}
	reply, err := replies.NextMsgWithContext(ctx)
	if err == nil && len(reply.Data) > 0 {
		err = json.Unmarshal(reply.Data, &answer)
	}
	if answer.Error != nil {
		err = answer.Error
	}
	return &answer.PubAck, err
}
