package bus

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"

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

	// Every batch before reached has had its alerts published. Of those that
	// reached itself raised, partly holds the published ones, or is nil for all.
	reached Anchor
	partly  map[alertID]bool
}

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

// Publish publishes an alert unless that has been done, and reports whether it
// did. After an error, call it again with the same alert.
func (p *Publisher) Publish(ctx context.Context, alert *api.Alert) (bool, error) {
	batch := Anchor{alert.Position, alert.Time.UnixNano()}
	if err := p.load(ctx); err != nil || p.Done(batch) || batch == p.reached && p.partly[idOf(alert)] {
		return false, err
	}
	id := fmt.Sprintf("%s %+q %+q %d", p.alerts.id, alert.Producer, alert.Episode, alert.Step)
	if err := p.write(ctx, p.alerts.subject, nats.Header{"Brink-Alert": {id}}, alertMessage{alertFormat, batch, alert}); err != nil {
		return false, err
	}
	if batch != p.reached {
		p.reached, p.partly = batch, map[alertID]bool{}
	}
	p.partly[idOf(alert)] = true
	p.alerts.bus.announce(noticeAlert, p.alerts.id, 0)
	return true, nil
}

// Mark records that all the alerts up to and including a message have been published.
func (p *Publisher) Mark(ctx context.Context, through Anchor) error {
	if err := p.load(ctx); err != nil || p.Done(through) {
		return err
	}
	replacing := nats.Header{jetstream.MsgRollup: {jetstream.MsgRollupSubject}}
	err := p.write(ctx, p.alerts.markSubject, replacing, alertMessage{Format: alertFormat, Batch: through})
	if err == nil {
		p.reached, p.partly = through, nil
	}
	return err
}

func (p *Publisher) write(ctx context.Context, subject string, header nats.Header, message alertMessage) error {
	data, err := json.Marshal(message)
	if err != nil {
		return err
	}
	bus := p.alerts.bus
	return bus.call(ctx, func(ctx context.Context) error {
		ack, err := bus.js.PublishMsg(ctx, &nats.Msg{Subject: subject, Header: header, Data: data}, jetstream.WithExpectLastSequence(p.last))
		if p.loaded = err == nil; p.loaded {
			p.last = ack.Sequence
		}
		return err
	})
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
	p.loaded = true
	return nil
}
