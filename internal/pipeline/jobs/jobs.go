// Package jobs hands long work to whichever worker is free, through a JetStream work queue.
//
// Each model has a few lanes, and the queue holds at most one job for each, be
// it waiting or running. That bounds the queue, lets models take turns, and makes
// one job of equal requests. Further jobs wait in the process that wants them,
// which offers them again whenever the lane is free.
//
// A job lives only while it is wanted. Those who want it subscribe to its
// subject, and its worker stops once NATS says that nobody does. A job's result
// is for the worker to store; the queue only tells that it has ended.
package jobs

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/brink-rl/brink/internal/pipeline/bus"
	"github.com/brink-rl/brink/pkg/api"
)

const (
	streamName  = "BRINK_JOBS"
	streamBytes = 16 << 20
	format      = 1
)

// A Size says which workers take a job. Small jobs have their own, so they never wait for large ones.
type Size string

const (
	Small Size = "small"
	Large Size = "large"
)

// A Job is a piece of work on one model. Model, Lane and Key are single tokens of a subject.
type Job struct {
	Model string `json:"model"` // its id
	Lane  string `json:"lane"`
	// Key is equal for two jobs of a model if either will do for both.
	Key  string          `json:"key"`
	Size Size            `json:"size"`
	Data json.RawMessage `json:"data"`
}

// A message is a job in the queue.
type message struct {
	Format int `json:"format"`
	Job
}

func (j Job) queueSubject() string {
	return fmt.Sprintf("brink.jobs.%s.%s.%s", j.Size, j.Model, j.Lane)
}
func (j Job) endedSubject() string  { return fmt.Sprintf("brink.ended.%s.%s", j.Model, j.Lane) }
func (j Job) wantedSubject() string { return fmt.Sprintf("brink.wanted.%s.%s", j.Model, j.Key) }

// An ending tells a lane that it is free.
type ending struct {
	// Key names the job that has ended. It is empty if the job was given up, and can be offered again.
	Key   string     `json:"key,omitempty"`
	Error *api.Error `json:"error,omitempty"`
}

func createStream(ctx context.Context, b *bus.Bus) error {
	_, err := b.CreateStream(ctx, jetstream.StreamConfig{
		Name: streamName, Description: "Brink's queue of studies", Subjects: []string{"brink.jobs.>"},
		Retention: jetstream.WorkQueuePolicy, MaxMsgsPerSubject: 1, Discard: jetstream.DiscardNew, DiscardNewPerSubject: true,
	}, streamBytes)
	return err
}

// Backlog returns the number of jobs in the queue, those that are running included.
func Backlog(ctx context.Context, b *bus.Bus) (uint64, error) {
	stream, err := b.JetStream().Stream(ctx, streamName)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return 0, nil
	} else if err != nil {
		return 0, bus.Classify(err)
	}
	return stream.CachedInfo().State.Msgs, nil
}

func unsubscribe(s *nats.Subscription) { _ = s.Unsubscribe() } // the connection may be closed already
