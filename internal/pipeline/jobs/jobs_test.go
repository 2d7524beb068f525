package jobs

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/brink-rl/brink/internal/pipeline/bus"
	"github.com/brink-rl/brink/internal/testkit/testbed"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/spec"
)

// A queue is a real NATS server. The jobs that its workers take run until the test ends them.
type queue struct {
	*testing.T
	server *testbed.Process
	bus    *bus.Bus
	client *Client
	taken  chan *takenJob
}

type takenJob struct {
	Job
	ctx     context.Context
	attempt int
	end     chan func() error
}

func newQueue(t *testing.T) *queue {
	t.Parallel()
	q := &queue{T: t, server: testbed.NewProcess(t, "nats"), taken: make(chan *takenJob, 64)}
	q.server.Command = []string{"nats-server", "--jetstream", "--store_dir", t.TempDir(), "--addr", "127.0.0.1", "--port", q.server.Port()}
	q.server.Start()
	q.bus = q.connect()
	q.client = NewClient(t.Context(), q.bus)
	return q
}

// connect returns the bus of another process.
func (q *queue) connect() *bus.Bus {
	conn, err := nats.Connect(q.server.Address, nats.MaxReconnects(-1), nats.ReconnectWait(20*time.Millisecond))
	testbed.Check(q, err)
	q.Cleanup(conn.Close)
	b, err := bus.Open(q.Context(), conn, bus.Options{}, slog.New(slog.DiscardHandler))
	testbed.Check(q, err)
	q.Cleanup(b.Close)
	return b
}

// work starts a worker. stop is its SIGTERM, and kill cuts its connection.
func (q *queue) work() (stop, kill func()) {
	b := q.connect()
	ctx, cancel := context.WithCancel(q.Context())
	var running sync.WaitGroup
	running.Go(func() {
		Work(ctx, b, slog.New(slog.DiscardHandler), func(ctx context.Context, _ *bus.Model, job Job, attempt int) error {
			taken := &takenJob{job, ctx, attempt, make(chan func() error, 1)}
			q.taken <- taken
			select {
			case end := <-taken.end:
				return end()
			case <-ctx.Done():
				return ctx.Err()
			}
		})
	})
	q.Cleanup(running.Wait)
	return func() { cancel(); running.Wait() }, b.JetStream().Conn().Close
}

func (q *queue) job(model, lane, key string, size Size) Job {
	m, err := q.bus.Find(q.Context(), model)
	if err != nil {
		testbed.Check(q, q.bus.Create(q.Context(), model, api.Settings{Settings: spec.Settings{Features: []string{"x"}}}))
		m, err = q.bus.Find(q.Context(), model)
	}
	testbed.Check(q, err)
	return Job{Model: m.ID, Lane: lane, Key: key, Size: size}
}

func await(ctx context.Context, c *Client, job Job) <-chan error {
	outcome := make(chan error, 1)
	go func() { outcome <- c.Await(ctx, job, testbed.Patience) }()
	return outcome
}

func receive[T any](q *queue, what string, from <-chan T) T {
	q.Helper()
	select {
	case value := <-from:
		return value
	case <-time.After(testbed.Patience):
		q.Fatalf("%s did not come", what)
		panic("unreachable")
	}
}

func (q *queue) next(key string) *takenJob {
	q.Helper()
	taken := receive(q, "job "+key, q.taken)
	if taken.Key != key {
		q.Fatalf("job %s was taken in place of %s", taken.Key, key)
	}
	return taken
}

func (j *takenJob) succeed() { j.end <- func() error { return nil } }

// checkEmpties checks that the queue empties, and that no further job has been run.
func (q *queue) checkEmpties() {
	q.Helper()
	testbed.Eventually(q, "an empty queue", func() error {
		count, err := Backlog(q.Context(), q.bus)
		if count > 0 {
			return fmt.Errorf("%d jobs", count)
		}
		return err
	})
	if len(q.taken) > 0 {
		q.Fatalf("a further job was run: %+v", <-q.taken)
	}
}

func TestEqualRequestsMakeOneJob(t *testing.T) {
	q := newQueue(t)
	job := q.job("m", "lane", "a", Small)
	var outcomes []<-chan error
	for _, b := range []*bus.Bus{q.bus, q.connect()} {
		c := NewClient(t.Context(), b)
		for range 2 * MaxWanted {
			outcomes = append(outcomes, await(t.Context(), c, job))
		}
		testbed.Eventually(t, "the waiters", func() error {
			c.mu.Lock()
			defer c.mu.Unlock()
			if w := c.wants[job.wantedSubject()]; w == nil || w.waiters < 2*MaxWanted {
				return errors.New("some have not asked yet")
			}
			return nil
		})
	}
	q.work()
	q.work()
	taken := q.next("a")
	time.Sleep(offerEvery) // both clients offer it again meanwhile
	taken.succeed()
	for _, outcome := range outcomes {
		testbed.Check(t, receive(q, "the outcome", outcome))
	}
	q.checkEmpties()
}

func TestABusyModelHoldsUpNoOther(t *testing.T) {
	q := newQueue(t)
	q.work()
	for i := range MaxWanted {
		job := q.job("busy", fmt.Sprint(i%2), fmt.Sprint(i), Large)
		if err := q.client.Await(t.Context(), job, 0); !errors.Is(err, ErrPending) {
			t.Fatalf("job %d: %v", i, err)
		}
	}
	if err := q.client.Await(t.Context(), q.job("busy", "0", "more", Large), 0); api.CodeOf(err) != api.Overloaded {
		t.Fatalf("one job too many: %v", err)
	}
	for range 2 {
		receive(q, "a job of each lane", q.taken)
	}
	await(t.Context(), q.client, q.job("second", "0", "large", Large))
	q.next("large")
	// The slots for large jobs are all taken now.
	outcome := await(t.Context(), q.client, q.job("third", "0", "small", Small))
	q.next("small").succeed()
	testbed.Check(t, receive(q, "the outcome", outcome))
}

func TestAFailureIsToldAndNotRetried(t *testing.T) {
	q := newQueue(t)
	q.work()
	for code, end := range map[api.Code]func() error{
		api.Trimmed:  func() error { return bus.ErrTrimmed },
		api.Internal: func() error { panic("a fault") },
	} {
		outcome := await(t.Context(), q.client, q.job("m", "lane", "a", Small))
		q.next("a").end <- end
		if err := receive(q, "the outcome", outcome); api.CodeOf(err) != code {
			t.Errorf("the error is %v, not %s", err, code)
		}
		q.checkEmpties()
	}
}

func TestAJobStopsOnceNobodyWaitsForIt(t *testing.T) {
	q := newQueue(t)
	q.work()
	job := q.job("m", "lane", "a", Small)
	if err := q.client.Await(t.Context(), job, 0); !errors.Is(err, ErrPending) {
		t.Fatal(err)
	}
	taken := q.next("a")
	if !bus.Await(taken.ctx, nil, 2*unwantedBeats*beat) {
		t.Fatal("the job stopped though its caller was told to come back")
	}
	// The caller comes back to another replica, and then leaves.
	leaving, leave := context.WithCancel(t.Context())
	await(leaving, NewClient(t.Context(), q.connect()), job)
	outcome := await(t.Context(), q.client, q.job("m", "lane", "b", Small))
	leave()
	receive(q, "the job's end", taken.ctx.Done())
	q.next("b").succeed()
	testbed.Check(t, receive(q, "the outcome", outcome))
	q.checkEmpties()
}

func TestAJobStopsWhenItsModelIsDeleted(t *testing.T) {
	q := newQueue(t)
	q.work()
	job := q.job("m", "lane", "a", Small)
	outcome := await(t.Context(), q.client, job)
	taken := q.next("a")
	_, err := q.bus.Delete(t.Context(), "m")
	testbed.Check(t, err)
	receive(q, "the job's end", taken.ctx.Done())
	if err := receive(q, "the outcome", outcome); api.CodeOf(err) != api.UnknownModel {
		t.Errorf("the error is %v", err)
	}
	q.checkEmpties()
}

func TestAnotherWorkerTakesOverFromOneThatStopsOrDies(t *testing.T) {
	q := newQueue(t)
	stop, _ := q.work()
	outcome := await(t.Context(), q.client, q.job("m", "lane", "a", Large))
	q.next("a")
	stop()
	_, kill := q.work()
	if taken := q.next("a"); taken.attempt != 1 {
		t.Errorf("a stop counts as a death: this is attempt %d", taken.attempt)
	}
	kill()
	q.work()
	taken := q.next("a")
	if taken.attempt != 2 {
		t.Errorf("after a death this is attempt %d", taken.attempt)
	}
	taken.succeed()
	testbed.Check(t, receive(q, "the outcome", outcome))
	q.checkEmpties()
}

func TestALostQueueIsMadeAgain(t *testing.T) {
	q := newQueue(t)
	q.work()
	for range 2 {
		outcome := await(t.Context(), q.client, q.job("m", "lane", "a", Small))
		q.next("a").succeed()
		testbed.Check(t, receive(q, "the outcome", outcome))
		testbed.Check(t, q.bus.JetStream().DeleteStream(t.Context(), streamName))
	}
}
