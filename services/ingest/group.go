package ingest

import (
	"context"

	"github.com/brink-rl/brink/internal/pipeline/bus"
)

// A write is an entry that waits for its turn.
type write struct {
	entry bus.Entry
	done  chan struct{}

	position uint64
	err      error
}

// append writes an entry to a model's stream. A write to disk costs about the
// same however small it is, so each model has one write under way, and the
// entries that arrive meanwhile go together in the next. None waits for company.
func (s *Service) append(id string, entry bus.Entry) (uint64, error) {
	w := &write{entry: entry, done: make(chan struct{})}
	s.mu.Lock()
	waiting, running := s.waiting[id]
	s.waiting[id] = append(waiting, w)
	s.mu.Unlock()
	if !running {
		go s.drain(id)
	}
	<-w.done
	return w.position, w.err
}

// drain writes a model's entries until none is waiting.
func (s *Service) drain(id string) {
	for group := s.take(id); len(group) > 0; group = s.take(id) {
		entries := make([]bus.Entry, len(group))
		for i, w := range group {
			entries[i] = w.entry
		}
		// No one request's context may end a write that others share.
		position, err := s.bus.Log(id).Append(context.Background(), entries)
		if err != nil {
			// Those behind would each wait for the same failure in turn.
			s.mu.Lock()
			group, s.waiting[id] = append(group, s.waiting[id]...), nil
			s.mu.Unlock()
		}
		for _, w := range group {
			w.position, w.err = position, err
			close(w.done)
		}
	}
}

// take returns the first waiting entries that fit in a message. If there are none,
// the caller must stop: the next append starts another drain.
func (s *Service) take(id string) []*write {
	s.mu.Lock()
	defer s.mu.Unlock()
	waiting, count, room := s.waiting[id], 0, bus.MaxMessageBytes
	if len(waiting) == 0 {
		delete(s.waiting, id)
		return nil
	}
	for ; count < len(waiting) && len(waiting[count].entry) <= room; count++ {
		room -= len(waiting[count].entry)
	}
	s.waiting[id] = waiting[count:]
	return waiting[:count:count]
}
