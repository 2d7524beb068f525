package explain

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/brink-rl/brink/internal/actions/experience"
	"github.com/brink-rl/brink/internal/platform/httpapi"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/spec"
)

const (
	// keptStudies bounds the answers in memory, and queuedStudies those of them that are not ready.
	keptStudies, queuedStudies = 16, 8
	// unclaimed is how long an answer waits for the client that was told to ask again.
	unclaimed = time.Minute
)

// studies works out the answers that need a model's log in memory, one at a time, and keeps the latest.
type studies struct {
	service  *Service
	patience time.Duration // how long a request is held before it is told to ask again
	turn     turn

	mu   sync.Mutex
	kept []*study // the least recently used first
}

// A topic is a question, with the way to answer it from a log.
type topic struct {
	question string // tells it from all others about one model
	load     experience.Options
	answer   func(context.Context, *experience.Log, *spec.Schema) (any, error)
}

type study struct {
	question, id string
	// These are of the version that it reads.
	generation, position uint64
	transitions          int64

	done chan struct{}
	// The rest is set before done is closed.
	answer  any
	err     error
	ended   time.Time
	took    time.Duration
	claimed bool // guarded by studies.mu
}

func (s *study) ready() bool {
	select {
	case <-s.done:
		return true
	default:
		return false
	}
}

// serves reports whether the study will do for a request that sees a later or the same version.
// A model that is fed all the time would otherwise never have an answer, or have the CPU busy for good.
func (s *study) serves(now *study) bool {
	_, unsuited := errors.AsType[experience.Unsuited](s.err)
	switch {
	case !s.claimed && time.Since(s.ended) < unclaimed:
		return true
	case s.err != nil && !unsuited:
		return false
	}
	return s.position == now.position || s.near(now) && time.Since(s.ended) < restRatio*s.took
}

func (s *study) near(now *study) bool { return 10*(now.transitions-s.transitions) < s.transitions }

// get returns the answer to a topic of the request's model.
func (s *studies) get(ctx context.Context, name string, t topic) (any, api.Studied, error) {
	var version View
	var schema *spec.Schema
	now := &study{question: t.question, done: make(chan struct{})}
	err := s.service.glance(ctx, name, func(v View) error {
		summary := v.Model.Summary()
		version, schema, now.transitions = v, v.Model.Schema(), summary.Transitions+summary.Monitored
		now.id, now.generation, now.position = v.ID, v.Generation, v.Position
		return nil
	})
	if err != nil {
		return nil, api.Studied{}, err
	}
	found, err := s.find(now)
	if err != nil {
		return nil, api.Studied{}, err
	}
	if found == now {
		go s.work(now, t, version, schema)
	}

	select {
	case <-found.done:
	case <-time.After(s.patience):
		return nil, api.Studied{}, httpapi.Instead{Status: http.StatusAccepted, Body: api.Studied{Pending: true}}
	case <-ctx.Done():
		return nil, api.Studied{}, ctx.Err()
	}
	s.mu.Lock()
	found.claimed = true
	s.mu.Unlock()
	if found.err != nil && s.service.accepting.Err() != nil {
		return nil, api.Studied{}, api.Errorf(api.Unavailable, "this replica is stopping: ask again")
	}
	return found.answer, api.Studied{Version: found.position, Outdated: found.position < now.position}, found.err
}

// find returns a study that serves, or else takes in the given one, which the caller must then start.
func (s *studies) find(now *study) (*study, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	found, queued := now, 0
	s.kept = slices.DeleteFunc(s.kept, func(kept *study) bool {
		same := kept.id == now.id && kept.question == now.question
		if same && kept.generation == now.generation && (!kept.ready() || kept.serves(now)) {
			found = kept
			return true
		}
		if !kept.ready() {
			queued++
			return false
		}
		return same || s.service.bus.ByID(kept.id) == nil
	})
	if found == now && queued >= queuedStudies {
		return nil, api.Errorf(api.Overloaded, "the service has as many logs to read as it can queue: send this request again in a moment")
	}
	if s.kept = append(s.kept, found); len(s.kept) > keptStudies {
		oldest := slices.IndexFunc(s.kept, (*study).ready)
		s.kept = slices.Delete(s.kept, oldest, oldest+1)
	}
	return found, nil
}

func (s *studies) work(st *study, t topic, version View, schema *spec.Schema) {
	ctx := s.service.accepting
	started, err := s.turn.take(func() error {
		source, err := version.Source(ctx)
		if err != nil {
			return err
		}
		log, err := experience.Load(ctx, schema, source, t.load)
		if err == nil {
			st.answer, err = t.answer(ctx, log, schema)
		}
		return err
	})
	st.err, st.ended, st.took = err, time.Now(), time.Since(started)
	close(st.done)
}
