//go:build fleet

package fleettest

import (
	"bytes"
	"errors"
	"flag"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/brink-rl/brink/internal/pipeline/jobs"
	"github.com/brink-rl/brink/internal/testkit/testbed"
	"github.com/brink-rl/brink/pkg/api"
)

var (
	seed   = flag.Uint64("seed", 1, "chooses the transitions, and the faults' order, victims and lengths")
	rounds = flag.Int("rounds", 1, "how many times each fault strikes")
	only   = flag.String("faults", "", "strike only with the faults whose names contain this")
)

type chaos struct {
	*Fleet
	workload *workload
	stores   stores
	random   *rand.Rand
}

// Each fault strikes and then puts back whatever process it took away.
var faults = []struct {
	name   string
	strike func(*chaos)
}{
	{"kill -9 ingest", func(c *chaos) { c.killReplica("ingest") }},
	{"kill -9 graph", func(c *chaos) { c.killReplica("graph") }},
	{"kill -9 a monitor as it alerts", (*chaos).killMonitor},
	{"kill -9 risk during a study", (*chaos).killStudy},
	{"kill -9 explain", func(c *chaos) { c.killReplica("explain") }},
	{"pause a graph writer past its lease", (*chaos).pauseWriter},
	{"restart Redis", func(c *chaos) { c.restart(c.Redis) }},
	{"empty Redis", (*chaos).emptyRedis},
	{"rewind Redis", (*chaos).rewindRedis},
	{"restart every NATS node", func(c *chaos) { c.restart(c.NATS...) }},
	{"kill -9 the NATS node that leads a stream", (*chaos).killLeader},
	{"flip a bit in a stream", (*chaos).flipBit},
	{"fill the store", (*chaos).fillStore},
	{"lose replies", (*chaos).loseReplies},
}

// TestFaults strikes a busy fleet with every fault. In the first round, and
// every other one, the fleet must recover from each fault before the next. In
// the rest the next fault strikes while it is still recovering.
func TestFaults(t *testing.T) {
	f := Start(t, Options{NATSNodes: 3, NATS: testbed.Account(roomy), Env: paced})
	w := f.newWorkload(*seed, modelNames...)
	c := &chaos{f, w, f.stores(), rand.New(rand.NewPCG(*seed, 1))}
	stop := w.produce()
	w.awaitFlow()

	for round := range *rounds {
		for _, i := range c.random.Perm(len(faults)) {
			if !strings.Contains(faults[i].name, *only) {
				continue
			}
			c.linger()
			began := time.Now()
			t.Logf("seed %d, round %d: %s", *seed, round+1, faults[i].name)
			faults[i].strike(c)
			if round%2 == 0 {
				w.awaitFlow()
				t.Logf("    flowing again after %.1f s", time.Since(began).Seconds())
			}
		}
	}
	stop()

	found := w.verify()
	f.checkLogsAreJSON()
	t.Logf("%d transitions, %d lost replies, %d duplicates ignored, %d alerts, of which %d equal a replay's",
		found.transitions, f.lost.Load(), found.duplicates, found.alerts, found.checkedAlerts)
	if found.duplicates < f.lost.Load() || found.checkedAlerts == 0 {
		t.Error("each lost reply must have made a duplicate, and some episode an alert")
	}
}

func (c *chaos) linger() { time.Sleep(time.Duration(300+c.random.IntN(1500)) * time.Millisecond) }

func (c *chaos) killReplica(service string) {
	victim := c.Services[service][c.random.IntN(2)]
	if service == "graph" {
		c.awaitLeases(len(modelNames)/2, victim)
	}
	c.kill(victim)
}

func (c *chaos) kill(victims ...*testbed.Process) {
	for _, p := range victims {
		p.Kill()
	}
	c.linger()
	c.Launch(victims...)
}

// killMonitor kills the replica of risk that has just published an alert of the watched model. Its labellers and fitters die too.
func (c *chaos) killMonitor() {
	published := map[*testbed.Process]float64{}
	var victim *testbed.Process
	walker := c.workload.walker(watched)
	testbed.Eventually(c.t, "an alert", func() error {
		for range 5 {
			testbed.Check(c.t, c.workload.send(c.t.Context(), watched, walker.next()))
		}
		for _, p := range c.Services["risk"] {
			count := c.Metric(p, "brink_alerts_total", watched)
			if before, known := published[p]; known && count > before {
				victim = p
				return nil
			}
			published[p] = count
		}
		return errors.New("none so far")
	})
	c.kill(victim)
}

// killStudy kills both replicas of risk while one of them holds a study, which must still be answered.
func (c *chaos) killStudy() {
	m, answered := c.loadDrift("studied", 2, 50), make(chan error, 1)
	var killed atomic.Bool
	go func() {
		var err error
		for seed := uint64(1); err == nil && !killed.Load(); seed++ {
			_, err = m.Rules(c.t.Context(), "", api.RuleOptions{Count: 2, Seed: seed})
		}
		answered <- err
	}()
	c.awaitTaken(c.stores, jobs.Small, 1)
	killed.Store(true)
	c.kill(c.Services["risk"]...)
	testbed.Check(c.t, errors.Join(<-answered, m.Delete(c.t.Context())))
}

// flipBit damages one node's copy of the first batch that the watched model has learned. The readers must find another copy.
func (c *chaos) flipBit() {
	node := c.NATS[0] // the same in every round, so that sound copies remain
	testbed.Check(c.t, node.Stop())
	testbed.FlipBit(c.t, node, "BRINK_LOG_"+c.id(c.stores, watched), []byte("teacher"))
	node.Start()
	c.emptyRedis() // so that every stage reads the stream again
}

const roomy, cramped = "max_file: 100GB", "max_file: 1KB"

// fillStore lowers the account's limit below what it holds, until every producer could have been refused.
func (c *chaos) fillStore() {
	limit := func(from, to string) {
		for _, node := range c.NATS {
			path := node.Command[len(node.Command)-1]
			config, err := os.ReadFile(path)
			testbed.Check(c.t, err)
			testbed.Check(c.t, os.WriteFile(path, bytes.Replace(config, []byte(from), []byte(to), 1), 0o600))
			node.Signal(syscall.SIGHUP)
		}
	}
	enough := c.workload.refused.Load() + producerCount
	limit(roomy, cramped)
	testbed.Eventually(c.t, "batches to be refused", func() error {
		if c.workload.refused.Load() < enough {
			return errors.New("too few so far")
		}
		return nil
	})
	c.linger()
	limit(cramped, roomy)
}

func (c *chaos) pauseWriter() {
	i := c.random.IntN(2)
	victim, other := c.Services["graph"][i], c.Services["graph"][1-i]
	c.awaitLeases(len(modelNames)/2, victim, other)
	victim.Signal(syscall.SIGSTOP)
	c.awaitLeases(len(modelNames), other)
	c.linger()
	victim.Signal(syscall.SIGCONT)
}

func (c *chaos) restart(servers ...*testbed.Process) {
	for _, server := range servers {
		server.Kill()
	}
	c.linger()
	for _, server := range servers {
		server.Start()
	}
}

func (c *chaos) emptyRedis() {
	testbed.Eventually(c.t, "Redis to be emptied", func() error { return c.stores.redis.FlushAll(c.t.Context()).Err() })
}

// rewindRedis does what a failover to a lagging replica does.
func (c *chaos) rewindRedis() {
	data, earlier := filepath.Join(c.Redis.Dir, "appendonlydir"), filepath.Join(c.t.TempDir(), "earlier")
	c.Redis.Signal(syscall.SIGSTOP)
	testbed.Check(c.t, os.CopyFS(earlier, os.DirFS(data)))
	c.Redis.Signal(syscall.SIGCONT)
	c.linger()
	c.Redis.Kill()
	testbed.Check(c.t, errors.Join(os.RemoveAll(data), os.Rename(earlier, data)))
	c.Redis.Start()
}

// killLeader keeps the node down until the other two have taken a write to its stream.
func (c *chaos) killLeader() {
	js, err := jetstream.New(c.stores.conn)
	testbed.Check(c.t, err)
	name := "BRINK_LOG_" + c.id(c.stores, modelNames[c.random.IntN(len(modelNames))])
	await := func(what string, holds func(*jetstream.StreamInfo) bool) {
		testbed.Eventually(c.t, what, func() error {
			stream, err := js.Stream(c.t.Context(), name)
			if err == nil && (stream.CachedInfo().Cluster == nil || !holds(stream.CachedInfo())) {
				err = errors.New("not yet")
			}
			return err
		})
	}

	var leader int
	await("a leader", func(info *jetstream.StreamInfo) bool {
		leader = slices.IndexFunc(c.NATS, func(node *testbed.Process) bool { return node.Name == info.Cluster.Leader })
		return leader >= 0
	})
	c.NATS[leader].Kill()
	killed := time.Now()
	await("a write under another leader", func(info *jetstream.StreamInfo) bool { return info.State.LastTime.After(killed) })
	c.NATS[leader].Start()
}

func (c *chaos) loseReplies() {
	c.losing.Store(true)
	defer c.losing.Store(false)
	enough := c.lost.Load() + 2*producerCount
	testbed.Eventually(c.t, "replies to lose", func() error {
		if c.lost.Load() < enough {
			return errors.New("too few so far")
		}
		return nil
	})
}
