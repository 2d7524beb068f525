package bus

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/brink-rl/brink/pkg/api"
)

// A Publisher publishes a model's alerts in order, each once. What has been
// published is read from the alert stream itself, and each write names the
// message that it must follow. So neither a successor, nor a writer that wakes
// after its lease has ended, nor one that starts from an empty journal, can
// repeat an alert. It is for one goroutine.
type Publisher struct {
	alerts Alerts
	loaded bool
	last   uint64 // the alert stream's last sequence
	singly bool   // the server has had no atomic batches since the last load

	// Every batch before reached has had its alerts published. Of those that
	// reached itself raised, partly holds the published ones, or is nil for all.
	reached Anchor
	partly  map[alertID]bool
}

// Each write waits for the disk. An atomic batch of any size costs about what so few single writes do.
const fewestTogether, mostTogether = 6, 128

func anchorOf(alert *api.Alert) Anchor { return Anchor{alert.Position, alert.Time.UnixNano()} }

type alertID struct {
	producer, episode string
	step              int64
	drift             api.DriftKind
}

func idOf(alert *api.Alert) alertID {
	return alertID{alert.Producer, alert.Episode, alert.Step, cmp.Or(alert.Drift, &api.Drift{}).Kind}
}

// Publisher returns a publisher that has read where the alerts stand.
func (a Alerts) Publisher(ctx context.Context) (*Publisher, error) {
	p := &Publisher{alerts: a}
	return p, p.load(ctx)
}

// Done reports whether all the alerts of a message have been published. The
// stamp tells a message from a later one that was given its position again.
func (p *Publisher) Done(message Anchor) bool {
	if message == p.reached {
		return p.partly == nil
	}
	return message.Position < p.reached.Position && message.Stamp <= p.reached.Stamp
}

// Publish deals with the first few of some alerts, and returns how many. They are
// fresh unless they had been published before. After an error, call it again with the same alerts.
func (p *Publisher) Publish(ctx context.Context, alerts []api.Alert) (count int, fresh bool, err error) {
	if err := p.load(ctx); err != nil {
		return 0, false, err
	}
	if p.isOut(&alerts[0]) {
		return 1, false, nil
	}
	most := min(len(alerts), mostTogether)
	if most < fewestTogether || p.singly {
		most = 1
	}
	var messages []nats.Msg
	for i := 0; i < most && !p.isOut(&alerts[i]); i++ {
		alert := &alerts[i]
		data, err := json.Marshal(alertMessage{alertFormat, anchorOf(alert), alert})
		if err != nil {
			return 0, false, err
		}
		id := fmt.Sprintf("%s %+q %+q %d", p.alerts.id, alert.Producer, alert.Episode, alert.Step)
		messages = append(messages, nats.Msg{Subject: p.alerts.subject, Header: nats.Header{"Brink-Alert": {id}}, Data: data})
	}
	count, err = p.write(ctx, messages)
	if err != nil {
		return 0, false, err
	}
	for i := range alerts[:count] {
		if batch := anchorOf(&alerts[i]); batch != p.reached {
			p.reached, p.partly = batch, map[alertID]bool{}
		}
		p.partly[idOf(&alerts[i])] = true
	}
	p.alerts.bus.announce(noticeAlert, p.alerts.id, 0)
	return count, true, nil
}

func (p *Publisher) isOut(alert *api.Alert) bool {
	batch := anchorOf(alert)
	return p.Done(batch) || batch == p.reached && p.partly[idOf(alert)]
}

// Mark records that all the alerts up to and including a message have been published.
func (p *Publisher) Mark(ctx context.Context, through Anchor) error {
	if err := p.load(ctx); err != nil || p.Done(through) {
		return err
	}
	data, err := json.Marshal(alertMessage{Format: alertFormat, Batch: through})
	if err != nil {
		return err
	}
	replacing := nats.Header{jetstream.MsgRollup: {jetstream.MsgRollupSubject}}
	_, err = p.write(ctx, []nats.Msg{{Subject: p.alerts.markSubject, Header: replacing, Data: data}})
	if err == nil {
		p.reached, p.partly = through, nil
	}
	return err
}

// write stores all the messages, or only the first where the server takes no such batch, and returns how many.
func (p *Publisher) write(ctx context.Context, messages []nats.Msg) (count int, err error) {
	bus := p.alerts.bus
	messages[0].Header.Set(jetstream.ExpectedLastSeqHeader, strconv.FormatUint(p.last, 10))
	err = bus.call(ctx, func(ctx context.Context) (err error) {
		var ack *jetstream.PubAck
		if len(messages) > 1 {
			ack, err = bus.publishAtomically(ctx, p.alerts.stream, messages)
		}
		if refused := codeOf(err) != 0; refused || len(messages) == 1 {
			ack, err = bus.js.PublishMsg(ctx, &messages[0])
		}
		if errors.Is(err, errNotAtomic) {
			p.singly = true
		} else if err != nil {
			p.loaded = false
			return err
		}
		count, p.last = int(ack.Sequence-p.last), ack.Sequence
		return nil
	})
	return count, err
}

// load reads back from the stream's end, through the alerts of its last batch.
func (p *Publisher) load(ctx context.Context) error {
	if p.loaded {
		return nil
	}
	a := p.alerts
	state, err := a.bus.state(ctx, a.stream)
	if err != nil {
		return err
	}
	p.last, p.reached, p.partly = state.Last.Position, Anchor{}, nil
	for sequence := p.last; sequence >= state.First; sequence-- {
		found, err := a.bus.fetchKnown(ctx, a.stream, "brink.*."+a.id, sequence, 1)
		if err != nil {
			return err
		}
		if len(found) == 0 { // lost
			continue
		}
		message, readable := decodeAlert(found[0])
		if !readable {
			continue
		}
		if p.partly == nil {
			p.reached = message.Batch
		}
		if message.Alert == nil || message.Batch != p.reached || found[0].Position != sequence {
			break
		}
		if p.partly == nil {
			p.partly = map[alertID]bool{}
		}
		p.partly[idOf(message.Alert)] = true
	}
	p.loaded, p.singly = true, false
	return nil
}
