package jobs

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/semaphore"

	"github.com/brink-rl/brink/internal/pipeline/bus"
	"github.com/brink-rl/brink/internal/pipeline/stage"
	"github.com/brink-rl/brink/internal/platform/httpapi"
	"github.com/brink-rl/brink/internal/retry"
	"github.com/brink-rl/brink/pkg/api"
)

const (
	// A worker says every beat that it is alive, and asks whether its job is still wanted.
	beat = 200 * time.Millisecond
	// unwantedBeats in a row end a job. One is not enough, since a subscription takes a moment to cross a cluster.
	unwantedBeats = 3
	// retakeAfter is how long a worker may be silent before another gets its job.
	retakeAfter = 4 * time.Second
	// pullFor is how long one request for a job waits. A request is lost with its connection.
	pullFor = 5 * time.Second
)

// slots says how many jobs of each size a worker runs at once. There are more than one model has lanes.
var slots = map[Size]int64{Small: 4, Large: 3}

// A Handler does a job and stores its result. It must return soon after ctx ends.
// attempt counts from 1, and is higher if workers have died with the job.
// An error goes to those who are waiting, and the job is not run again unless it is asked for again.
type Handler func(ctx context.Context, m *bus.Model, job Job, attempt int) error

type worker struct {
	bus    *bus.Bus
	log    *slog.Logger
	handle Handler
}

// Work takes jobs until ctx ends, and returns once it has given up those that it had.
func Work(ctx context.Context, b *bus.Bus, log *slog.Logger, handle Handler) {
	w := worker{b, log, handle}
	var running sync.WaitGroup
	for size := range slots {
		running.Go(func() { w.pull(ctx, size, &running) })
	}
	running.Wait()
}

// pull asks for one job of a size whenever a slot is free, so it holds none that another worker could start.
func (w worker) pull(ctx context.Context, size Size, running *sync.WaitGroup) {
	free := semaphore.NewWeighted(slots[size])
	var consumer jetstream.Consumer
	var logged retry.LastError
	for free.Acquire(ctx, 1) == nil {
		var taken jetstream.Msg
		_ = retry.Store.Do(ctx, func() (err error) {
			if consumer == nil {
				consumer, err = w.consumer(ctx, size)
			}
			if err == nil {
				taken, err = next(ctx, consumer)
			}
			if logged.Changed(err) && err != nil && ctx.Err() == nil {
				w.log.Warn("cannot take jobs from the queue; retrying", "size", size, "error", err)
			}
			if err != nil {
				consumer = nil // it may have been lost with its stream
			}
			return err
		})
		running.Go(func() {
			defer free.Release(1)
			if taken != nil {
				w.run(ctx, taken)
			}
		})
	}
}

func (w worker) consumer(ctx context.Context, size Size) (jetstream.Consumer, error) {
	if err := createStream(ctx, w.bus); err != nil {
		return nil, err
	}
	return w.bus.JetStream().CreateOrUpdateConsumer(ctx, streamName, jetstream.ConsumerConfig{
		Durable: string(size), FilterSubject: Job{Size: size, Model: "*", Lane: "*"}.queueSubject(), AckWait: retakeAfter,
	})
}

// next returns a job, or nil if none has come for a while.
func next(ctx context.Context, consumer jetstream.Consumer) (jetstream.Msg, error) {
	ctx, cancel := context.WithTimeout(ctx, pullFor)
	defer cancel()
	taken, err := consumer.Next(jetstream.FetchContext(ctx))
	if errors.Is(err, nats.ErrTimeout) || errors.Is(err, context.DeadlineExceeded) {
		return nil, nil
	}
	return taken, err
}

// run does a job, takes it out of the queue however it ends, and tells its lane.
func (w worker) run(ctx context.Context, taken jetstream.Msg) {
	var job message
	var end ending
	if err := json.Unmarshal(taken.Data(), &job); err != nil {
		w.log.Error("dropping a job that cannot be read", "subject", taken.Subject(), "error", err)
	} else if job.Format > format {
		end = ending{job.Key, &api.Error{Code: api.Unavailable, Message: "risk runs an older Brink than explain: ask again once it is upgraded"}}
	} else {
		end = w.attempt(ctx, taken, job.Job)
	}
	acking, cancel := context.WithTimeout(context.WithoutCancel(ctx), 500*time.Millisecond)
	defer cancel()
	_ = taken.DoubleAck(acking)    // otherwise it comes again, and finds its result or that nobody wants it
	notice, _ := json.Marshal(end) // strings always encode
	_ = w.bus.JetStream().Conn().Publish(job.endedSubject(), notice)
}

func (w worker) attempt(ctx context.Context, taken jetstream.Msg, job Job) ending {
	if w.bus.ByID(job.Model) == nil {
		_ = w.bus.Refresh(ctx) // it may have been created a moment ago
	}
	m := w.bus.ByID(job.Model)
	delivery, err := taken.Metadata()
	if m == nil || err != nil || !w.wanted(ctx, job) {
		return ending{}
	}
	ctx, cancel := m.Context(ctx)
	defer cancel()
	go func() {
		defer cancel()
		for unwanted := 0; unwanted < unwantedBeats && bus.Await(ctx, nil, beat); {
			_ = taken.InProgress() // if too many are lost, the job is done twice
			unwanted++
			if w.wanted(ctx, job) {
				unwanted = 0
			}
		}
	}()
	err = func() (err error) {
		defer stage.Catch(&err)
		return w.handle(ctx, m, job, int(delivery.NumDelivered))
	}()
	if ctx.Err() != nil {
		return ending{}
	}
	if err == nil {
		return ending{Key: job.Key}
	}
	w.log.Warn("a job failed", "model", m.Name, "job", job.Key, "error", err)
	return ending{job.Key, httpapi.Refusal(err)}
}

// wanted reports whether any process may want a job. Only NATS itself says no, so a client that is slow loses nothing.
func (w worker) wanted(ctx context.Context, job Job) bool {
	ctx, cancel := context.WithTimeout(ctx, beat)
	defer cancel()
	_, err := w.bus.JetStream().Conn().RequestWithContext(ctx, job.wantedSubject(), nil)
	return !errors.Is(err, nats.ErrNoResponders)
}
