package bus

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/brink-rl/brink/pkg/episode"
)

var (
	// ErrRewound means that the stream no longer holds an anchor's message at
	// its position, so whatever was derived up to there is not the stream's.
	ErrRewound = errors.New("the stream has been rewound or replaced")
	// ErrTrimmed means that the stream starts after a position that was asked for.
	ErrTrimmed = errors.New("the stream's oldest batches have been trimmed")
)

// A Log is one model's stream of batches.
type Log struct {
	bus                 *Bus
	id, stream, subject string
}

// Log returns the stream of the model with the given id.
func (b *Bus) Log(id string) Log { return Log{b, id, "BRINK_LOG_" + id, "brink.log." + id} }

// State asks the stream's leader for its extent.
func (l Log) State(ctx context.Context) (State, error) {
	m := l.bus.ByID(l.id)
	if m == nil {
		return l.bus.state(ctx, l.stream)
	}
	before := m.acknowledged()
	state, err := l.bus.state(ctx, l.stream)
	if err == nil {
		m.observeStream(state, before)
	} else if errors.Is(err, ErrNoStream) {
		m.loseStream()
	}
	return state, err
}

// Append writes entries of at most MaxMessageBytes in all as one message, and
// returns its position once it is on disk. After ErrUnavailable it may be there or not.
func (l Log) Append(ctx context.Context, entries []Entry) (position uint64, err error) {
	if room := l.bus.options.Room; room != nil {
		if err := room(); err != nil {
			return 0, err
		}
	}
	err = l.bus.call(ctx, func(ctx context.Context) error {
		ack, err := l.bus.js.Publish(ctx, l.subject, encodeMessage(entries))
		if err == nil {
			position = ack.Sequence
			l.bus.announce(Ingest, l.id, position)
		}
		return err
	})
	return position, err
}

// After returns the next few messages after an anchor, or none at the end of
// the stream. It returns ErrRewound rather than continue another history. An
// anchor without a stamp stands for any message at its position.
func (l Log) After(ctx context.Context, at Anchor) ([]Message, error) {
	messages, err := l.next(ctx, at.Position+1, fetchMessages)
	if err != nil || len(messages) == 0 || at.Stamp == 0 {
		return messages, err
	}
	// Checked after the read, so that the stream cannot have been replaced in between.
	anchored, err := l.fetch(ctx, at.Position, 1)
	if err == nil && (len(anchored) == 0 || anchored[0].Anchor != at) {
		err = l.Verify(ctx, at)
	}
	if err != nil {
		return nil, err
	}
	return messages, nil
}

// Verify returns ErrRewound if the stream no longer leads through the anchor.
func (l Log) Verify(ctx context.Context, at Anchor) error {
	state, err := l.State(ctx)
	switch {
	case err != nil || state.Last == at:
		return err
	case state.Last.Position < at.Position:
		return fmt.Errorf("%w: it ends at position %d, before %d", ErrRewound, state.Last.Position, at.Position)
	case at.Stamp == 0 || state.First > at.Position:
		return nil
	}
	found, err := l.bus.fetchKnown(ctx, l.stream, l.subject, at.Position, 1)
	if err == nil && found[0].Position == at.Position && found[0].Anchor != at {
		return fmt.Errorf("%w: position %d holds another message", ErrRewound, at.Position)
	}
	return err
}

func (l Log) fetch(ctx context.Context, from uint64, count int) ([]stored, error) {
	return l.bus.fetch(ctx, l.stream, l.subject, from, count)
}

// next returns up to count consecutive messages that start at the position.
func (l Log) next(ctx context.Context, from uint64, count int) ([]Message, error) {
	found, err := l.fetch(ctx, from, count)
	if err != nil {
		return nil, err
	}
	var messages []Message
	for i, message := range found {
		if message.Position != from+uint64(i) {
			break
		}
		messages = append(messages, Message{Anchor: message.Anchor, data: message.data})
	}
	if len(found) > 0 && len(messages) == 0 {
		return l.missing(ctx, from)
	}
	return messages, nil
}

// missing settles a position that the leader has reached and a replica has not
// given. A replica that is catching up lacks messages that exist, and any replica
// may answer a read, so a message is lost only if the leader lists it as a hole.
func (l Log) missing(ctx context.Context, position uint64) ([]Message, error) {
	info, err := l.bus.info(ctx, l.stream, jetstream.WithDeletedDetails(true))
	switch {
	case err != nil:
		return nil, err
	case info.State.FirstSeq > position:
		return nil, fmt.Errorf("%w: it starts at position %d, after %d", ErrTrimmed, info.State.FirstSeq, position)
	case slices.Contains(info.State.Deleted, position):
		return []Message{{Anchor: Anchor{Position: position}}}, nil
	}
	found, err := untilFound(ctx, func() ([]stored, error) {
		found, err := l.fetch(ctx, position, 1)
		return slices.DeleteFunc(found, func(message stored) bool { return message.Position != position }), err
	})
	if err != nil {
		return nil, err
	}
	return []Message{{Anchor: found[0].Anchor, data: found[0].data}}, nil
}

// Scan calls each with every message from one position through another, which the stream must have reached.
func (l Log) Scan(ctx context.Context, from, through uint64, each func(Message) error) error {
	for from <= through {
		messages, err := l.next(ctx, from, int(min(through-from+1, fetchMessages)))
		if err == nil && len(messages) == 0 {
			if err = l.Verify(ctx, Anchor{Position: through}); err == nil {
				messages, err = l.missing(ctx, from)
			}
		}
		if err != nil {
			return err
		}
		for _, message := range messages {
			if err := each(message); err != nil {
				return err
			}
		}
		from += uint64(len(messages))
	}
	return nil
}

// Source returns the batches from one position through another, as they were
// sent: repeats included. It leaves out messages that cannot be read.
func (l Log) Source(ctx context.Context, from, through uint64) episode.Source {
	return func(each func(uint64, *episode.Batch) error) error {
		return l.Scan(ctx, from, through, func(message Message) error {
			batches, err := message.Batches()
			if errors.Is(err, ErrNewerFormat) {
				return err
			}
			for _, traced := range batches {
				if err := each(message.Position, traced.Batch); err != nil {
					return err
				}
			}
			return nil
		})
	}
}

// ApplyLimit gives a stream that exists the size limit in the options, if they have one.
func (l Log) ApplyLimit(ctx context.Context) error {
	if l.bus.options.MaxBytes <= 0 {
		return nil
	}
	return l.bus.call(ctx, func(ctx context.Context) error {
		stream, err := l.bus.js.Stream(ctx, l.stream)
		if err != nil {
			return err
		}
		// JetStream meets a limit below the present size by dropping messages.
		config, state := stream.CachedInfo().Config, stream.CachedInfo().State
		if raises := config.MaxBytes > 0 && config.MaxBytes < l.bus.options.MaxBytes; raises || config.MaxBytes != l.bus.options.MaxBytes && state.Bytes < uint64(l.bus.options.MaxBytes)/2 {
			config.MaxBytes = l.bus.options.MaxBytes
			_, err = l.bus.js.UpdateStream(ctx, config)
		}
		return err
	})
}
