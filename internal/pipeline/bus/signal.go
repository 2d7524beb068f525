package bus

import (
	"context"
	"sync"
	"time"
)

// A Signal wakes all who wait for something to change. The zero value is ready.
type Signal struct {
	mu   sync.Mutex
	next chan struct{}
}

// Next returns a channel that the next Notify closes. Take it before looking at
// what may change, or a change in between is missed.
func (s *Signal) Next() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.next == nil {
		s.next = make(chan struct{})
	}
	return s.next
}

func (s *Signal) Notify() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.next != nil {
		close(s.next)
		s.next = nil
	}
}

// Await waits until the channel, which may be nil, is closed or the time is up.
// It reports whether ctx still lasts.
func Await(ctx context.Context, signal <-chan struct{}, atMost time.Duration) bool {
	select {
	case <-signal:
	case <-time.After(atMost):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// Wait waits until the channel is closed, and reports whether ctx still lasts.
func Wait(ctx context.Context, signal <-chan struct{}) bool {
	select {
	case <-signal:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
