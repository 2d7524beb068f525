package jobs

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/brink-rl/brink/internal/pipeline/bus"
	"github.com/brink-rl/brink/pkg/api"
)

const (
	// MaxWanted bounds the different jobs of one model that a Client waits for.
	MaxWanted = 8
	// linger is how long a job stays wanted for a caller that has been told to come back.
	linger = time.Minute
	// offerEvery makes up for a lost notice, and for a queue that has been lost.
	offerEvery = time.Second
)

// ErrPending says that a job has not ended yet. It stays wanted for a minute, so that the caller can come back.
var ErrPending = errors.New("the job has not ended yet")

var errDeleted = api.Errorf(api.UnknownModel, "the model has been deleted")

// A Client asks for jobs, and waits for them. It is safe for concurrent use.
type Client struct {
	bus  *bus.Bus
	ctx  context.Context
	name string // tells its own notices from those of other clients

	mu    sync.Mutex
	wants map[string]*want // by the job's wantedSubject
}

// A want is a job that some callers wait for, or will come back for.
type want struct {
	Job
	cancel context.CancelFunc
	ended  chan struct{}
	err    error // set before ended is closed

	// These are guarded by Client.mu.
	waiters int
	lingers *time.Timer // nil unless a caller is expected back
}

// NewClient returns a client that wants nothing once ctx has ended.
func NewClient(ctx context.Context, b *bus.Bus) *Client {
	return &Client{bus: b, ctx: ctx, name: nats.NewInbox(), wants: map[string]*want{}}
}

// Await has a job done, unless an equal one is under way, and returns its
// error. It returns ErrPending if that takes longer than the patience.
func (c *Client) Await(ctx context.Context, job Job, patience time.Duration) error {
	w, err := c.join(job)
	if err != nil {
		return err
	}
	select {
	case <-w.ended:
		err = w.err
	case <-time.After(patience):
		err = ErrPending
	case <-ctx.Done():
		err = ctx.Err()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	w.waiters--
	if errors.Is(err, ErrPending) {
		c.expectReturn(w)
	}
	c.dropIfUnwanted(w)
	return err
}

// Collect is for a caller that has found a job's result by itself. It ends the wait for such a caller, if there was one.
func (c *Client) Collect(job Job) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if w := c.wants[job.wantedSubject()]; w != nil {
		w.stopLingering()
		c.dropIfUnwanted(w)
	}
}

func (c *Client) join(job Job) (*want, error) {
	m := c.bus.ByID(job.Model)
	if m == nil {
		return nil, errDeleted
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	w := c.wants[job.wantedSubject()]
	if w == nil {
		if c.unended(job.Model) >= MaxWanted {
			return nil, api.Errorf(api.Overloaded, "model %q has as many studies waiting as it can queue: send this request again in a moment", m.Name)
		}
		ctx, cancel := m.Context(c.ctx)
		w = &want{Job: job, cancel: cancel, ended: make(chan struct{})}
		c.wants[job.wantedSubject()] = w
		go func() {
			w.err = c.pursue(ctx, w)
			close(w.ended)
		}()
	}
	w.waiters++
	w.stopLingering()
	// The caller may have been told to come back by another process.
	_ = c.bus.JetStream().Conn().Publish(job.wantedSubject(), []byte(c.name))
	return w, nil
}

func (c *Client) unended(model string) (count int) {
	for _, w := range c.wants {
		if w.Model == model && !w.hasEnded() {
			count++
		}
	}
	return count
}

func (w *want) hasEnded() bool {
	select {
	case <-w.ended:
		return true
	default:
		return false
	}
}

func (w *want) stopLingering() {
	if w.lingers != nil {
		w.lingers.Stop()
		w.lingers = nil
	}
}

// expectReturn keeps a job wanted for a while. The caller holds c.mu.
func (c *Client) expectReturn(w *want) {
	w.stopLingering()
	w.lingers = time.AfterFunc(linger, func() { c.stopExpecting(w) })
}

func (c *Client) stopExpecting(w *want) {
	c.mu.Lock()
	defer c.mu.Unlock()
	w.stopLingering()
	c.dropIfUnwanted(w)
}

// dropIfUnwanted forgets a job that nobody waits for. The caller holds c.mu.
func (c *Client) dropIfUnwanted(w *want) {
	if w.waiters == 0 && w.lingers == nil && c.wants[w.wantedSubject()] == w {
		w.cancel()
		delete(c.wants, w.wantedSubject())
	}
}

// pursue offers a job to the queue until a worker says that it has ended.
func (c *Client) pursue(ctx context.Context, w *want) error {
	conn := c.bus.JetStream().Conn()
	wanted, err := conn.Subscribe(w.wantedSubject(), func(m *nats.Msg) {
		if m.Reply != "" {
			_ = m.Respond(nil) // a worker asks, and takes silence for a yes too
		} else if string(m.Data) != c.name {
			c.stopExpecting(w)
		}
	})
	if err != nil {
		return bus.Classify(err)
	}
	defer unsubscribe(wanted)
	endings := make(chan *nats.Msg, 64)
	lane, err := conn.ChanSubscribe(w.endedSubject(), endings)
	if err != nil {
		return bus.Classify(err)
	}
	defer unsubscribe(lane)

	for ctx.Err() == nil {
		if err := c.offer(ctx, w.Job); err != nil && ctx.Err() == nil {
			return err
		}
		select {
		case notice := <-endings:
			var e ending
			if json.Unmarshal(notice.Data, &e) != nil || e.Key != w.Key {
				continue
			}
			if e.Error != nil {
				return e.Error
			}
			return nil
		case <-time.After(offerEvery):
		case <-ctx.Done():
		}
	}
	if c.bus.ByID(w.Model) == nil {
		return errDeleted
	}
	return api.Errorf(api.Unavailable, "this replica is stopping: ask again")
}

// offer puts a job in the queue, unless its lane is taken.
func (c *Client) offer(ctx context.Context, job Job) error {
	if err := c.bus.Connected(); err != nil {
		return err
	}
	data, err := json.Marshal(message{format, job})
	if err != nil {
		return err
	}
	_, err = c.bus.JetStream().Publish(ctx, job.queueSubject(), data, jetstream.WithRetryAttempts(0))
	if errors.Is(err, jetstream.ErrNoStreamResponse) {
		if err := createStream(ctx, c.bus); err != nil {
			return err
		}
		_, err = c.bus.JetStream().Publish(ctx, job.queueSubject(), data)
	}
	if refusal, ok := errors.AsType[*jetstream.APIError](err); ok && strings.Contains(refusal.Description, "per subject") {
		return nil // NATS has one code for a full subject and a full stream
	}
	return bus.Classify(err)
}
