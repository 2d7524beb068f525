package bus

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/brink-rl/brink/internal/retry"
)

// fetchKnown is fetch for when the leader has said that the stream reaches the
// position. It returns nothing only if the leader can read nothing from there on.
func (b *Bus) fetchKnown(ctx context.Context, stream, subject string, from uint64, count int) ([]stored, error) {
	found, err := b.fetch(ctx, stream, subject, from, count)
	if err == nil && len(found) == 0 {
		found, _, err = b.locate(ctx, stream, subject, from)
	}
	return found, err
}

// locate returns the first message that can be read at or after a position, if
// there is one, and the stream's state. The messages that it steps over are lost.
//
// Any replica may answer a fetch, and one that is catching up lacks messages that
// exist, so only the leader can declare a message lost.
func (b *Bus) locate(ctx context.Context, stream, subject string, position uint64) ([]stored, State, error) {
	isThere := func(found []stored) bool { return len(found) > 0 && found[0].Position == position }
	found, err := b.askLeader(ctx, stream, subject, position)
	if err != nil || isThere(found) {
		return found, State{}, err
	}
	info, err := b.info(ctx, stream)
	if err != nil {
		return nil, State{}, err
	}
	state := stateOf(info)
	if info.Config.Replicas > 1 && state.First <= position && position <= state.Last.Position {
		// The damage may be to the leader's disk alone. Each fetch goes to a replica at random.
		err := retry.Policy{First: time.Millisecond, Longest: 10 * time.Millisecond, Patience: time.Second / 2}.Do(ctx, func() (err error) {
			if found, err = b.fetch(ctx, stream, subject, position, 1); err == nil && !isThere(found) {
				return ErrLost
			}
			return retry.Final(err)
		})
		if !errors.Is(err, ErrLost) {
			return found, state, err
		}
	}
	// The first answer may have come from a store that was closing, or from before the message was written.
	found, err = b.askLeader(ctx, stream, subject, position)
	if err == nil && !isThere(found) {
		// The stream may have been trimmed meanwhile. Its end stays the one from before the answer.
		info, err = b.info(ctx, stream)
	}
	if err != nil {
		return nil, State{}, err
	}
	state.First = stateOf(info).First
	return found, state, nil
}

// askLeader returns the first message at or after a position that the leader can
// read, if there is one. nats.go would send this request to any replica.
func (b *Bus) askLeader(ctx context.Context, stream, subject string, from uint64) (found []stored, err error) {
	err = b.call(ctx, func(ctx context.Context) error {
		request := fmt.Appendf(nil, `{"seq":%d,"next_by_subj":%q}`, max(from, 1), subject)
		reply, err := b.conn.RequestWithContext(ctx, "$JS.API.STREAM.MSG.GET."+stream, request)
		if err != nil {
			return err
		}
		var answer struct {
			Error   *jetstream.APIError
			Message struct {
				Subject string
				Seq     uint64
				Time    time.Time
				Data    []byte
			}
		}
		if err := json.Unmarshal(reply.Data, &answer); err != nil {
			return err
		}
		switch message := answer.Message; {
		case answer.Error == nil:
			found = []stored{{Anchor{message.Seq, message.Time.UnixNano()}, message.Subject, message.Data}}
		case answer.Error.ErrorCode != jetstream.JSErrCodeMessageNotFound:
			return answer.Error
		}
		return nil
	})
	return found, err
}
