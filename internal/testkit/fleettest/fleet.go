// Package fleettest runs Brink as a fleet: replicas of each service as processes
// of $BRINK_BIN, on real NATS and Redis servers. A program can start one within
// [testbed.Run]. The package's own tests have the build tag fleet, and
// mk/fleet.mk runs them.
package fleettest

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/brink-rl/brink/internal/testkit/testbed"
	"github.com/brink-rl/brink/pkg/client"
)

var serviceNames = []string{"ingest", "graph", "risk", "explain"}

// Every secret in these tests contains the word, and no log may.
const (
	secretWord   = "hush"
	ingestToken  = "hush-ingest-0123456789"
	readToken    = "hush-read-0123456789"
	metricsToken = "hush-metrics-0123456789"
	AdminToken   = "hush-admin-0123456789"
)

// Options shape a fleet.
type Options struct {
	Embedded  bool     // one process is every service, on its embedded stores
	NATSNodes int      // default 1
	Replicas  int      // of each service; default 2
	Env       []string // for the services
	JetStream string   // further settings in NATS's jetstream block
	NATS      string   // and beside it
}

// A Fleet is the four services and their stores. All end with its test.
type Fleet struct {
	NATS     []*testbed.Process
	Redis    *testbed.Process
	Services map[string][]*testbed.Process // the replicas of ingest, graph, risk and explain
	Client   *client.Client                // spreads requests over the replicas

	t         testbed.T
	scheme    string
	transport *http.Transport

	losing atomic.Bool // whether replies from ingest are being lost
	lost   atomic.Int64
}

// Start returns a fleet whose replicas are all ready.
func Start(t testbed.T, o Options) *Fleet {
	f := prepare(t, o)
	f.start()
	return f
}

// prepare prepares the processes, and starts none.
func prepare(t testbed.T, o Options) *Fleet {
	t = testbed.CauseLast(t)
	binary := os.Getenv("BRINK_BIN")
	if binary == "" {
		t.Fatalf("BRINK_BIN does not name the binary: run this through make")
	}
	f := &Fleet{
		t:        t,
		Services: map[string][]*testbed.Process{},
		scheme:   "http", transport: &http.Transport{MaxIdleConnsPerHost: 64, TLSClientConfig: &tls.Config{}},
	}
	newReplica := func(name string, arguments ...string) *testbed.Process {
		p := testbed.NewProcess(t, name)
		p.Command = append([]string{binary, "serve", "--listen", p.Address}, arguments...)
		p.Env = append([]string{
			"BRINK_INGEST_TOKENS=" + ingestToken, "BRINK_READ_TOKENS=" + readToken,
			"BRINK_METRICS_TOKENS=" + metricsToken, "BRINK_ADMIN_TOKENS=" + AdminToken,
		}, o.Env...)
		return p
	}
	if o.Embedded {
		all := []*testbed.Process{newReplica("brink")}
		for _, service := range serviceNames {
			f.Services[service] = all
		}
	} else {
		f.NATS, f.Redis = testbed.NewNATSCluster(t, cmp.Or(o.NATSNodes, 1), o.JetStream, o.NATS), testbed.NewRedis(t)
		for _, service := range serviceNames {
			for i := range cmp.Or(o.Replicas, 2) {
				p := newReplica(fmt.Sprint(service, "-", i), service)
				p.Env = append([]string{"BRINK_NATS_URL=" + f.natsURL(), "BRINK_REDIS_URL=redis://" + f.Redis.Address}, p.Env...)
				f.Services[service] = append(f.Services[service], p)
			}
		}
	}
	f.Client = f.newClient(client.Options{URL: "http://explain", IngestURL: "http://ingest", HTTP: &http.Client{Transport: f}})
	t.Cleanup(func() {
		for _, p := range f.Replicas() {
			if log := p.Log(); strings.Contains(log, secretWord) || strings.Contains(log, "panic") || strings.Contains(log, "DATA RACE") {
				t.Fatalf("%s logged a secret, a panic or a race:\n%s", p.Name, log)
			}
		}
	})
	return f
}

func (f *Fleet) natsURL() string {
	var urls []string
	for _, node := range f.NATS {
		urls = append(urls, "nats://"+node.Address)
	}
	return strings.Join(urls, ",")
}

// Replicas returns the processes of all four services.
func (f *Fleet) Replicas() (all []*testbed.Process) {
	for _, service := range serviceNames {
		all = append(all, f.Services[service]...)
	}
	return slices.Compact(all)
}

// Stores returns the processes of Redis and NATS, or none where they are embedded.
func (f *Fleet) Stores() []*testbed.Process {
	if f.Redis == nil {
		return nil
	}
	return append([]*testbed.Process{f.Redis}, f.NATS...)
}

func (f *Fleet) start() {
	for _, store := range f.Stores() {
		store.Start()
	}
	f.Launch(f.Replicas()...)
}

// Launch starts replicas and waits until they are ready.
func (f *Fleet) Launch(replicas ...*testbed.Process) {
	f.t.Helper()
	for _, p := range replicas {
		p.Launch()
	}
	for _, p := range replicas {
		testbed.Eventually(f.t, p.Name+" to be ready", func() error {
			if !p.Running() {
				f.t.Fatalf("%s exited: %v", p.Name, p.Wait())
			}
			if status, body := f.request(p, "GET /readyz", "", ""); status != http.StatusOK {
				return errors.New(body)
			}
			return nil
		})
	}
}
