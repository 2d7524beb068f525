//go:build fleet

package fleettest

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"slices"

	"github.com/nats-io/nats.go"
	"github.com/redis/go-redis/v9"

	"github.com/brink-rl/brink/internal/pipeline/bus"
	"github.com/brink-rl/brink/internal/pipeline/journal"
	"github.com/brink-rl/brink/internal/testkit/testbed"
)

var quiet = slog.New(slog.DiscardHandler)

// awaitLeases waits until each of the replicas writes so many models, in each of its stages.
func (f *Fleet) awaitLeases(want int, replicas ...*testbed.Process) {
	f.t.Helper()
	testbed.Eventually(f.t, fmt.Sprint(want, " models on each replica"), func() error {
		for _, p := range replicas {
			stages := []string{"graph"}
			if slices.Contains(f.Services["risk"], p) {
				stages = []string{"risk", "monitor"}
			}
			for _, stage := range stages {
				if held := f.Metric(p, "brink_leases", `stage="`+stage+`"`); held != float64(want) {
					return fmt.Errorf("%s holds %v for %s", p.Name, held, stage)
				}
			}
		}
		return nil
	})
}

// stores is the test's own view of NATS and Redis.
type stores struct {
	*bus.Bus
	conn     *nats.Conn
	redis    *redis.Client
	journals *journal.Store
}

func (f *Fleet) stores() (s stores) {
	f.t.Helper()
	var err error
	s.conn, err = nats.Connect(f.natsURL(), nats.MaxReconnects(-1), nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}))
	testbed.Check(f.t, err)
	f.t.Cleanup(s.conn.Close)
	testbed.Eventually(f.t, "the registry", func() error {
		s.Bus, err = bus.Open(f.t.Context(), s.conn, bus.Options{Replicas: len(f.NATS)}, quiet)
		return err
	})
	f.t.Cleanup(s.Close)
	address := redis.Options{Addr: f.Redis.Address}
	s.journals, err = journal.OpenRedis(f.t.Context(), &address, quiet)
	testbed.Check(f.t, err)
	s.redis = redis.NewClient(&address)
	f.t.Cleanup(func() { s.journals.Close(); s.redis.Close() })
	return s
}

func (f *Fleet) id(s stores, name string) (id string) {
	f.t.Helper()
	testbed.Eventually(f.t, "the record of "+name, func() error {
		m, err := s.Find(f.t.Context(), name)
		if err == nil {
			id = m.ID
		}
		return err
	})
	return id
}

func asJSON(t testbed.T, value any) (generic any) {
	encoded, err := json.Marshal(value)
	testbed.Check(t, err)
	testbed.Check(t, json.Unmarshal(encoded, &generic))
	return generic
}
