package bus

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// What one fetch returns at most. It may pass fetchBytes by one message.
const (
	fetchMessages = 2048
	fetchBytes    = 4 << 20
)

// An Anchor names one message for good. A position alone does not: a stream
// that has lost its tail, or was made anew, gives out old positions again.
type Anchor struct {
	Position uint64 `json:"position"`
	Stamp    int64  `json:"stamp"` // when the server stored it, in Unix nanoseconds
}

// Time returns when the message was stored.
func (a Anchor) Time() time.Time { return time.Unix(0, a.Stamp).UTC() }

// stored is a message of any stream.
type stored struct {
	Anchor
	subject string
	data    []byte
}

// State describes a stream, as its leader sees it.
type State struct {
	First uint64 // above Last.Position if the stream is empty
	Last  Anchor
	Bytes uint64
}

func (b *Bus) state(ctx context.Context, stream string) (State, error) {
	info, err := b.info(ctx, stream)
	if err != nil {
		return State{}, err
	}
	return stateOf(info), nil
}

func stateOf(info *jetstream.StreamInfo) State {
	return State{max(info.State.FirstSeq, 1), Anchor{info.State.LastSeq, info.State.LastTime.UnixNano()}, info.State.Bytes}
}

func hasLeader(info *jetstream.StreamInfo) bool {
	return info.Config.Replicas <= 1 || info.Cluster != nil && info.Cluster.Leader != ""
}

// info returns what a stream's leader says of it. Without a leader a follower answers, which is an error.
func (b *Bus) info(ctx context.Context, stream string) (info *jetstream.StreamInfo, err error) {
	err = b.call(ctx, func(ctx context.Context) error {
		s, err := b.js.Stream(ctx, stream)
		if err != nil {
			return err
		}
		info = s.CachedInfo()
		if !hasLeader(info) {
			return errNoLeader
		}
		return nil
	})
	return info, err
}

// fetch returns up to count messages on the subject, from the given sequence on
// and in order. It steps over sequences that the stream does not hold. Any
// replica may answer, so the latest messages can be missing.
func (b *Bus) fetch(ctx context.Context, stream, subject string, from uint64, count int) (messages []stored, err error) {
	select {
	case b.fetches <- struct{}{}:
		defer func() { <-b.fetches }()
	case <-ctx.Done():
		return nil, classify(ctx.Err())
	}
	err = b.call(ctx, func(ctx context.Context) error {
		replies, err := b.conn.SubscribeSync(b.conn.NewInbox())
		if err != nil {
			return err
		}
		defer replies.Unsubscribe() //nolint:errcheck // the connection may be closed already
		request := fmt.Appendf(nil, `{"seq":%d,"next_by_subj":%q,"batch":%d,"max_bytes":%d}`, max(from, 1), subject, count, fetchBytes)
		if err := b.conn.PublishRequest("$JS.API.DIRECT.GET."+stream, replies.Subject, request); err != nil {
			return err
		}
		messages, err = collect(ctx, replies)
		return err
	})
	return messages, err
}

func collect(ctx context.Context, replies *nats.Subscription) ([]stored, error) {
	const endOfBatch, noMessage = "204", "404"
	var messages []stored
	for previous := "0"; ; {
		reply, err := replies.NextMsgWithContext(ctx)
		if err != nil {
			return nil, err
		}
		switch status := reply.Header.Get("Status"); status {
		case "":
		case endOfBatch, noMessage:
			return messages, nil
		default:
			return nil, fmt.Errorf("reading a stream: %s %s (Brink needs NATS 2.11 or later)", status, reply.Header.Get("Description"))
		}
		if reply.Header.Get(jetstream.LastSequenceHeader) != previous {
			return nil, fmt.Errorf("a reply was lost after sequence %s (Brink needs NATS 2.11 or later)", previous)
		}
		previous = reply.Header.Get(jetstream.SequenceHeader)
		sequence, err := strconv.ParseUint(previous, 10, 64)
		if err != nil {
			return nil, err
		}
		at, err := time.Parse(time.RFC3339Nano, reply.Header.Get(jetstream.TimeStampHeaer))
		if err != nil {
			return nil, err
		}
		messages = append(messages, stored{Anchor{sequence, at.UnixNano()}, reply.Header.Get(jetstream.SubjectHeader), reply.Data})
	}
}
