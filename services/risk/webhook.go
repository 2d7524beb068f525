package risk

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"github.com/brink-rl/brink/internal/pipeline/bus"
	"github.com/brink-rl/brink/internal/pipeline/journal"
	"github.com/brink-rl/brink/internal/pipeline/stage"
	"github.com/brink-rl/brink/internal/platform/instrument"
	"github.com/brink-rl/brink/internal/report/present"
	"github.com/brink-rl/brink/internal/retry"
	"github.com/brink-rl/brink/pkg/api"
)

const (
	// An alert is tried until it is so old. When a model's webhook first runs, it leaves out those older than firstAge.
	lastAge, firstAge = 24 * time.Hour, 10 * time.Minute
	// pollAlerts makes up for a lost notice.
	pollAlerts     = 10 * time.Second
	alertsPerWrite = 20
)

var (
	webhookPauses = retry.Policy{First: time.Second / 2, Longest: time.Minute}
	// A redirect is a failure, so that alerts go to the operator's address alone.
	webhookClient = &http.Client{Timeout: 15 * time.Second, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
)

// deliver posts a model's alerts in order, each at least once, for as long as its lease lasts.
func (s *Service) deliver(ctx context.Context, m *bus.Model, lease journal.Lease) error {
	s.deliveries.Add(ctx, 0, instrument.Model(m.Name, attribute.String("outcome", "dropped"))) // so that the first shows as an increase
	if !s.awaitMonitoring(ctx, m) {
		return nil
	}
	place, stream := stage.NewWriter(s.bus, s.store, lease), s.bus.Alerts(m.ID)
	after, err := resume(ctx, place, stream)
	if err != nil {
		return err
	}
	for ctx.Err() == nil {
		alerted := m.Alerted.Next()
		alerts, reached, err := stream.After(ctx, after, alertsPerWrite)
		if err != nil {
			return err
		}
		if reached == after {
			bus.Await(ctx, alerted, pollAlerts)
			continue
		}
		for _, alert := range alerts {
			if s.Webhook.Kind.Includes(&alert) && !s.post(ctx, m, alert) {
				reached = alert.ID - 1
				break
			}
		}
		// After a stop this is the last thing done, so that a successor repeats nothing.
		if err := keep(ctx, place, reached); err != nil {
			return err
		}
		after = reached
	}
	return nil
}

// resume returns the id of the last alert that has been dealt with.
func resume(ctx context.Context, place *stage.Writer, stream bus.Alerts) (uint64, error) {
	damage := place.Load(ctx, func(journal.Record) error { return nil })
	if damage != nil && !stage.Damaged(damage) {
		return 0, damage
	}
	last, err := stream.LastID(ctx)
	// A place past the stream's end is from before a restore.
	if at := place.Head().Cursor; err != nil || damage == nil && at.Number > 0 && at.Offset <= last {
		return at.Offset, err
	}
	old, err := stream.Latest(ctx, last, bus.Search{Limit: 1, Keep: func(alert *api.Alert) bool { return time.Since(alert.Time) > firstAge }})
	if err != nil {
		return 0, err
	}
	var after uint64
	if len(old) > 0 {
		after = old[0].ID
	}
	return after, keep(ctx, place, after)
}

func keep(ctx context.Context, place *stage.Writer, id uint64) error {
	const format = 1
	return place.Commit(ctx, journal.Entry{Kind: journal.Reset, Offset: id, Data: []byte{format}})
}

// post tries an alert until it is taken, refused or too old. It returns false if ctx ends first.
func (s *Service) post(ctx context.Context, m *bus.Model, alert api.Alert) bool {
	defer s.bus.Report(ctx, m.ID, "webhook", nil)
	err := webhookPauses.Do(ctx, func() error {
		if time.Since(alert.Time) > lastAge {
			return retry.Final(errors.New("it is over a day old"))
		}
		err := s.send(ctx, fmt.Sprintf("%s-%d-%d", m.ID, alert.ID, alert.Time.UnixMilli()), alert)
		if err != nil && !retry.IsFinal(err) {
			s.bus.Report(ctx, m.ID, "webhook", err)
		}
		return err
	})
	outcome := "delivered"
	if err != nil && ctx.Err() != nil {
		return false
	} else if err != nil {
		outcome = "dropped"
		s.log.Warn("the webhook has given up on an alert", "model", m.Name, "alert", alert.ID, "error", err)
	}
	s.deliveries.Add(ctx, 1, instrument.Model(m.Name, attribute.String("outcome", outcome)))
	return true
}

// chatText keeps users' text from becoming a link or a mention in a chat program.
var chatText = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;", "@", "@\u200b", "[", "(", "]", ")")

// send posts an alert once, signed as the Standard Webhooks specification says. Its errors do not name the address.
func (s *Service) send(ctx context.Context, id string, alert api.Alert) error {
	text := chatText.Replace(alert.Model + ": " + strings.Join(present.AlertParts(alert), "; "))
	body, _ := json.Marshal(map[string]any{"type": "alert." + alert.Kind, "timestamp": alert.Time, "text": text, "data": alert}) // it has just been read from JSON
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, string(s.Webhook.URL), bytes.NewReader(body))
	if err != nil {
		return retry.Final(errors.Unwrap(err))
	}
	key, _ := s.Webhook.Key() // it was checked at the start
	now, signature := strconv.FormatInt(time.Now().Unix(), 10), hmac.New(sha256.New, key)
	fmt.Fprintf(signature, "%s.%s.%s", id, now, body)
	request.Header = http.Header{
		"Content-Type": {"application/json"}, "Webhook-Id": {id}, "Webhook-Timestamp": {now},
		"Webhook-Signature": {"v1," + base64.StdEncoding.EncodeToString(signature.Sum(nil))},
	}
	response, err := webhookClient.Do(request)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		if ctx.Err() == nil {
			s.log.Warn("the webhook cannot be reached", "error", failure.Err)
		}
		return errors.New("its address cannot be reached, and the log of risk says why")
	}
	defer response.Body.Close()
	_, _ = io.Copy(io.Discard, io.LimitReader(response.Body, 64<<10)) // so that the connection can be used again
	err = fmt.Errorf("its address answers with the status %d", response.StatusCode)
	switch response.StatusCode {
	case http.StatusBadRequest, http.StatusRequestEntityTooLarge, http.StatusUnprocessableEntity: // which are about this alert
		return retry.Final(err)
	}
	if response.StatusCode/100 == 2 {
		return nil
	}
	return err
}
