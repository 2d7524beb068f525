package bus

import (
	"context"
	"errors"
	"fmt"

	"github.com/brink-rl/brink/pkg/episode"
)

var (
	// ErrRewound means that the stream no longer holds an anchor's message at
	// its position, so whatever was derived up to there is not the stream's.
	ErrRewound = errors.New("the stream has been rewound or replaced")
	// ErrTrimmed means that the stream starts after a position that was asked for.
	ErrTrimmed = errors.New("the stream's oldest batches have been trimmed")
	// ErrLost is what Message.Batches returns for a message that NATS cannot read from its disk.
	ErrLost = errors.New("NATS has lost the message")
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
	before := m.Position(Ingest)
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
		ack, err := l.publish(ctx, encodeMessage(entries))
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
	m := l.bus.ByID(l.id)
	reached := m != nil && m.Position(Ingest) > at.Position
	messages, err := l.next(ctx, at.Position+1, fetchMessages, reached)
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
	if len(found) > 0 && found[0].Position == at.Position && found[0].Anchor != at {
		return fmt.Errorf("%w: position %d holds another message", ErrRewound, at.Position)
	}
	return err
}

func (l Log) fetch(ctx context.Context, from uint64, count int) ([]stored, error) {
	return l.bus.fetch(ctx, l.stream, l.subject, from, count)
}

// next returns up to count consecutive messages that start at the position. If
// the stream is known to have reached it, next does not take a replica's word that it has not.
func (l Log) next(ctx context.Context, from uint64, count int, reached bool) ([]Message, error) {
	messages, err := l.consecutive(ctx, from, count, reached)
	if err == nil {
		err = l.join(ctx, messages)
	}
	if err != nil {
		return nil, err
	}
	return messages, nil
}

// consecutive is like next, but leaves pieces as they are stored.
func (l Log) consecutive(ctx context.Context, from uint64, count int, reached bool) ([]Message, error) {
	found, err := l.fetch(ctx, from, count)
	if err != nil {
		return nil, err
	}
	var messages []Message
	for i, message := range found {
		if message.Position != from+uint64(i) {
			break
		}
		messages = append(messages, message.message())
	}
	if len(messages) == 0 && (reached || len(found) > 0) {
		return l.missing(ctx, from, count)
	}
	return messages, nil
}

// missing settles a position that a replica has not given. It returns the message,
// or up to count that stand for lost ones, or none if the stream ends sooner.
func (l Log) missing(ctx context.Context, position uint64, count int) (lost []Message, err error) {
	found, state, err := l.bus.locate(ctx, l.stream, l.subject, position)
	switch {
	case err != nil:
		return nil, err
	case len(found) > 0 && found[0].Position == position:
		return []Message{found[0].message()}, nil
	case state.First > position:
		return nil, fmt.Errorf("%w: it starts at position %d, after %d", ErrTrimmed, state.First, position)
	case state.Last.Position < position:
		return nil, nil
	}
	// An unreadable block hides the messages behind it, so without a next message only this one is known to be lost.
	end := position + 1
	if len(found) > 0 {
		end = min(found[0].Position, position+uint64(count))
	}
	for ; position < end; position++ {
		lost = append(lost, Message{Anchor: Anchor{Position: position}})
	}
	return lost, nil
}

// Scan calls each with every message from one position through another, which the stream must have reached.
func (l Log) Scan(ctx context.Context, from, through uint64, each func(Message) error) error {
	for from <= through {
		messages, err := l.next(ctx, from, int(min(through-from+1, fetchMessages)), true)
		if err == nil && len(messages) == 0 {
			err = fmt.Errorf("%w: it ends before position %d", ErrRewound, from)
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
