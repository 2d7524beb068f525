package bus

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/brink-rl/brink/internal/testkit/testbed"
	"github.com/brink-rl/brink/pkg/api"
)

// burst returns alerts at the steps from 0, seven to a batch.
func burst(count int) (alerts []api.Alert) {
	for step := range int64(count) {
		alerts = append(alerts, api.Alert{Producer: "p", Episode: "e", Step: step, Position: uint64(1 + step/7), Time: time.Unix(1+step/7, 0)})
	}
	return alerts
}

func (s *site) publisher(m *Model) (p *Publisher) {
	s.persist("a publisher", func() (err error) {
		p, err = s.Alerts(m.ID).Publisher(s.t.Context())
		return err
	})
	return p
}

// publish hands over all the alerts, and returns the most that one write took.
func (s *site) publish(p *Publisher, alerts []api.Alert) (most int) {
	for len(alerts) > 0 {
		s.persist("alerts", func() error {
			count, _, err := p.Publish(s.t.Context(), alerts)
			alerts, most = alerts[count:], max(most, count)
			return err
		})
	}
	return most
}

func (s *site) expectSteps(m *Model, count int) {
	s.t.Helper()
	var stored []api.Alert
	s.persist("the alerts", func() (err error) {
		stored, err = s.Alerts(m.ID).Next(s.t.Context(), 0, Search{Limit: 2 * count, Keep: func(*api.Alert) bool { return true }})
		if len(stored) < count { // a replica may be behind
			return errors.Join(err, ErrUnavailable)
		}
		return err
	})
	for i, alert := range stored {
		if i >= count || alert.Step != int64(i) {
			s.t.Fatalf("alert %d of %d is of step %d", i, len(stored), alert.Step)
		}
	}
}

func TestABurstOfAlertsSharesWritesAndComesOnce(t *testing.T) {
	for _, nodes := range []int{1, 3} {
		t.Run(fmt.Sprint(nodes, " nodes"), func(t *testing.T) {
			s := newSite(t, testbed.NewNATSCluster(t, nodes, "", "")...)
			m, alerts := s.model("m"), burst(300)
			first, overtaken := s.publisher(m), s.publisher(m)
			if most := s.publish(first, alerts[:200]); most != mostTogether {
				t.Errorf("the largest write held %d alerts", most)
			}
			s.publish(overtaken, alerts[:250])
			s.publish(first, alerts[200:])
			s.publish(s.publisher(m), alerts)
			s.expectSteps(m, len(alerts))
		})
	}
}

func TestAlertsGoSinglyWhereTheServerRefusesTheirBatch(t *testing.T) {
	s := newSite(t, testbed.NewNATSCluster(t, 1, "limits { batch { max_msgs: 10 } }", "")...)
	m := s.model("m")
	if most := s.publish(s.publisher(m), burst(30)); most != 10 {
		t.Errorf("the largest write held %d alerts", most)
	}
	s.expectSteps(m, 30)
}
